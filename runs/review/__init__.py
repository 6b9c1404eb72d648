"""Puts a plan in plain words, for the people who approve and audit it."""
