"""COPY's text format, to and from frames."""

import io
from collections.abc import Iterable, Sequence

import polars as pl
from psycopg import sql

from connections.catalogue import Column
from connections.stores.reading import positional
from masking.arrays import utf8_bytes, where
from masking.columns import ColumnKind

_NULL = "\\N"
_FEW_BYTES = 2**14
"""Python splits or joins so little text in less time than Polars needs to start on it."""
_LONG_VALUE_BYTES = 48
_PLAIN = (ColumnKind.INTEGER, ColumnKind.DATE, ColumnKind.UUID)
_SPECIAL = r"[\\\x08-\r]"
_ESCAPED = {"\\": "\\\\", "\n": "\\n", "\r": "\\r", "\t": "\\t", "\b": "\\b", "\f": "\\f", "\v": "\\v"}


def copy_statement(into: sql.Composable, columns: Sequence[str]) -> sql.Composed:
    listed = sql.SQL(" ({})").format(sql.SQL(", ").join(map(sql.Identifier, columns))) if columns else sql.SQL("")
    return sql.SQL("COPY {}{} FROM stdin").format(into, listed)


def parse(pieces: Sequence[bytes], width: int) -> pl.DataFrame:
    if not width:
        return positional([], sum(piece.count(b"\n") for piece in pieces))
    if sum(map(len, pieces)) <= _FEW_BYTES:
        cells = b"".join(pieces).decode().replace("\n", "\t").split("\t")[:-1]
        values = list(map({_NULL: None}.get, cells, cells))
        return pl.DataFrame([pl.Series(f"c{n}", values[n::width], pl.String) for n in range(width)])
    # Under a header, Polars cannot take the first cell for a byte-order mark or a compressed file's.
    names = [f"c{number}" for number in range(width)]
    return pl.read_csv(
        b"".join(["\t".join(names).encode(), b"\n", *pieces]),
        separator="\t",
        quote_char=None,
        null_values=_NULL,
        empty_string_is_null=False,
        schema=dict.fromkeys(names, pl.String),
    )


def render(frame: pl.DataFrame) -> bytes:
    if not frame.width:
        return b"\n" * frame.height
    if frame.estimated_size() + frame.height * frame.width <= _FEW_BYTES:
        columns = (map({None: _NULL}.get, cells, cells) for cells in map(pl.Series.to_list, frame.get_columns()))
        return "\n".join([*map("\t".join, zip(*columns, strict=True)), ""]).encode()
    lines = io.BytesIO()
    frame.write_csv(lines, include_header=False, separator="\t", quote_style="never", null_value=_NULL, batch_size=8192)
    return lines.getvalue()


def decode(cells: pl.Series, column: Column, *, is_padded: bool) -> pl.Series:
    if column.is_array:
        return unescape(cells)
    if column.kind == ColumnKind.DECIMAL:
        has_point = cells.str.contains(".", literal=True)
        return where(cells, has_point, lambda some: some.str.strip_chars_end("0").str.strip_suffix("."))
    if column.kind in _PLAIN:
        return cells
    return unescape(cells.str.strip_chars_end(" ") if is_padded else cells)


def _may_hold(values: pl.Series, characters: Iterable[str]) -> bool:
    """Short values are searched three times as fast once they are joined. Long ones are left to the caller's search."""
    size = values.estimated_size()
    is_few = size + len(values) <= _FEW_BYTES
    if not is_few and size > _LONG_VALUE_BYTES * len(values):
        return True
    joined = "".join(filter(None, values.to_list())).encode() if is_few else utf8_bytes(values).tobytes()
    return any(character.encode() in joined for character in characters)


def unescape(cells: pl.Series) -> pl.Series:
    if not _may_hold(cells, "\\"):
        return cells
    has_escape = cells.str.contains("\\", literal=True)
    return where(cells, has_escape, lambda some: some.str.replace_many(list(_ESCAPED.values()), list(_ESCAPED)))


def encode(values: pl.Series, column: Column) -> pl.Series:
    """Encode for a column of the source's own type. Numbers and dates need no escapes: other texts fail anyway."""
    return values if column.kind in _PLAIN and not column.is_array else escape(values)


def escape(values: pl.Series) -> pl.Series:
    if not _may_hold(values, _ESCAPED):
        return values
    return where(values, values.str.contains(_SPECIAL), lambda some: some.str.replace_many(_ESCAPED))
