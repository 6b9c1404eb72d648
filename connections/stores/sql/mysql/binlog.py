"""Reads the events of a binary log into changes."""

import zlib
from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC, datetime
from struct import Struct
from typing import NamedTuple

from connections.stores.cdc.changes import CascadingKey, Operation, SchemaChanged
from connections.stores.errors import NeedsResync
from connections.stores.sql.mysql.change_buffer import ChangeBuffer, FollowedTables
from connections.stores.sql.mysql.statements import effect_of
from governance.errors import Refusal

_HEADER = Struct("<IB8xIH").unpack_from
_QUERY_HEADER = Struct("<8xB2xH").unpack_from
_QUERY = 2
_ROTATE = 4
_FORMAT = 15
_XID = 16
_TABLE_MAP = 19
_XA_PREPARE = 38
_MARIADB_GTID = 162
_COMPRESSED_QUERY = 165
HEARTBEATS = (27, 41)
_MYSQL_GTIDS = (33, 34, 42)
_LOADS_AND_INCIDENTS = (18, 26)
_WITHOUT_CHANGES = {3, 5, 9, 11, 13, 14, 17, 28, 29, 35, 36, 37, 160, 161, 163, 164}
_UNREADABLE = {39: "binlog_row_value_options", 40: "binlog_transaction_compression"}
# Each kind's operation, and whether it has extra data, and is compressed.
_ROWS = {
    first + at: (operation, first in (30, 169), first > 165)
    for first in (23, 30, 166, 169)
    for at, operation in enumerate((Operation.INSERT, Operation.UPDATE, Operation.DELETE))
}
_STANDALONE = 1
_PREPARED_XA = 64
_NO_FOREIGN_KEYS = 2
_USES_TEMPORARY = 4
_ARTIFICIAL = 0x20
_IGNORABLE = 0x80
_CASCADES_LOGGED = 0x10
"""From 9.6, MySQL logs the rows that a cascade changes, and sets this flag (USE_SQL_FOREIGN_KEY_F) on row events."""
_MOST_PREPARED = 10_000


class Position(NamedTuple):
    number: int
    offset: int
    file: str

    @classmethod
    def at(cls, file: str, offset: int) -> "Position":
        return cls(int(file.rpartition(".")[2]), offset, file)

    @classmethod
    def of(cls, text: str) -> "Position":
        file, _, offset = text.rpartition(":")
        return cls.at(file, int(offset))

    def __str__(self) -> str:
        return f"{self.file}:{self.offset}"


def position_lost(position: Position) -> Refusal:
    return Refusal(
        f"The source cannot send its binary log from {position}: it was purged, reset or damaged. Cancel the run, and "
        "request it again with replace. To keep logs longer, raise binlog_expire_logs_seconds."
    )


def _has_checksum(event: bytes) -> bool:
    return zlib.crc32(event[:-4]) == int.from_bytes(event[-4:], "little")


def _decompressed(data: bytes) -> bytes:
    return zlib.decompress(data[1 + (data[0] & 7) :])


