"""Finds the columns that hold personal data, and drafts their rules."""
