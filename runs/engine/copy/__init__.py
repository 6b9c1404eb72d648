"""Copies a snapshot of a source into a target."""
