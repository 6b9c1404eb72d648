"""Finds the rows of a subset in a snapshot of the source, and reads only those."""
