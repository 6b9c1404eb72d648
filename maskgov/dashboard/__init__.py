"""Builds the home page."""
