"""What a dump of PostgreSQL holds, whether as a script or as an archive."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import count

import polars as pl
from psycopg import sql

from connections.catalogue import Catalogue, Column, Table
from connections.stores.dumps.constraints import Constraints
from connections.stores.dumps.format import DumpFormat, Output
from connections.stores.dumps.postgres.constraints import read_constraints
from connections.stores.dumps.postgres.numbers import TakenNumbers
from connections.stores.reading import Reader
from connections.stores.sql.postgres import copy_text
from connections.stores.sql.postgres.catalogue.extension_rows import configuration_warnings
from connections.stores.sql.postgres.catalogue.native_schema import PostgresSchema
from connections.stores.sql.postgres.catalogue.schema_dump import DumpEntry
from connections.stores.sql.postgres.errors import explaining
from connections.stores.sql.postgres.restore import large_objects
from connections.stores.sql.postgres.sequences import Position
from connections.stores.sql.postgres.server import OLDEST_VERSION, settings
from connections.stores.sql.postgres.transaction import search_path_of
from governance.errors import listing

_IF_INSTALLABLE = """BEGIN
    EXECUTE {};
EXCEPTION WHEN OTHERS THEN
    RAISE WARNING 'An extension that no table or view needs was not installed: %', SQLERRM;
END"""
# pg_dump lists a view after those that it names, but not after those that it reads through a function.
_REFRESH = """DECLARE waiting regclass[] := {}; early regclass[]; name regclass;
BEGIN
    WHILE cardinality(waiting) > 0 LOOP
        early := ARRAY[]::regclass[];
        FOREACH name IN ARRAY waiting LOOP
            BEGIN
                EXECUTE 'REFRESH MATERIALIZED VIEW ' || name;
            EXCEPTION WHEN object_not_in_prerequisite_state THEN
                early := early || name;
            END;
        END LOOP;
        IF early = waiting THEN
            RAISE '% reads a materialized view that the source has not filled.', early[1];
        END IF;
        waiting := early;
    END LOOP;
END"""


def restore_warnings(catalogue: Catalogue) -> Iterator[str]:
    """Say what a server must have before the dump can be restored there."""
    for kind in ("extension", "role"):
        if names := [found.name for found in catalogue.objects if found.kind == kind and not found.optional]:
            yield f"The dump can be restored only on a server that has each {kind} of these: {listing(names)}."
    yield from configuration_warnings(catalogue, are_copied=True)


def _block(body: str, value: object) -> str:
    return f"DO {sql.quote(sql.SQL(body).format(value).as_string())};\n"


class PostgresContents(DumpFormat):
    def __init__(self, reader: Reader, output: Output) -> None:
        schema = reader.native_schema(PostgresSchema)
        assert schema  # noqa: S101  # the catalogue's dialect chose this format
        self._schema = schema
        self._output = output
        self._entries = [entry for entry in schema.entries if not entry.needs_its_owner]
        self._ids = count(max((max(entry.id, *entry.needs, 0) for entry in schema.entries), default=0) + 1)
        self._referenced_oids: set[int] = set()
        with explaining("Reading the source's sequences"):
            self._numbers = TakenNumbers(schema)

    def constraints(self) -> Constraints:
        with explaining("Reading the source's keys"):
            return read_constraints(self._schema)

    def texts(self) -> dict[str, str]:
        return self._schema.texts(only=self._entries)

    def encode(self, values: pl.Series, originals: pl.Series, column: Column) -> pl.Series:
        return copy_text.escape(values)  # of every type, since psql would run whatever followed a line of \.

    def _settings(self) -> str:
        """The dump names everything in full, but the functions that it defines expect the source's search path."""
        with explaining("Reading the source's search path"):
            path = search_path_of(self._schema.session, "pg_catalog")
        own = sql.SQL("SET lock_timeout = 0;\nSELECT pg_catalog.set_config('search_path', {}, false);\n").format(path)
        return (settings(OLDEST_VERSION, read_only=False) + own).as_string()

    def _own_entry(self, kind: str, name: str, statement: str, *, after_rows: bool) -> DumpEntry:
        return DumpEntry(next(self._ids), (0, 0), frozenset(), kind, name, "-", statement, after_rows)

    def _before_rows(self) -> Iterator[DumpEntry]:
        survey = self._schema.survey
        optional = {(found.kind, found.name) for found in survey.catalogue.objects if found.optional}
        nodes = {found.node for found in survey.objects if (found.kind, found.name) in optional}
        for entry in self._entries:
            if not entry.after_rows:
                yield replace(entry, sql=_block(_IF_INSTALLABLE, entry.sql)) if entry.node in nodes else entry
        for name, rows in self._schema.configuration.items():
            statement = rows.insert_statement(rows.table, rows.columns).as_string()
            yield self._own_entry("EXTENSION ROWS", name, f"{statement};\n", after_rows=False)

    def _after_rows(self) -> Iterator[DumpEntry]:
        """Row security comes last: once forced, it would hide rows from the other steps."""
        later = [entry for entry in self._entries if entry.after_rows]
        built = [entry for entry in later if entry.kind != "ROW SECURITY"]
        yield from built
        needs = frozenset(entry.id for entry in built)
        for kind, statement in self._last_steps():
            step = replace(self._own_entry(kind, "all", statement, after_rows=True), needs=needs)
            needs = frozenset([step.id])
            yield step
        yield from (replace(entry, needs=entry.needs | needs) for entry in later if entry.kind == "ROW SECURITY")

    def _last_steps(self) -> Iterator[tuple[str, str]]:
        if tables := [relation.identifier.as_string() for relation in self._schema.survey.relations.values()]:
            yield "STATISTICS OF TABLES", f"ANALYZE {', '.join(tables)};\n"
        with explaining("Reading the source's materialized views"):
            populated = self._schema.populated_views
        views = [entry for entry in self._entries if entry.kind == "MATERIALIZED VIEW" and entry.node[1] in populated]
        if views:
            yield "MATERIALIZED VIEW ROWS", _block(_REFRESH, [populated[view.node[1]] for view in views])

    def _copy_statement(self, table: Table) -> str:
        into = self._schema.survey.relations[table.name].identifier
        return copy_text.copy_statement(into, [column.name for column in table.stored_columns]).as_string() + ";\n"

    def _write_lines(self, table: Table, batches: Iterable[pl.DataFrame], output: Output) -> int:
        """Write what follows a COPY statement, and return the number of rows."""
        base_types = self._schema.survey.relations[table.name].base_types
        oid_places = [place for place, column in enumerate(table.stored_columns) if base_types[column.name] == "oid"]
        written = 0
        for batch in batches:
            self._numbers.observe(table, batch)
            for place in oid_places:
                self._referenced_oids.update(batch.to_series(place).cast(pl.UInt32, strict=False).drop_nulls())
            lines = copy_text.render(batch)
            output.write(lines)
            written += lines.count(b"\n")
        output.write(b"\\.\n\n")
        return written

    def _positions(self) -> list[Position]:
        with explaining("Reading the source's sequences"):
            return self._numbers.positions()

    def _large_objects(self) -> list[int]:
        with explaining("Listing the large objects"):
            return large_objects.existing(self._schema.session, self._referenced_oids)

    def _content_of(self, oid: int) -> Iterator[tuple[int, bytes]]:
        with explaining(f"Reading the large object {oid}"):
            yield from large_objects.content_of(self._schema.session, oid)
