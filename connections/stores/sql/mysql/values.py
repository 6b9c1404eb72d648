"""The binary log's cells, in the very text that the server gives a reader."""

import codecs
import json
import re
import struct
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from ipaddress import IPv4Address
from typing import Any
from uuid import UUID

import numpy as np
import polars as pl
from numpy.typing import NDArray

from connections.catalogue import Column
from connections.stores.sql.mysql.rows import is_binary
from connections.stores.sql.types import base_of, sizes_of

Cells = list[bytes | None]
"""Rows are kept end to end: a list for each would keep the garbage collector busy."""
Matrix = NDArray[np.uint8]
Decoding = Callable[[bytes], str] | None
"""A decoding of None stands for UTF-8."""
TYPES = re.compile(
    r"(tiny|small|medium|big)?int|decimal|float|double|bit|year|date|time|datetime|timestamp|enum|set|json|uuid"
    r"|inet[46]|(var)?(char|binary)|(tiny|medium|long)?(text|blob)|(multi)?(point|linestring|polygon)|geom\w+|vector"
)
JSON = 245
_DIGIT_BYTES = (0, 1, 1, 2, 2, 3, 3, 4, 4, 4)


@dataclass(frozen=True)
class BinlogField:
    """A column, as the log describes it."""

    code: int
    size: int
    """The bytes of a cell. A negative size means that a cell starts with its length, in that many bytes."""
    digits: int = 0
    scale: int = 0
    labels: tuple[bytes, ...] = ()


def by_table(characters: str) -> Decoding:
    return lambda cell: codecs.charmap_decode(cell, "strict", characters)[0]


