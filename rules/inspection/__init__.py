"""Inspection templates, and the optional model for names."""
