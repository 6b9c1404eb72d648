"""This package holds the masking techniques and the detectors, which take and return Polars columns."""
