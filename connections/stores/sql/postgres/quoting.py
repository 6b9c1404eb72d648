"""Writes names into PostgreSQL's statements. A table's name is `schema.table`."""

from psycopg import sql

LONGEST_NAME = 63
"""The server cuts a name of more bytes than this, without an error."""


def identifier_of(name: str) -> sql.Identifier:
    return sql.Identifier(*name.split(".", 1))


def quote(name: str) -> str:
    return sql.Identifier(name).as_string()


def quoted_table(name: str) -> str:
    return identifier_of(name).as_string()
