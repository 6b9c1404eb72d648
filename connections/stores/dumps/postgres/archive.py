"""A dump of PostgreSQL, for pg_restore."""

import shutil
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, cast

import polars as pl

from connections.catalogue import Table
from connections.stores.dumps.format import Output
from connections.stores.dumps.postgres import archive_format
from connections.stores.dumps.postgres.archive_format import Block, Section, TocEntry, compressing, integer
from connections.stores.dumps.postgres.contents import PostgresContents
from connections.stores.files.places.base import Stream
from connections.stores.reading import BATCH_BYTES, Reader
from connections.stores.sql.postgres.catalogue.objects import PG_CLASS
from connections.stores.sql.postgres.catalogue.schema_dump import DumpEntry
from connections.stores.sql.postgres.sequences import Position, exhaustion_note

_PG_LARGEOBJECT = 2613


class PostgresArchive(PostgresContents):
    """The table of contents comes first and is known last, so the masked rows wait in a scratch file."""

    def __init__(self, reader: Reader, output: Output, scratch: Stream) -> None:
        super().__init__(reader, output)
        self._blocks = scratch
        self._drops = archive_format.drop_statements(self._schema.dumped.archive)
        self._table_ids = {entry.node: entry.id for entry in self._entries if entry.kind == "TABLE"}
        self._rows: list[TocEntry] = []

    def begin(self, title: str) -> None:
        self._title = title

    def _begin_block(self, block: Block, kind: str, name: str) -> TocEntry:
        entry = TocEntry(next(self._ids), kind, name, Section.DATA, offset=self._blocks.tell())
        self._blocks.write(bytes([block]) + integer(entry.id))
        return entry

    def write_rows(self, table: Table, batches: Iterable[pl.DataFrame]) -> int:
        relation = self._schema.survey.relations[table.name]
        root = relation.members[0]
        entry = self._begin_block(Block.ROWS, "TABLE DATA", root.name)
        # pg_restore --jobs truncates ONLY the table that the rows depend on, which fails for a partitioned one.
        needs = [] if relation.is_partitioned else [self._table_ids[PG_CLASS, root.oid]]
        self._rows.append(replace(entry, schema=root.schema, copy=self._copy_statement(table), needs=needs))
        with compressing(self._blocks) as data:
            return self._write_lines(table, batches, data)

    def finish(self) -> str:
        positions = self._positions()
        oids = self._large_objects()
        data = [*self._rows, *map(self._sequence_entry, positions), *self._write_large_objects(oids)]
        entries = [
            *self._session_entries(),
            *map(self._schema_entry, self._before_rows()),
            *map(self._large_object_entry, oids),
            *data,
            *self._entries_after(data),
        ]
        version = self._schema.session.info.parameter_status("server_version") or ""
        self._output.write(archive_format.head_of(entries, server_version=version, title=self._title))
        self._blocks.seek(0)
        shutil.copyfileobj(self._blocks, cast(Any, self._output), BATCH_BYTES)
        return exhaustion_note(positions)

    def _session_entries(self) -> Iterator[TocEntry]:
        """pg_restore runs these on each of its connections."""
        for kind, statement in (
            ("ENCODING", "SET client_encoding = 'UTF8';\n"),
            ("STDSTRINGS", "SET standard_conforming_strings = 'on';\n"),
            ("SEARCHPATH", self._settings()),
        ):
            yield TocEntry(next(self._ids), kind, kind, Section.PRE_DATA, create=statement)

    def _schema_entry(self, entry: DumpEntry) -> TocEntry:
        is_pg_dumps = entry.node != (0, 0)
        return TocEntry(
            entry.id,
            entry.kind,
            entry.name,
            Section.POST_DATA if entry.after_rows else Section.PRE_DATA,
            None if entry.schema == "-" else entry.schema,
            entry.node,
            create=entry.sql,
            drop=self._drops[entry.id] if is_pg_dumps else "",
            needs=sorted(entry.needs),
        )

    def _sequence_entry(self, position: Position) -> TocEntry:
        sequence = position.sequence
        statement = position.statement.as_string() + "\n"
        return TocEntry(next(self._ids), "SEQUENCE SET", sequence.name, Section.DATA, sequence.schema, create=statement)

    def _large_object_entry(self, oid: int) -> TocEntry:
        return TocEntry(
            next(self._ids),
            "BLOB",
            str(oid),
            Section.PRE_DATA,
            node=(_PG_LARGEOBJECT, oid),
            create=f"SELECT pg_catalog.lo_create('{oid}');\n",
            drop=f"SELECT pg_catalog.lo_unlink('{oid}');\n",
        )

    def _write_large_objects(self, oids: list[int]) -> list[TocEntry]:
        if not oids:
            return []
        entry = self._begin_block(Block.LARGE_OBJECTS, "BLOBS", "BLOBS")
        for oid in oids:
            self._blocks.write(integer(oid))
            with compressing(self._blocks) as data:
                for _, piece in self._content_of(oid):
                    data.write(piece)
        self._blocks.write(integer(0))
        return [entry]

    def _entries_after(self, data: list[TocEntry]) -> Iterator[TocEntry]:
        """Hold everything back until all rows are in.

        By itself, pg_restore --jobs would build a partition's keys and triggers while its parent is still loading.
        """
        barrier = TocEntry(next(self._ids), "END OF DATA", "all", Section.POST_DATA, needs=[one.id for one in data])
        yield barrier
        for entry in map(self._schema_entry, self._after_rows()):
            yield replace(entry, needs=[*entry.needs, barrier.id])
