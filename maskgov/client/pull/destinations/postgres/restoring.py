"""Runs maskgov's dumps of PostgreSQL inside the caller's transaction, so that neither psql nor pg_restore is needed."""

import io
import re
import zlib
from collections.abc import Iterable, Iterator
from typing import BinaryIO, NamedTuple

from maskgov.client.pull.destinations.postgres.catalogue import Session
from maskgov.client.pull.destinations.scripts import CHUNK_BYTES, logical_lines, unreadable

_OPENERS = re.compile(rb"""['"]|--|/\*|(?<![\w$\x80-\xff])\$(?:[A-Za-z_]\w*)?\$""")
_FOR_PSQL = (b"\\set ON_ERROR_STOP on\n", b"BEGIN;\n", b"COMMIT;\n")
_ARCHIVE_HEAD = b"PGDMP\x01\x0e\x00\x04\x08\x01"
"""This is version 1.14 of the custom format, with integers of 4 bytes and offsets of 8."""
_HEAD_NUMBERS = 8
_HEAD_TEXTS = 3
_OFFSET_BYTES = 9
_ROWS = b"\x01"


def restore_script(session: Session, script: BinaryIO) -> None:
    if _run(session, script) != b"COMMIT;\n":
        raise unreadable()


def _run(session: Session, script: BinaryIO) -> bytes:
    """Run the script without its own transaction, and return its last line. The server splits the statements."""
    waiting: list[bytes] = []

    def flush() -> None:
        session.execute(b"".join(waiting))
        waiting.clear()

    line = b""
    for line in logical_lines(script, _OPENERS):
        if line.startswith(b"COPY "):
            flush()
            _copy(session, line, _rows_in(script))
        elif line.startswith(b"CREATE SCHEMA "):  # an empty database may have it already
            waiting.append(line.replace(b"SCHEMA", b"SCHEMA IF NOT EXISTS", 1))
        elif line not in _FOR_PSQL:
            waiting.append(line)
        if line.startswith(b"SELECT pg_catalog.lo_put("):
            flush()
    flush()
    return line


def _rows_in(script: BinaryIO) -> Iterator[bytes]:
    rows = bytearray()
    for line in script:
        if line == b"\\.\n":
            break
        rows += line
        if len(rows) > CHUNK_BYTES:
            yield bytes(rows)
            rows.clear()
    yield bytes(rows)


def _copy(session: Session, statement: bytes, chunks: Iterable[bytes]) -> None:
    with session.cursor().copy(statement) as copy:
        session.pgconn.nonblocking = 0  # or libpq would hold in memory all that the server has not taken yet
        for chunk in chunks:
            copy.write(chunk)
        session.pgconn.nonblocking = 1


class _Entry(NamedTuple):
    id: int
    has_data: bool
    create: bytes
    copy: bytes


class _Archive:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def read(self, size: int) -> bytes:
        data = self._file.read(size)
        if len(data) != size:
            raise unreadable()
        return data

    def integer(self) -> int:
        data = self.read(5)
        return int.from_bytes(data[1:], "little") * (-1 if data[0] else 1)

    def _text(self) -> bytes:
        return self.read(max(self.integer(), 0))

    def entries(self) -> list[_Entry]:
        if self.read(len(_ARCHIVE_HEAD)) != _ARCHIVE_HEAD:
            raise unreadable()
        for read in [self.integer] * _HEAD_NUMBERS + [self._text] * _HEAD_TEXTS:
            read()
        return [self._entry() for _ in range(self.integer())]

    def _entry(self) -> _Entry:
        number = self.integer()
        has_data = self.integer()
        _catalogue, _oid, _name, _kind = (self._text() for _ in range(4))
        _section = self.integer()
        create, _drop, copy, _schema, _tablespace, _method, _owner, _with_oids = (self._text() for _ in range(8))
        while _dependency := self._text():
            pass
        self.read(_OFFSET_BYTES)
        return _Entry(number, bool(has_data), create, copy)

    def data(self) -> Iterator[bytes]:
        inflater = zlib.decompressobj()
        while compressed := self._text():
            while chunk := inflater.decompress(compressed, CHUNK_BYTES):
                yield chunk
                compressed = inflater.unconsumed_tail


def restore_archive(session: Session, file: BinaryIO) -> None:
    """Restore the entries in their order, which is also that of their blocks."""
    archive = _Archive(file)
    for entry in archive.entries():
        if not entry.has_data:
            _run(session, io.BytesIO(entry.create + b"\n"))
            continue
        kind = archive.read(1)
        if archive.integer() != entry.id:
            raise unreadable()
        if kind == _ROWS:
            _copy(session, entry.copy, archive.data())
        else:
            _write_large_objects(session, archive)


def _write_large_objects(session: Session, archive: _Archive) -> None:
    while oid := archive.integer():
        offset = 0
        for chunk in archive.data():
            session.execute("SELECT pg_catalog.lo_put(%s::oid, %s, %s)", [oid, offset, chunk])
            offset += len(chunk)