def decimal_groups(digits: int, scale: int) -> list[tuple[int, int]]:
    """Return how many digits and how many bytes each group of a decimal number has."""
    whole = digits - scale
    counts = [whole % 9, *[9] * (whole // 9 + scale // 9), scale % 9]
    return [(count, _DIGIT_BYTES[count]) for count in counts if count]


def texts(cells: Cells, field: BinlogField, column: Column, decoding: Decoding) -> pl.Series:
    """Return the cells as a query would give them. Raise ValueError for a cell that has no such text."""
    base = base_of(column.type)
    if one := _one_by_one(base, field, column, decoding):
        known = {cell: one(cell) for cell in set(cells) if cell is not None}
        return pl.Series([None if cell is None else known[cell] for cell in cells], dtype=pl.String)
    if field.size > 0:
        zeros = bytes(field.size)
        matrix = np.frombuffer(b"".join([cell or zeros for cell in cells]), np.uint8).reshape(-1, field.size)
        made = pl.select(_FIXED.get(base, _integer)(matrix, field, column)).to_series().cast(pl.String)
        return made.set(pl.Series([cell is None for cell in cells]), None) if None in cells else made
    series = pl.Series(cells, dtype=pl.Binary)
    if is_binary(column):  # the log leaves the padding out
        return "\\x" + series.bin.encode("hex").str.pad_end(
            2 * sizes_of(column.type)[0] if base == "binary" else 0, "0"
        )
    made = series.cast(pl.String, strict=False)
    if made.null_count() != series.null_count():
        raise ValueError
    return made


def _one_by_one(base: str, field: BinlogField, column: Column, decoding: Decoding) -> Callable[[bytes], str] | None:
    if base in ("enum", "set"):
        return partial(_enum if base == "enum" else _set, [*map(decoding or bytes.decode, field.labels)])
    sizes = sizes_of(column.type)
    if base == "double" and len(sizes) == 2:
        return lambda cell: f"{Decimal(repr(struct.unpack('<d', cell)[0])):.{sizes[1]}f}"
    if base == "double" and "zerofill" not in column.type:
        return lambda cell: _float(struct.unpack("<d", cell)[0])
    if base in ("float", "double"):  # the reader adds zero to these, which makes 0 of -0
        return lambda cell: _float(struct.unpack("<f" if len(cell) == 4 else "<d", cell)[0] + 0.0)
    return _binary_json if field.code == JSON else _ADDRESSES.get(base, decoding)


def _enum(labels: list[str], cell: bytes) -> str:
    return labels[number - 1] if (number := int.from_bytes(cell, "little")) else ""


def _set(labels: list[str], cell: bytes) -> str:
    bits = int.from_bytes(cell, "little")
    return ",".join(label for place, label in enumerate(labels) if bits >> place & 1)


def _float(number: float) -> str:
    short = repr(number)
    if "e" not in short and abs(number) < 1e15:
        return short.removesuffix(".0")
    exact = Decimal(short).normalize()
    point = exact.adjusted() + 1
    is_plain = point >= -14 and (point <= 15 or len(exact.as_tuple().digits) > point)
    return f"{exact:f}" if is_plain else f"{exact:e}".replace("+", "")


def _inet6(cell: bytes) -> str:
    """Unlike the standard, MariaDB shortens a single zero too."""
    cell = cell.ljust(16, b"\0")
    text = ":" + "".join(f"{word:x}:" for word in struct.unpack("!8H", cell))
    gap = max(re.findall("(?<=:)(?:0:)+", text), key=len, default="")
    if mapped := re.match(":(?:0:){5}(?:(ffff:)|0:(?!0:))", text):
        return f"::{mapped[1] or ''}{IPv4Address(cell[12:])}"
    before, found, after = text.partition(f":{gap}") if gap else (text[:-1], "", "")
    return before[1:] + ("::" if found else "") + after[:-1]


_ADDRESSES: dict[str, Callable[[bytes], str]] = {
    "uuid": lambda cell: str(UUID(bytes=cell.ljust(16, b"\0"))),
    "inet4": lambda cell: str(IPv4Address(cell.ljust(4, b"\0"))),
    "inet6": _inet6,
}


def _binary_json(cell: bytes) -> str:
    """Read MySQL's binary JSON. MariaDB keeps JSON as text."""
    from pymysqlreplication.json_binary import parse_json

    def spelt(value: Any) -> str:
        if isinstance(value, dict):
            return "{" + ", ".join(f"{spelt(name)}: {spelt(part)}" for name, part in value.items()) + "}"
        if isinstance(value, list):
            return f"[{', '.join(map(spelt, value))}]"
        if isinstance(value, float):
            text = _float(value)
            return f"{text}.0" if text.lstrip("-").isdigit() else text
        if not isinstance(value, bytes | int | None):  # one of SQL's types, which the library reads inexactly
            raise ValueError
        return json.dumps(value.decode() if isinstance(value, bytes) else value, ensure_ascii=False)

    return spelt(parse_json(cell[0], cell[1:])) if cell else "null"


def _big_endian(matrix: Matrix) -> NDArray[np.int64]:
    wide = np.zeros((len(matrix), 8), np.uint8)
    wide[:, 8 - matrix.shape[1] :] = matrix
    return wide.view(">i8").ravel().astype(np.int64)


def _padded(numbers: NDArray[Any], digits: int = 2) -> pl.Expr:
    return pl.lit(pl.Series(numbers)).cast(pl.String).str.zfill(digits)


def _integer(matrix: Matrix, field: BinlogField, column: Column) -> pl.Expr:
    numbers = _big_endian(matrix[:, ::-1])
    spare = 64 - 8 * field.size
    return _padded(numbers.view(np.uint64) if "unsigned" in column.type else numbers << spare >> spare, 0)


def _decimal(matrix: Matrix, field: BinlogField, column: Column) -> pl.Expr:
    is_negative = matrix[:, 0] < 0x80
    matrix = np.where(is_negative[:, None], ~matrix, matrix)
    at = 0
    groups = []
    matrix[:, 0] &= 0x7F
    for digits, size in decimal_groups(field.digits, field.scale):
        groups.append(_padded(_big_endian(matrix[:, at : at + size]), digits))
        at += size
    text = pl.concat_str(groups)
    whole = text.str.head(field.digits - field.scale).str.strip_chars_start("0").str.zfill(1)
    return _sign(is_negative) + (whole + "." + text.str.tail(field.scale) if field.scale else whole)


def _sign(is_negative: NDArray[np.bool_]) -> pl.Expr:
    return pl.when(pl.lit(pl.Series(is_negative))).then(pl.lit("-")).otherwise(pl.lit(""))


def _day(year: NDArray[Any], month: NDArray[Any], day: NDArray[Any]) -> pl.Expr:
    return pl.concat_str(_padded(year, 4), _padded(month), _padded(day), separator="-")


def _clock(packed: NDArray[Any]) -> pl.Expr:
    return pl.concat_str(_padded(packed >> 12), _padded(packed >> 6 & 63), _padded(packed & 63), separator=":")


def _fraction(numbers: NDArray[Any], scale: int) -> pl.Expr:
    return "." + _padded(numbers // 10 ** (scale % 2), scale) if scale else pl.lit("")


def _date(matrix: Matrix, field: BinlogField, column: Column) -> pl.Expr:
    packed = _big_endian(matrix[:, ::-1])
    return _day(packed >> 9, packed >> 5 & 15, packed & 31)


def _datetime(matrix: Matrix, field: BinlogField, column: Column) -> pl.Expr:
    packed = _big_endian(matrix[:, :5]) & (2**39 - 1)
    day = _day((packed >> 22) // 13, (packed >> 22) % 13, packed >> 17 & 31)
    return day + " " + _clock(packed & (2**17 - 1)) + _fraction(_big_endian(matrix[:, 5:]), field.scale)


def _timestamp(matrix: Matrix, field: BinlogField, column: Column) -> pl.Expr:
    moment = pl.from_epoch(pl.lit(pl.Series(_big_endian(matrix[:, :4])))).dt.strftime("%Y-%m-%d %H:%M:%S")
    whole = pl.when(pl.lit(pl.Series(matrix.sum(axis=1) > 0))).then(moment).otherwise(pl.lit("0000-00-00 00:00:00"))
    return whole + _fraction(_big_endian(matrix[:, 4:]), field.scale)


def _time(matrix: Matrix, field: BinlogField, column: Column) -> pl.Expr:
    signed = _big_endian(matrix) - 2 ** (8 * field.size - 1)
    bits = 8 * (field.size - 3)
    return _sign(signed < 0) + _clock(abs(signed) >> bits) + _fraction(abs(signed) & (2**bits - 1), field.scale)


_FIXED: dict[str, Callable[[Matrix, BinlogField, Column], pl.Expr]] = {
    "decimal": _decimal,
    "date": _date,
    "datetime": _datetime,
    "timestamp": _timestamp,
    "time": _time,
    "bit": lambda matrix, *_: _padded(_big_endian(matrix).view(np.uint64), 0),
    "year": lambda matrix, *_: _padded(np.where(matrix[:, 0], _big_endian(matrix) + 1900, 0), 0),
}
