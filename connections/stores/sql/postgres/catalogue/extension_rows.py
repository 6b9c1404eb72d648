"""The rows that users add to an extension's own tables."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from psycopg import sql

from connections.catalogue import Catalogue
from connections.stores.sql.postgres.errors import explaining
from connections.stores.sql.postgres.server import PostgresSession, value_of
from governance.errors import listing

SPATIAL_SYSTEMS = "postgis.spatial_ref_sys"
# These describe the schema, and so go with it; each has its key. Others hold data, secrets or jobs that would run.
_COPIED = {
    SPATIAL_SYSTEMS: "srid",
    "pg_partman.part_config": "parent_table",
    "pg_partman.part_config_sub": "sub_parent",
}
_TABLES = """
SELECT extname || '.' || relname AS name, quote_ident(extname) AS extension, c.oid::regclass::text AS quoted, condition,
    has_schema_privilege(relnamespace, 'USAGE') AND has_table_privilege(c.oid, 'SELECT')
        AND NOT row_security_active(c.oid) AND (relpersistence = 'p' OR NOT pg_is_in_recovery()) AS is_readable,
    has_table_privilege(c.oid, 'INSERT') AS is_writable,
    ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped) AS columns
FROM pg_extension, unnest(extconfig, extcondition) listed (relation, condition) JOIN pg_class c ON c.oid = relation
WHERE relkind = 'r' ORDER BY 1
"""
_INSERT = "INSERT INTO {0} ({1}) SELECT {1} FROM json_populate_recordset(NULL::{0}, {2}) ON CONFLICT DO NOTHING"


@dataclass(frozen=True)
class ExtensionRows:
    table: str
    """The server has quoted and qualified this name."""
    keys: tuple[str, ...]
    columns: list[str]
    json: str

    def insert_statement(self, table: str, columns: Sequence[str]) -> sql.Composed:
        """Return the statement that adds the rows to a table with these columns, but for the rows that it has."""
        shared = sql.SQL(", ").join(sql.Identifier(name) for name in columns if name in self.columns)
        return sql.SQL(_INSERT).format(sql.SQL(table), shared, self.json)


def _tables_of(session: PostgresSession, catalogue: Catalogue) -> list[Any]:
    extensions = {found.name for found in catalogue.objects if found.kind == "extension"}
    return [table for table in session.execute(_TABLES) if table.extension in extensions] if extensions else []


def read_configuration(source: PostgresSession, catalogue: Catalogue) -> dict[str, ExtensionRows]:
    """Return the rows that go with the copy, by their table."""
    found = {}
    copied = [*(table.name for table in catalogue.tables), *catalogue.partitions]
    for table in _tables_of(source, catalogue):
        if (key := _COPIED.get(table.name)) and table.is_readable:
            is_needed = "true" if table.name == SPATIAL_SYSTEMS else f"{key} = ANY ({sql.quote(copied)}::text[])"
            query = f"""SELECT array_agg({key}::text) AS keys, json_agg(own)::text AS json
                FROM (SELECT * FROM {table.quoted} {table.condition}) own WHERE {is_needed}"""
            [(keys, json)] = source.execute(query.encode())
            if keys:
                found[table.name] = ExtensionRows(table.quoted, tuple(keys), table.columns, json)
    return found


def left_behind(source: PostgresSession, catalogue: Catalogue) -> Iterator[str]:
    def is_left(table: Any) -> bool:
        query = f"SELECT EXISTS (SELECT FROM {table.quoted} {table.condition})"
        return not table.is_readable or (table.name not in _COPIED and value_of(source, query.encode()))

    if names := [table.quoted for table in _tables_of(source, catalogue) if is_left(table)]:
        yield f"No rule can reach an extension's own tables, so these rows are not copied: {listing(names)}."


def configuration_warnings(catalogue: Catalogue, *, are_copied: bool) -> Iterator[str]:
    if not (tables := listing(catalogue.requirements.configuration)):
        return
    if are_copied:
        yield f"The source's own rows of {tables} are added to the target's unmasked, as part of the schema."
    else:
        yield f"The source's own rows of {tables} are copied only with create or replace, under the source's names."


def lacking(target: PostgresSession, wanted: Mapping[str, Sequence[str]]) -> list[Any]:
    """Return those of the target's tables that lack a row with one of these keys."""

    def lacks(table: Any) -> bool:
        keys = sql.SQL(f"ARRAY(SELECT {_COPIED[table.name]}::text FROM {table.quoted})")
        query = sql.SQL("SELECT NOT {}::text[] <@ {}").format(list(wanted[table.name]), keys)
        return not table.is_readable or value_of(target, query)

    tables = target.execute(_TABLES).fetchall() if wanted else []
    return [table for table in tables if table.name in wanted and lacks(table)]


def keys_in(configuration: Mapping[str, ExtensionRows]) -> dict[str, tuple[str, ...]]:
    return {name: rows.keys for name, rows in configuration.items()}


def write_configuration(target: PostgresSession, configuration: Mapping[str, ExtensionRows]) -> None:
    """Rows that the target has already stay as they are."""
    with explaining("Copying the extensions' configuration"):
        for table in lacking(target, keys_in(configuration)):
            target.execute(configuration[table.name].insert_statement(table.quoted, table.columns))
