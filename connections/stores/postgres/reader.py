"""Reads a source under one snapshot."""

import re
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property, partial
from pathlib import Path

import polars as pl
import psycopg
from psycopg import sql

from connections.catalogue import Catalogue, Column, Selection, Table
from connections.stores.base import BATCH_BYTES, Reader
from connections.stores.postgres import copy_text
from connections.stores.postgres.errors import describe, explaining
from connections.stores.postgres.schema import Entry, dump_schema
from connections.stores.postgres.server import Server, Session, major_version, programs_for, settings, value_of
from connections.stores.postgres.survey import survey
from connections.stores.postgres.tables import Relation, read_relations
from governance.errors import Passing, Refusal

_BEGIN = sql.SQL("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;")
# A given snapshot is older than the locks.
_REWRITTEN = """
SELECT n.nspname || '.' || r.relname FROM pg_class c
JOIN pg_class r ON r.oid = coalesce(pg_partition_root(c.oid), c.oid) JOIN pg_namespace n ON n.oid = r.relnamespace
WHERE c.relkind = 'r' AND c.oid >= 16384 AND c.relpersistence <> 't' AND c.relfilenode <> pg_relation_filenode(c.oid)
"""
_END = b"\\.\n"  # COPY escapes every backslash, so no row is spelt like this


class _Psql:
    """A psql child runs the COPYs: it costs a tenth of the CPU that reading rows in Python does."""

    def __init__(self, server: Server, programs: Path) -> None:
        options = ["--no-psqlrc", "--quiet", "--no-password", "--set=ON_ERROR_STOP=1", "--set=VERBOSITY=sqlstate"]
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(
            [programs / "psql", *options, f"--dbname={server.conninfo}"],
            env=server.environment,
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
        )

    def run(self, statements: sql.Composable, doing: str) -> Iterator[bytearray]:
        """The output, in batches of whole lines."""
        process, pending = self.process, bytearray()
        assert process.stdin and process.stdout and process.stderr  # noqa: S101, PT018
        with suppress(BrokenPipeError):
            process.stdin.write(statements.as_bytes() + b";\n\\echo '\\\\.'\n")
            process.stdin.flush()
        while not (pending == _END or pending.endswith(b"\n" + _END)):
            if not (more := process.stdout.read1(BATCH_BYTES)):  # type: ignore[attr-defined]
                code = re.search(rb"(?:ERROR|FATAL): +([0-9A-Z]{5})\b", process.stderr.read())
                raise describe(code[1].decode() if code else None, doing)
            if len(pending) >= BATCH_BYTES and (cut := more.find(b"\n") + 1) and cut + len(_END) < len(more):
                yield pending + more[:cut]
                pending = bytearray(more[cut:])
            else:
                pending += more
        if rows := pending[: -len(_END)]:
            yield rows

    def close(self) -> None:
        self.process.kill()
        self.process.communicate()


def padded_columns(catalogue: Catalogue, relations: Iterable[Relation]) -> set[Column]:
    types = {relation.name: relation.base_types for relation in relations}
    return {c for table in catalogue.tables for c in table.columns if types.get(table.name, {}).get(c.name) == "bpchar"}


class PostgresReader(Reader):
    def __init__(self, server: Server, session: Session, selected: Selection, stack: ExitStack, snapshot: str) -> None:
        self.session = session
        programs = programs_for(major_version(session))
        # Locks come before the snapshot: a table that is rewritten after it reads as empty.
        wanted = [r.identifier for r in read_relations(session) if selected(r.name) and r.members[0].is_readable]
        lock = sql.SQL("LOCK {} IN ACCESS SHARE MODE").format(sql.SQL(", ").join(wanted)) if wanted else sql.SQL("")
        session.execute(_BEGIN + lock)
        if snapshot:
            session.execute(sql.SQL("SET TRANSACTION SNAPSHOT {}").format(snapshot))
            if any(selected(row[0]) for row in session.execute(_REWRITTEN)):
                raise Refusal(Passing("A table was truncated or rewritten just as its snapshot was taken."))
        snapshot = value_of(session, "SELECT pg_export_snapshot()")
        self.survey = survey(session, selected)
        self.catalogue = self.survey.catalogue
        if self.catalogue.problems:
            raise Refusal(*self.catalogue.problems)
        self._psql = _Psql(server, programs)
        stack.callback(self._psql.close)
        # It locks at once too. Later it could queue behind an ALTER TABLE that waits for us.
        joining = sql.SQL("SET TRANSACTION SNAPSHOT {};").format(snapshot)
        list(
            self._psql.run(
                settings(major_version(session), read_only=True) + _BEGIN + joining + lock,
                "Locking the source's tables",
            )
        )
        self._dump = partial(dump_schema, server, programs, snapshot, self.survey)
        self._padded = padded_columns(self.catalogue, self.survey.relations.values())

    @cached_property
    def entries(self) -> list[Entry]:
        return self._dump()

    def sample(self, table: Table, columns: Sequence[Column], most_bytes: int = BATCH_BYTES) -> Iterator[pl.DataFrame]:
        relation = self.survey.relations[table.name]
        with explaining(f"Sampling {table.name}"):
            query = "SELECT sum(pg_relation_size(oid))::float8 + 1 FROM unnest(%s::oid[]) oid"
            size = value_of(self.session, query, [[member.oid for member in relation.members]])
        return self.batches(table, columns, percent=100 * most_bytes / size)

    def batches(self, table: Table, columns: Sequence[Column], percent: float = 100) -> Iterator[pl.DataFrame]:
        relation = self.survey.relations[table.name]
        names = sql.SQL(", ").join(sql.Identifier(column.name) for column in columns)
        if percent < 100:
            statement = sql.SQL("COPY (SELECT {} FROM {} TABLESAMPLE SYSTEM ({}) REPEATABLE (0)) TO STDOUT").format(
                names, relation.own_rows, percent
            )
        elif relation.is_partitioned or not columns:
            statement = sql.SQL("COPY (SELECT {} FROM {}) TO STDOUT").format(names, relation.own_rows)
        else:
            statement = sql.SQL("COPY {} ({}) TO STDOUT").format(relation.identifier, names)
        for lines in self._psql.run(statement, f"Reading {table.name}"):
            yield copy_text.parse(lines, len(columns))

    def decode(self, cells: pl.Series, column: Column) -> pl.Series:
        return copy_text.decode(cells, column, is_padded=column in self._padded)

    def schema_texts(self) -> dict[str, str]:
        texts: dict[str, str] = {}
        for entry in self.entries:
            texts[str(entry)] = texts.get(str(entry), "") + entry.sql
        return texts

    def interrupt(self) -> None:
        self._psql.process.kill()
        with suppress(psycopg.Error):
            self.session.cancel_safe(timeout=5)


@contextmanager
def open_reader(server: Server, selected: Selection, snapshot: str = "") -> Iterator[PostgresReader]:
    with ExitStack() as stack:
        with explaining("Opening the source"):
            session = server.connect(read_only=True)
            stack.callback(session.close)
            reader = PostgresReader(server, session, selected, stack, snapshot)
        yield reader
