"""Folders and buckets, in which each file is a table."""
