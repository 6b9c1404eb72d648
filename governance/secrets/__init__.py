"""Passwords and keys: encrypted in the database, or kept in a variable or a vault."""