class BinlogDecoder:
    """The decoder raises `SchemaChanged` for an event that changes rows without sending them."""

    def __init__(self, followed: FollowedTables, position: Position, until: Position | None) -> None:
        self._followed = followed
        self.position = position
        self._until = until
        self._acting = defaultdict[str, list[CascadingKey]](list)
        for reference in followed.references:
            self._acting[reference.parent].append(reference)
        self._names = {followed.fold(name): name for name in (*followed.tables, *self._acting)}
        self._mapped: dict[bytes, str] = {}
        self.buffer = ChangeBuffer(followed)
        self._touched = set[str]()
        self._prepared = dict[bytes, set[str]]()
        self.is_inside = self.has_definitions = self._is_group = self._is_xa = False
        self._checksum_bytes = self._second = 0

    @property
    def is_done(self) -> bool:
        return self.position == self._until

    @property
    def happened_at(self) -> datetime | None:
        return datetime.fromtimestamp(self._second, UTC) if self._second else None

    def read(self, event: bytes) -> None:
        second, kind, end, flags = _HEADER(event)
        body = event[19 : len(event) - self._checksum_bytes]
        if self._checksum_bytes and kind not in (_ROTATE, _FORMAT) and not _has_checksum(event):
            raise position_lost(self.position)
        if kind in _ROWS:
            if name := self._mapped.get(body[:6]):
                self._rows(name, body, *_ROWS[kind])
        elif kind == _TABLE_MAP:
            self._map(body)
        elif kind == _XID:
            self._end()
        elif kind == _MARIADB_GTID:
            self.is_inside = True
            self._is_group = not body[12] & _STANDALONE
            self._is_xa = bool(body[12] & _PREPARED_XA)
        elif kind in (_QUERY, _COMPRESSED_QUERY):
            name_bytes, status_bytes = _QUERY_HEADER(body)
            default = body[13 + status_bytes :][:name_bytes]
            sql = body[14 + status_bytes + name_bytes :]
            self._query(sql if kind == _QUERY else _decompressed(sql), default.decode(), flags)
        elif kind == _ROTATE:
            self._rotate(event)
        else:
            self._other(kind, event, flags)
        if not self.is_inside and end and not flags & _ARTIFICIAL and kind not in (_ROTATE, _FORMAT):
            if end >= self.position.offset:
                self._second = second
                self._advance(Position(self.position.number, end, self.position.file))
            else:  # offsets wrap round at 4 GB, and then the next file starts
                self.is_inside = kind in (_XID, _QUERY)

    def _rotate(self, event: bytes) -> None:
        """A rotation may come before the event that says whether there are checksums."""
        file = event[27 : -4 if _has_checksum(event) else None].decode()
        position = Position.at(file, int.from_bytes(event[19:27], "little"))
        if position.number < self.position.number:
            raise position_lost(self.position)
        self._advance(position)
        self.is_inside = self._is_group

    def _advance(self, position: Position) -> None:
        self.position = max(self.position, min(position, self._until or position))

    def _other(self, kind: int, event: bytes, flags: int) -> None:
        if kind == _FORMAT:
            self._checksum_bytes = 4 if event[-5] else 0
        elif kind in _MYSQL_GTIDS:
            self.is_inside = True
        elif kind == _XA_PREPARE:
            if event[19]:  # it commits in one phase
                self._require_resync(self._touched)
            self._end()
        elif kind in _LOADS_AND_INCIDENTS:
            self._require_resync(None)
        elif kind not in _WITHOUT_CHANGES and not flags & _IGNORABLE and self._followed.tables:
            cause = f"Turn {_UNREADABLE[kind]} off in every session" if kind in _UNREADABLE else "Update maskgov"
            raise NeedsResync(
                f"The binary log has an event of type {kind}, which cannot be read. "
                f"{cause}, and request the job again.",
                tables=set(self._followed.tables),
            )

    def _end(self) -> None:
        self.is_inside = self._is_group = self._is_xa = False
        self._touched = set()
        self._mapped.clear()

    def _require_resync(self, names: Iterable[str] | None) -> None:
        if stale := self._followed.tables.keys() & (self._followed.tables if names is None else names):
            raise SchemaChanged(*stale)

    def _query(self, sql: bytes, default: str, flags: int) -> None:
        if sql == b"BEGIN" or sql.startswith(b"XA START"):
            self.is_inside = True
            self._is_group = True
            self._is_xa = sql != b"BEGIN"
        elif sql.startswith(b"XA END"):
            self._prepared[sql.split()[2]] = self._touched
            if len(self._prepared) > _MOST_PREPARED:
                self._prepared.clear()
        elif sql.startswith((b"XA COMMIT", b"XA ROLLBACK")):  # its rows came earlier, perhaps before the snapshot
            touched = self._prepared.pop(sql.split()[2], None)
            self._require_resync(touched if sql.startswith(b"XA COMMIT") else ())
            self._end()
        elif sql.startswith(b"ROLLBACK"):  # logged only if a table without transactions was written too
            self._require_resync(self._touched)
        elif sql != b"COMMIT":
            self._statement(sql, default, flags)
        if sql in (b"COMMIT", b"ROLLBACK") or not self._is_group:
            self._end()

    def _statement(self, sql: bytes, default: str, flags: int) -> None:
        followed = self._followed
        effect = effect_of(sql, followed.fold(default), followed.database, followed.fold)
        self.has_definitions |= bool(effect.tables)
        if effect.tables is None:
            return self._require_resync(None)
        for name in (self._names[folded] for folded in effect.tables if folded in self._names):
            if name not in followed.copied:  # its own foreign keys may have been others for a while
                self._require_resync({name} | followed.reached(self._acting[name]) if not effect.empties else ())
            elif effect.empties and not flags & _USES_TEMPORARY:
                self.buffer.note(name, Operation.TRUNCATE)
            else:
                raise SchemaChanged(name)
        return None

    def _map(self, body: bytes) -> None:
        followed = self._followed
        middle = 10 + body[8]
        end = middle + 1 + body[middle]
        is_ours = followed.fold(body[9 : middle - 1].decode()) == followed.database
        name = self._names.get(followed.fold(body[middle + 1 : end].decode()), "") if is_ours else ""
        self._mapped[body[:6]] = name
        if name in followed.tables:
            self.buffer.describe(name, body[end + 1 :])

    def _rows(self, name: str, body: bytes, operation: Operation, has_extra: bool, is_compressed: bool) -> None:
        has_logged_cascades = has_extra and body[6] & _CASCADES_LOGGED  # only MySQL's events have extra data
        may_cascade = operation != Operation.INSERT and not body[6] & _NO_FOREIGN_KEYS
        acting = [
            one
            for one in (self._acting[name] if may_cascade and not has_logged_cascades else ())
            if (one.on_update if operation == Operation.UPDATE else one.on_delete)
        ]
        if self._is_xa:
            self._touched |= {name} | self._followed.reached(acting)
            return
        if not (layout := self.buffer.layouts.get(name)):
            self._require_resync(self._followed.reached(acting))
            return
        at = 8 + layout.count_bytes
        if has_extra:
            at += int.from_bytes(body[8:10], "little")
        bitmaps = []
        for _ in range(2 if operation == Operation.UPDATE else 1):
            bitmaps.append(body[at : at + layout.bitmap_bytes])
            at += layout.bitmap_bytes
        self.buffer.add(name, operation, bitmaps, _decompressed(body[at:]) if is_compressed else body[at:], acting)
        self._touched.add(name)
