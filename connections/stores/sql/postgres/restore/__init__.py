"""Rebuilds a PostgreSQL source in a PostgreSQL target, with its whole schema."""
