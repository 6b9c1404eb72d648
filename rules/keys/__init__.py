"""Manages masking keys and their backups."""
