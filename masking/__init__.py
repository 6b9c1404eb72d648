"""Masking techniques and detectors: Polars in, Polars out."""
