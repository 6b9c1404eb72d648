"""Keeps a copy current with its source's changes."""
