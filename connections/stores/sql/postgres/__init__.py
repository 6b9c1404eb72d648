"""PostgreSQL: rows by COPY, the schema by pg_dump."""
