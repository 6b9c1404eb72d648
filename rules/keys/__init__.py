"""Masking keys, and their backups."""
