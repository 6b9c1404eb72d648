"""A whole database as one file in a folder or a bucket."""
