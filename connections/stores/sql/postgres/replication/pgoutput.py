"""Reads the messages of PostgreSQL's logical replication protocol, version 1."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from itertools import islice
from struct import Struct

import polars as pl

from connections.catalogue import Table
from connections.stores.cdc.changes import Changes, Operation, SchemaChanged
from connections.stores.reading import positional
from connections.stores.sql.postgres import copy_text

Row = list[bytes | None]
_NUMBER = Struct("!I").unpack_from
_TYPE = Struct("!Ii").unpack_from
_COMMIT = Struct("!BQQq").unpack_from
_EPOCH = datetime(2000, 1, 1, tzinfo=UTC)
_INSERT, _UPDATE, _DELETE, _TRUNCATE, _RELATION, _BEGIN, _END = b"IUDTRBC"
_TEXT, _UNSENT, _NEW = b"tuN"
_FULL = b"f"


def parse_lsn(text: str) -> int:
    high, low = text.split("/")
    return int(high, 16) << 32 | int(low, 16)


def format_lsn(lsn: int) -> str:
    return f"{lsn >> 32:X}/{lsn & 0xFFFFFFFF:X}"


@dataclass(frozen=True)
class ExpectedRelation:
    """A followed table or partition, as the source's catalogue had it when listening began."""

    table: Table
    identity: bytes
    types: Mapping[str, tuple[int, int]]
    key: frozenset[str]


@dataclass
class _DecodedChanges:
    operations: list[Operation] = field(default_factory=list)
    order: list[int] = field(default_factory=list)
    before: list[Row] = field(default_factory=list)
    after: list[Row] = field(default_factory=list)
    unsent: dict[int, list[int]] = field(default_factory=lambda: defaultdict(list))


class PgoutputDecoder:
    """`relations` has None for tables that are not followed. With `until`, tables that it lacks are skipped."""

    def __init__(self, relations: Mapping[int, ExpectedRelation | None], position: int, until: int | None) -> None:
        self._relations = relations
        self._until = until
        self.position = position
        self._tables = {found.table.name: found.table for found in relations.values() if found}
        self._without_old_rows = {found.table.name for found in relations.values() if found and found.identity != _FULL}
        self._layouts: dict[int, tuple[str, list[int]]] = {}
        self._pending: dict[str, _DecodedChanges] = defaultdict(_DecodedChanges)
        self.is_inside = self.has_definitions = False
        self.count = 0
        self.happened_at: datetime | None = None

    @property
    def is_done(self) -> bool:
        return self.position == self._until

    def advance(self, lsn: int) -> None:
        if not self.is_inside:
            self.position = min(max(self.position, lsn), self._until or 2**64)

    def read(self, message: bytes) -> None:
        kind = message[0]
        if kind in (_INSERT, _UPDATE, _DELETE):
            if layout := self._layouts.get(_NUMBER(message, 1)[0]):
                self._change(kind, message, *layout)
        elif kind == _BEGIN:
            if self._until and int.from_bytes(message[1:9]) >= self._until:
                self.position = self._until
            else:
                self.is_inside = True
        elif kind == _END:
            _, _, end, microseconds = _COMMIT(message, 1)
            self.is_inside = False
            self.happened_at = _EPOCH + timedelta(microseconds=microseconds)
            self.advance(end)
        elif kind == _RELATION:
            self._define(message)
        elif kind == _TRUNCATE:
            self._truncate({_NUMBER(message, at)[0] for at in range(6, len(message), 4)})

    def _change(self, kind: int, message: bytes, table: str, places: list[int]) -> None:
        pending = self._pending[table]
        old = None
        at = 5
        if message[at] != _NEW:
            old, _, at = _row(message, at, places)
        if kind != _DELETE:
            new, unsent, _ = _row(message, at, places)
            for place in unsent:
                if old and old[place] is not None:
                    new[place] = old[place]
                else:
                    pending.unsent[place].append(len(pending.after))
            pending.after.append(new)
        if kind != _INSERT:
            pending.before.append(old or new)
        self._note(pending, _OPERATIONS[kind])

    def _note(self, pending: _DecodedChanges, operation: Operation) -> None:
        pending.operations.append(operation)
        pending.order.append(self.count)
        self.count += 1

    def _define(self, message: bytes) -> None:
        oid = _NUMBER(message, 1)[0]
        self.has_definitions = True
        if oid not in self._relations and not self._until:
            raise SchemaChanged
        if not (expected := self._relations.get(oid)):
            return
        generated = [column.name for column in expected.table.columns if column.is_generated]
        at = message.index(0, message.index(0, 5) + 1) + 1
        identity = message[at : at + 1]
        at = at + 3
        types = {}
        flagged = set()
        while at < len(message):
            end = message.index(0, at + 1)
            name = message[at + 1 : end].decode()
            if message[at]:
                flagged.add(name)
            types[name] = _TYPE(message, end + 1)
            at = end + 9
        stored = {name: spelling for name, spelling in types.items() if name not in generated}
        if stored != expected.types or identity != expected.identity or not expected.key <= flagged:
            raise SchemaChanged(expected.table.name)
        names = [column.name for column in expected.table.stored_columns]
        if stored.keys() != set(names):  # it was altered after the catalogue was read, but before its types were
            raise SchemaChanged(expected.table.name)
        # From version 18, generated columns may be sent. They go to the row's end, which `hand_over` cuts off.
        names += [name for name in generated if name in types]
        self._layouts[oid] = expected.table.name, [names.index(name) for name in types]

    def _truncate(self, oids: set[int]) -> None:
        for table in sorted({found.table.name for oid in oids if (found := self._relations.get(oid))}):
            if any(found and found.table.name == table and oid not in oids for oid, found in self._relations.items()):
                raise SchemaChanged(table)  # masking may have put these partitions' rows in others
            self._note(self._pending[table], Operation.TRUNCATE)

    def drain(self) -> list[Changes]:
        changes = []
        for name, found in self._pending.items():
            table = self._tables[name]
            width = len(table.stored_columns)
            frames = (_frame(rows, width) for rows in (found.before, found.after))
            unsent = {place: rows for place, rows in found.unsent.items() if place < width}
            lacks_old_rows = name in self._without_old_rows
            changes.append(
                Changes(
                    table,
                    found.operations,
                    next(frames),
                    next(frames),
                    unsent,
                    found.order,
                    lacks_old_rows=lacks_old_rows,
                )
            )
        self._pending.clear()
        self.count = 0
        self.has_definitions = False
        return changes


_OPERATIONS = {_INSERT: Operation.INSERT, _UPDATE: Operation.UPDATE, _DELETE: Operation.DELETE}


def _row(message: bytes, at: int, places: list[int]) -> tuple[Row, list[int], int]:
    row: Row = [None] * len(places)
    unsent = []
    at = at + 3
    for place in places:
        kind = message[at]
        if kind == _TEXT:
            end = at + 5 + _NUMBER(message, at + 1)[0]
            row[place] = message[at + 5 : end]
            at = end
        else:
            if kind == _UNSENT:
                unsent.append(place)
            at += 1
    return row, unsent, at


def _frame(rows: list[Row], width: int) -> pl.DataFrame:
    """Return the rows in COPY's text, like the cells of the first copy."""
    columns = islice(zip(*rows, strict=False), width) if rows else [()] * width
    return positional((copy_text.escape(pl.Series(c, dtype=pl.Binary).cast(pl.String)) for c in columns), len(rows))
