"""Finds sensitive values inside text, a whole column at a time."""
