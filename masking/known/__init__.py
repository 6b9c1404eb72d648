"""Holds the distinctive values that a run replaces (its known values) as keyed hashes, and searches text for them."""
