"""Provides invented data, users and runs for a first look."""
