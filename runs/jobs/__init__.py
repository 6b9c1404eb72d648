"""Saves and deletes jobs and pipelines, and binds values to their parameters."""
