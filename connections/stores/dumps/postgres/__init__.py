"""Dumps of PostgreSQL: a script for psql, or an archive for pg_restore."""
