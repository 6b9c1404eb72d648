"""Makes safe copies of production data, and can prove it."""

__version__ = "0.1.0"
