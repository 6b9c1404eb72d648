"""Reads a PostgreSQL source's changes by logical replication."""
