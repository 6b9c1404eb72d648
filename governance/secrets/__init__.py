"""Keeps passwords and keys, either encrypted in the database or as references to a variable or a vault."""
