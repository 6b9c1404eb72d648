"""The bytes of pg_dump's custom format. Version 1.14 is written, which pg_restore reads from version 12 on."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import IntEnum

from isal import isal_zlib

from connections.stores.dumps.format import Output
from governance.errors import Refusal

_MAGIC = b"PGDMP"
_WRITTEN_VERSION = (1, 14)
_NEWEST_VERSION = (1, 16)
_INT_BYTES = 4
_OFFSET_BYTES = 8
_CUSTOM_FORMAT = 1
_COMPRESSION_LEVEL = 1
_HAS_OFFSET = 2
_HAS_NO_DATA = 3
_TIME_FIELDS = 7


class Section(IntEnum):
    PRE_DATA = 2
    DATA = 3
    POST_DATA = 4


class Block(IntEnum):
    ROWS = 1
    LARGE_OBJECTS = 3


@dataclass(frozen=True)
class TocEntry:
    """This is a line of an archive's table of contents."""

    id: int
    kind: str
    name: str
    section: Section
    schema: str | None = None
    node: tuple[int, int] = (0, 0)
    create: str = ""
    drop: str = ""
    copy: str = ""
    needs: Sequence[int] = ()
    offset: int | None = None
    """Where its block begins, counted from the end of the table of contents."""


def integer(number: int) -> bytes:
    return bytes([number < 0]) + abs(number).to_bytes(_INT_BYTES, "little")


def _text(text: str | None) -> bytes:
    return integer(-1) if text is None else integer(len(text.encode())) + text.encode()


def head_of(entries: Sequence[TocEntry], *, server_version: str, title: str) -> bytes:
    """Return the header and the table of contents, which the blocks follow."""
    now = datetime.now(UTC)
    numbers = [_COMPRESSION_LEVEL, now.second, now.minute, now.hour, now.day, now.month - 1, now.year - 1900, 0]
    header = b"".join(
        [
            _MAGIC,
            bytes([*_WRITTEN_VERSION, 0, _INT_BYTES, _OFFSET_BYTES, _CUSTOM_FORMAT]),
            *map(integer, numbers),
            *map(_text, ["masked", server_version, title]),
            integer(len(entries)),
        ]
    )
    described = [_described(entry) for entry in entries]
    size = len(header) + sum(len(one) + 1 + _OFFSET_BYTES for one in described)
    return header + b"".join(one + _position(entry, size) for entry, one in zip(entries, described, strict=True))


def _described(entry: TocEntry) -> bytes:
    tablespace = access_method = None
    owner = ""
    with_oids = "false"
    return b"".join(
        [
            integer(entry.id),
            integer(entry.offset is not None),
            *map(_text, [*map(str, entry.node), entry.name, entry.kind]),
            integer(entry.section),
            *map(_text, [entry.create, entry.drop, entry.copy, entry.schema, tablespace, access_method]),
            *map(_text, [owner, with_oids, *map(str, entry.needs), None]),
        ]
    )


def _position(entry: TocEntry, blocks_start: int) -> bytes:
    if entry.offset is None:
        return bytes([_HAS_NO_DATA]) + bytes(_OFFSET_BYTES)
    return bytes([_HAS_OFFSET]) + (blocks_start + entry.offset).to_bytes(_OFFSET_BYTES, "little")


class _Compressing:
    def __init__(self, output: Output) -> None:
        self._output = output
        self._compressor = isal_zlib.compressobj()

    def write(self, content: bytes, /) -> None:
        self._write_chunk(self._compressor.compress(content))

    def _write_chunk(self, chunk: bytes) -> None:
        if chunk:  # an empty one ends the data
            self._output.write(integer(len(chunk)))
            self._output.write(chunk)

    def close(self) -> None:
        self._write_chunk(self._compressor.flush())
        self._output.write(integer(0))


@contextmanager
def compressing(output: Output) -> Iterator[Output]:
    """Open the data of one table or large object: a zlib stream, in chunks that each begin with their length."""
    data = _Compressing(output)
    yield data
    data.close()


def drop_statements(archive: bytes) -> dict[int, str]:
    """Return what `pg_restore --clean` runs for each entry of pg_dump's own archive. No program lists them by id."""
    stream = io.BytesIO(archive)
    major, minor, _, int_bytes, offset_bytes, _ = stream.read(len(_MAGIC) + 6)[len(_MAGIC) :]
    version = (major, minor)
    if not _WRITTEN_VERSION <= version <= _NEWEST_VERSION:
        raise Refusal("This pg_dump writes an archive that maskgov does not know. Use format=sql.gz.")

    def read_integer() -> int:
        is_negative, *digits = stream.read(1 + int_bytes)
        return int.from_bytes(digits, "little") * (-1 if is_negative else 1)

    def read_texts(number: int) -> list[bytes | None]:
        return [None if (size := read_integer()) < 0 else stream.read(size) for _ in range(number)]

    stream.read(1 if version >= (1, 15) else 1 + int_bytes)  # the compression
    stream.read(_TIME_FIELDS * (1 + int_bytes))
    read_texts(3)  # the database and two versions
    statements = {}
    for _ in range(read_integer()):
        entry_id = read_integer()
        read_integer()  # whether it has data
        read_texts(4)  # its two OIDs, name and kind
        read_integer()  # its section
        _create, drop, _copy, _schema, _tablespace, _access_method = read_texts(6)
        if version >= (1, 16):
            read_integer()  # its kind of relation
        read_texts(2)  # its owner, and whether it has OIDs
        while read_texts(1) != [None]:  # what it depends on
            pass
        stream.read(1 + offset_bytes)
        statements[entry_id] = (drop or b"").decode()
    return statements
