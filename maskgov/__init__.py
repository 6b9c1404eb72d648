"""Makes safe copies of production data, and can prove it."""
