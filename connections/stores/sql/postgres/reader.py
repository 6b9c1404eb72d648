"""Reads a source under one snapshot."""

import os
import re
import subprocess
import threading
import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property, partial
from pathlib import Path
from queue import SimpleQueue

import polars as pl
import psycopg
from psycopg import sql
from sqlglot import exp

from connections.catalogue import Catalogue, Column, Selection, Table, TableCheck
from connections.stores.reading import JoinToken, Reader, RowFilter, RowSample, TablePiece, TableScan
from connections.stores.sql.postgres import copy_text
from connections.stores.sql.postgres.catalogue import checks, encodings
from connections.stores.sql.postgres.catalogue.enums import read_enums
from connections.stores.sql.postgres.catalogue.native_schema import PostgresSchema
from connections.stores.sql.postgres.catalogue.schema_dump import dump_schema
from connections.stores.sql.postgres.catalogue.survey import survey
from connections.stores.sql.postgres.catalogue.tables import Relation, read_relations
from connections.stores.sql.postgres.errors import BadText, describe, explaining, is_failed_log_in
from connections.stores.sql.postgres.row_filters import PostgresFilterSql
from connections.stores.sql.postgres.server import (
    PostgresServer,
    PostgresSession,
    major_version,
    programs_for,
    settings,
    value_of,
)
from governance.errors import Refusal, TransientRefusal, listing
from masking.columns import NUMBERS, ColumnKind

PIECE_BYTES = 32 * 2**20
BATCH_BYTES = 15 * 2**20
"""A piece makes about two batches, since masking documents and prose has a fixed cost for each batch."""
_MOST_PIECES = 2000
_PIPE_BYTES = 2**20
_BEGIN = sql.SQL("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;")
# A given snapshot is older than the locks.
_REWRITTEN = """
SELECT n.nspname || '.' || r.relname FROM pg_class c
JOIN pg_class r ON r.oid = coalesce(pg_partition_root(c.oid), c.oid) JOIN pg_namespace n ON n.oid = r.relnamespace
WHERE c.relkind = 'r' AND c.oid >= 16384 AND c.relpersistence <> 't' AND c.relfilenode <> pg_relation_filenode(c.oid)
"""
_NEVER_TEXT = NUMBERS | {ColumnKind.BOOLEAN, ColumnKind.DATE, ColumnKind.UUID, ColumnKind.IP_ADDRESS}
_END = b"\\.\n"  # COPY escapes every backslash, so no row is spelt like this


class _Psql:
    """A psql child runs the COPYs: it costs a tenth of the CPU that reading rows in Python does."""

    def __init__(self, server: PostgresServer, programs: Path) -> None:
        options = ["--no-psqlrc", "--quiet", "--no-password", "--set=ON_ERROR_STOP=1", "--set=VERBOSITY=sqlstate"]
        pipe = subprocess.PIPE
        self._server = server
        self.process = subprocess.Popen(
            [programs / "psql", *options, f"--dbname={server.conninfo}"],
            env=server.environment,
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
        )
        with suppress(ImportError, AttributeError, OSError):  # only Linux can, and only up to a limit for each user
            import fcntl

            fcntl.fcntl(self.process.stdout or 0, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)

    def run(self, statements: sql.Composable, doing: str) -> Iterator[list[bytes]]:
        """Run the statements, and yield their output in batches of whole lines."""
        process = self.process
        pending = list[bytes]()
        size = 0
        ending = b"\n"
        assert process.stdin and process.stdout and process.stderr  # noqa: S101, PT018
        with suppress(BrokenPipeError):
            process.stdin.write(statements.as_bytes() + b";\n\\echo '\\\\.'\n")
            process.stdin.flush()
        while ending != b"\n" + _END:
            if size > _PIPE_BYTES // 4 and len(pending[-1]) < _PIPE_BYTES // 4:
                time.sleep(0.001)  # or each few kilobytes would cost a call, and a switch of processes
            if not (more := os.read(process.stdout.fileno(), _PIPE_BYTES)):
                raise self._explain(process.stderr.read(), doing)
            ending = (ending + more[-4:])[-4:]
            if (
                size + len(more) > BATCH_BYTES
                and (cut := more.find(b"\n", max(BATCH_BYTES - size, 0)) + 1)
                and cut + len(_END) < len(more)
            ):
                yield [*pending, more[:cut]]
                pending = []
                size = 0
                more = more[cut:]
            pending.append(more)
            size += len(more)
        if size > len(_END):
            yield [*pending[:-3], b"".join(pending[-3:])[: -len(_END)]]

    def _explain(self, said: bytes, doing: str) -> Refusal:
        if is_failed_log_in(said):
            return self._server.explain_log_in(said.decode(errors="replace"))
        code = re.search(rb"(?:ERROR|FATAL): +([0-9A-Z]{5})\b", said)
        return describe(code[1].decode() if code else None, doing)

    def close(self) -> None:
        self.process.kill()
        self.process.communicate()


