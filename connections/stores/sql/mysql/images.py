"""Cuts the binary log's row images into cells. mysql-replication loses zero dates, empty sets and more."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from io import BytesIO

import polars as pl

from connections.catalogue import Table
from connections.stores.cdc.changes import SchemaChanged
from connections.stores.reading import positional
from connections.stores.sql.mysql.values import JSON, BinlogField, Cells, Decoding, decimal_groups, texts

_SIZES = {1: 1, 2: 2, 3: 4, 8: 8, 9: 3, 10: 3, 13: 1}
_CLOCKS = {17: 4, 18: 5, 19: 3}
_FLOATS = (4, 5)
_BLOBS = (242, JSON, 252, 255)
_VARCHAR = 15
_BIT = 16
_DECIMAL = 246
_ENUM = 247
_SET = 248
_STRING = 254
_NAMES = 4
_LABELS = {_SET: 5, _ENUM: 6}


class _Packed(BytesIO):
    def number(self) -> int:
        first = self.read(1)[0]
        return first if first < 251 else int.from_bytes(self.read({252: 2, 253: 3, 254: 8}[first]), "little")

    def text(self) -> bytes:
        return self.read(self.number())

    @property
    def has_more(self) -> bool:
        return self.tell() < self.getbuffer().nbytes


def _field(code: int, details: _Packed) -> BinlogField:
    if code in _SIZES:
        return BinlogField(code, _SIZES[code])
    first = details.read(1)[0]
    if code in _CLOCKS:
        return BinlogField(code, _CLOCKS[code] + (first + 1) // 2, scale=first)
    if code in (*_FLOATS, *_BLOBS):
        return BinlogField(code, first if code in _FLOATS else -first)
    second = details.read(1)[0]
    if code == _DECIMAL:
        return BinlogField(code, sum(size for _, size in decimal_groups(first, second)), first, second)
    if code == _STRING and first in _LABELS:
        return BinlogField(first, second)
    # A long CHAR keeps the high bits of its length in its type.
    sizes = {_BIT: second + bool(first), _VARCHAR: -2 if second else -1, _STRING: -1 if first == _STRING else -2}
    return BinlogField(code, sizes[code])


def _fields(description: bytes) -> dict[str, BinlogField]:
    packed = _Packed(description)
    extras = {}
    codes = packed.text()
    details = _Packed(packed.text())
    packed.read((len(codes) + 7) // 8)
    while packed.has_more:
        kind = packed.number()
        extras[kind] = _Packed(packed.text())
    fields = {}
    for code in codes:
        field = _field(code, details)
        if field.code in _LABELS:
            labels = extras[_LABELS[field.code]]
            field = replace(field, labels=tuple(labels.text() for _ in range(labels.number())))
        fields[extras[_NAMES].text().decode()] = field
    return fields


def no_rows(table: Table) -> pl.DataFrame:
    return positional((pl.Series(dtype=pl.String) for _ in table.stored_columns), 0)


class RowLayout:
    """The layout of one table's rows in the log. A row that cannot be read exactly has the table copied again."""

    def __init__(self, table: Table, description: bytes, decodings: Mapping[str, Decoding]) -> None:
        self.table = table
        self.description = description
        self._decodings = decodings
        self.names = [column.name for column in table.stored_columns]
        try:
            self._fields = _fields(description)
        except LookupError:
            raise SchemaChanged(table.name) from None
        self._cuts: dict[bytes, tuple[list[int], list[int] | None]] = {}
        self.count_bytes = 1 if len(self._fields) < 251 else 3
        self.bitmap_bytes = (len(self._fields) + 7) // 8

    def _cut(self, bitmap: bytes) -> tuple[list[int], list[int] | None]:
        """Return the sizes of the cells that are sent, and the places of the stored ones unless all are stored."""
        if bitmap not in self._cuts:
            sent = [name for at, name in enumerate(self._fields) if bitmap[at // 8] >> at % 8 & 1]
            if not set(self.names) <= set(sent):  # a session may choose its own binlog_row_image
                raise SchemaChanged(self.table.name)
            places = None if sent == self.names else [sent.index(name) for name in self.names]
            self._cuts[bitmap] = [self._fields[name].size for name in sent], places
        return self._cuts[bitmap]

    def read(self, data: bytes, images: Sequence[tuple[bytes, Cells]]) -> int:
        """Return the number of changes. Each has these images: a bitmap of its columns, and a list for its cells."""
        at = 0
        count = 0
        length = len(data)
        cuts = [(*self._cut(bitmap), cells, cells.append) for bitmap, cells in images]
        while at < length:
            count += 1
            for sizes, places, cells, add in cuts:
                start = at
                at += len(sizes) + 7 >> 3
                nulls = int.from_bytes(data[start:at], "little")
                for size in sizes:
                    if nulls & 1:
                        add(None)
                    elif size > 0:
                        start = at
                        at += size
                        add(data[start:at])
                    elif size == -1:
                        start = at + 1
                        at = start + data[at]
                        add(data[start:at])
                    else:
                        start = at - size
                        at = start + int.from_bytes(data[at:start], "little")
                        add(data[start:at])
                    nulls >>= 1
                if places is not None:
                    cells[-len(sizes) :] = [cells[place - len(sizes)] for place in places]
        return count

    def frame(self, cells: Cells, names: Sequence[str]) -> pl.DataFrame:
        if not cells:
            return no_rows(self.table)
        columns = {column.name: column for column in self.table.columns}
        try:
            made = [
                texts(cells[at :: len(names)], self._fields[name], columns[name], self._decodings.get(name))
                for at, name in enumerate(names)
            ]
        except Exception:  # its text could quote a cell
            raise SchemaChanged(self.table.name) from None
        return positional(made, len(cells) // len(names))