def _names(columns: Sequence[Column]) -> sql.Composable:
    return sql.SQL(", ").join(sql.Identifier(column.name) for column in columns)


def padded_columns(catalogue: Catalogue, relations: Iterable[Relation]) -> set[Column]:
    types = {relation.name: relation.base_types for relation in relations}
    return {c for table in catalogue.tables for c in table.columns if types.get(table.name, {}).get(c.name) == "bpchar"}


class PostgresReader(Reader):
    survives_errors = True

    def __init__(
        self, server: PostgresServer, session: PostgresSession, selected: Selection, stack: ExitStack, snapshot: str
    ) -> None:
        self.session = session
        self._savepoint = threading.Lock()
        self._code_page = encodings.code_page_of(session)
        self._is_unchecked = encodings.is_unchecked(session)
        programs = programs_for(major_version(session))
        # Locks come before the snapshot: a table that is rewritten after it reads as empty.
        wanted = [r.identifier for r in read_relations(session) if r.name in selected and r.members[0].is_readable]
        lock = sql.SQL("LOCK {} IN ACCESS SHARE MODE").format(sql.SQL(", ").join(wanted)) if wanted else sql.SQL("")
        session.execute(_BEGIN + lock)
        if snapshot:
            session.execute(sql.SQL("SET TRANSACTION SNAPSHOT {}").format(snapshot))
            if any(row[0] in selected for row in session.execute(_REWRITTEN)):
                raise TransientRefusal("A table was truncated or rewritten just as its snapshot was taken.")
        snapshot = value_of(session, "SELECT pg_export_snapshot()")
        self.survey = survey(session, selected)
        self.catalogue = self.survey.catalogue
        if self.catalogue.problems:
            raise Refusal(*self.catalogue.problems)
        self._snapshot = snapshot
        self._children = list[_Psql]()
        self._idle = SimpleQueue[_Psql]()
        # Each locks at once too. Later it could queue behind an ALTER TABLE that waits for us.
        joining = sql.SQL("SET TRANSACTION SNAPSHOT {};").format(snapshot)
        self._joining = settings(major_version(session), read_only=True) + _BEGIN + joining + lock
        self._start_child = partial(_Psql, server, programs)
        stack.callback(self._close_children)
        self.widen(1)
        dump = partial(dump_schema, server, programs, snapshot, self.survey)
        self._native_schema = self._schema = PostgresSchema(self.survey, dump, session)
        self._filter_sql = PostgresFilterSql(self.survey.relations, self.catalogue)
        self.most_keys = self._filter_sql.most_keys
        self._padded = padded_columns(self.catalogue, self.survey.relations.values())

    def widen(self, threads: int) -> None:
        new = [self._start_child() for _ in range(threads - len(self._children))]
        self._children += new
        for child in new:
            list(child.run(self._joining, "Locking the source's tables"))
            self._idle.put(child)

    def _close_children(self) -> None:
        for child in self._children:
            child.close()

    @property
    def join_token(self) -> JoinToken:
        return {"snapshot": self._snapshot}

    @cached_property
    def _piece_bytes(self) -> int:
        return max(PIECE_BYTES, sum(self._schema.sizes.values()) // _MOST_PIECES)

    def pieces(self, table: Table) -> list[TablePiece]:
        members = self.survey.relations[table.name].members
        size = self._schema.sizes[table.name]
        # Before version 14, each range would read the whole table.
        if size <= self._piece_bytes or major_version(self.session) < 14 or any(m.hides_rows for m in members):
            return [TablePiece(table=table.name, size=size)]
        pieces = []
        for member in (member for member in members if member.kind == "r"):
            extent = self._schema.extents[member.oid]
            count = max(min(-(-extent.size // self._piece_bytes), extent.pages), 1)
            starts = [extent.pages * number // count for number in range(count)]
            pieces += [
                TablePiece(table=table.name, size=extent.size // count, part=member.oid, start=start, stop=stop)
                for start, stop in zip(starts, [*starts[1:], None], strict=True)
            ]
        return pieces

    def read(self, scan: TableScan) -> Iterator[pl.DataFrame]:
        table = scan.table
        columns = scan.columns
        relation = self.survey.relations[table.name]
        some_rows = self._some_rows(scan)
        if some_rows is None and columns and not relation.is_partitioned and not self._is_unchecked:
            statement = sql.SQL("COPY {} ({}) TO STDOUT").format(relation.identifier, _names(columns))
            return self._copy(table, columns, statement)
        lenient = [column.name for column in columns if column.name not in scan.exact]
        return self._select(table, columns, relation.own_rows if some_rows is None else some_rows, lenient)

    def can_test(self, table: Table, condition: exp.Expr) -> bool:
        return self._filter_sql.can_test(table, condition)

    def can_look_up(self, column: Column) -> bool:
        return self._filter_sql.can_look_up(column)

    def _some_rows(self, scan: TableScan) -> sql.Composable | None:
        """Return what follows FROM in a query for the scan's rows, or None if those are all of the table's."""
        relation = self.survey.relations[scan.table.name]
        if isinstance(scan.rows, RowFilter):
            return relation.own_rows + sql.SQL(f" {self._filter_sql.where(scan.table, scan.rows)}")
        sampling = self._sampling(relation, scan.rows)
        piece = scan.piece
        if not (piece and piece.part):
            return relation.own_rows + sql.SQL(sampling) if sampling else None
        [member] = [member for member in relation.members if member.oid == piece.part]
        pages = f"ctid >= '({piece.start},0)'"
        if piece.stop:
            pages += f" AND ctid < '({piece.stop},0)'"
        only = sql.SQL("ONLY {}").format(sql.Identifier(member.schema, member.name))
        return only + sql.SQL(f"{sampling} WHERE {pages}")

    def _sampling(self, relation: Relation, sample: RowSample | None) -> str:
        if not sample:
            return ""
        size = sum(self._schema.extents[member.oid].own_size for member in relation.members)
        percent = 100 * sample.most_bytes / (size + 1)
        return f" TABLESAMPLE SYSTEM ({percent}) REPEATABLE (0)" if percent < 100 else ""

    def _select(
        self, table: Table, columns: Sequence[Column], rows: sql.Composable, lenient: Collection[str] = ()
    ) -> Iterator[pl.DataFrame]:
        """Planning a query reads its table's index expressions, whose functions expect the source's search path."""
        statements = sql.SQL("RESET search_path; COPY (SELECT {} FROM {}) TO STDOUT; SET search_path = ''")
        selected = (
            encodings.read_leniently(column.name)
            if self._is_unchecked and column.name in lenient and column.kind not in _NEVER_TEXT
            else sql.Identifier(column.name)
            for column in columns
        )
        return self._copy(table, columns, statements.format(sql.SQL(", ").join(selected), rows), lenient)

    def _copy(
        self, table: Table, columns: Sequence[Column], statements: sql.Composable, lenient: Collection[str] = ()
    ) -> Iterator[pl.DataFrame]:
        if self._idle.empty():  # one was left in the middle of a table
            self.widen(len(self._children) + 1)
        child = self._idle.get()
        try:
            for lines in child.run(statements, f"Reading {table.name}"):
                yield copy_text.parse(lines, len(columns))
        except BadText as refusal:
            child.process.kill()
            strict = [column for column in columns if not (self._is_unchecked and column.name in lenient)]
            raise self._naming_bad_text(table, strict) or refusal from None
        except BaseException:
            child.process.kill()
            raise
        self._idle.put(child)

    def _naming_bad_text(self, table: Table, columns: Sequence[Column]) -> Refusal | None:
        rows = self.survey.relations[table.name].own_rows
        texts = [column.name for column in columns if column.kind not in _NEVER_TEXT]
        with self._savepoint, explaining(f"Reading {table.name}"):
            bad = [f"{table.name}.{name}" for name in texts if encodings.has_bad_text(self.session, rows, name)]
        if not bad:
            return None
        other_way = ", or remove the column with nullify" if self._is_unchecked else ""
        return Refusal(
            f"Some text in {listing(bad)} cannot be read as UTF-8. Correct it in the source{other_way}, "
            "or copy the table empty."
        )

    def code_page(self, table: Table, column: Column) -> str:
        return self._code_page

    def broken_checks(self, table: Table, rows: Mapping[str, pl.Series]) -> list[TableCheck]:
        with self._savepoint, explaining(f"Trying the checks of {table.name}"):
            return list(checks.broken(self.session, table, self.survey.conditions.get(table.name, []), rows))

    def decode(self, cells: pl.Series, column: Column) -> pl.Series:
        return copy_text.decode(cells, column, is_padded=column in self._padded)

    def type_texts(self) -> dict[str, str]:
        with explaining("Reading the source's enums"):
            used = [enum for enum in read_enums(self.session) if self.survey.relations.keys() & set(enum.tables)]
        return {f"type {enum.name}": ", ".join(map(sql.quote, enum.labels)) for enum in used}

    def schema_texts(self) -> dict[str, str]:
        return self._schema.texts()

    def interrupt(self) -> None:
        for child in list(self._children):
            child.process.kill()
        with suppress(psycopg.Error):
            self.session.cancel_safe(timeout=5)


@contextmanager
def open_reader(server: PostgresServer, selected: Selection, snapshot: str = "") -> Iterator[PostgresReader]:
    with ExitStack() as stack:
        with explaining("Opening the source"):
            session = server.connect(read_only=True)
            stack.callback(session.close)
            reader = PostgresReader(server, session, selected, stack, snapshot)
        yield reader
