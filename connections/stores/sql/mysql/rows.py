"""Rows as the server's own text, both ways: PyMySQL would spend most of a run on converting cells."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from connections.catalogue import Column
from connections.stores.portable import Family, Portable
from connections.stores.reading import positional
from connections.stores.sql.cells import Rows, texts_of
from connections.stores.sql.errors import Cause, refusal
from connections.stores.sql.types import base_of
from masking.arrays import where
from masking.columns import ColumnKind

_ESCAPED = {"\\": "\\\\", "'": "\\'", "\0": "\\0", "\x1a": "\\Z"}
# A row stays on one line, and the command-line client would drop a carriage return before a line feed.
_WRITTEN = _ESCAPED | {"\n": "\\n", "\r": "\\r"}
_STATEMENT_BYTES = 2**20


def is_binary(column: Column) -> bool:
    return Portable.of(column).family == Family.BINARY


def is_large(column: Column) -> bool:
    """Tell whether the column, joined with others, could exceed the longest text that the server computes."""
    return is_binary(column) or base_of(column.type) in ("mediumtext", "longtext", "json")


def labels_of(column: Column) -> list[str]:
    """Return the labels of an enum or a set."""
    quoted = re.findall(r"'((?:[^']|'')*)'", column.type)
    return [label.replace("''", "'").replace("\\\\", "\\") for label in quoted]


def _is_plain(column: Column) -> bool:
    return column.kind in (ColumnKind.INTEGER, ColumnKind.DECIMAL, ColumnKind.DATE)


def joined(selected: Sequence[str], columns: Sequence[Column]) -> str:
    """Return an expression that joins a row into one text. QUOTE escapes the zero byte, so that parts the cells."""
    cells = (
        f"IFNULL({text}, 'NULL')" if _is_plain(column) else f"QUOTE(CONVERT({text} USING utf8mb4))"
        for text, column in zip(selected, columns, strict=True)
    )
    return f"CONCAT_WS(_utf8mb4 x'00', {', '.join(cells)})"


def _as_text(cells: Sequence[object], table: str) -> pl.Series:
    try:
        return pl.Series(cells, dtype=pl.Binary).cast(pl.String)
    except pl.exceptions.PolarsError:
        raise refusal(Cause.ENCODING, f"Reading {table}") from None


def frame_of(rows: Rows, are_binary: Sequence[bool], table: str) -> pl.DataFrame:
    """Make a frame of rows whose cells are still bytes."""
    columns = zip(zip(*rows, strict=True), are_binary, strict=True)
    return positional((texts_of(cells) if binary else _as_text(cells, table) for cells, binary in columns), len(rows))


def split(rows: Rows, columns: Sequence[Column], table: str) -> pl.DataFrame:
    lines = _as_text(rows, table)
    if lines.has_nulls():
        raise refusal(Cause.TOO_LARGE, f"Reading {table}")
    parts = lines.str.split_exact("\0", len(columns) - 1).struct.unnest()
    cells = parts.select(
        pl.when(cell != "NULL").then(cell if _is_plain(column) else cell.str.strip_prefix("'").str.strip_suffix("'"))
        for cell, column in zip(map(pl.col, parts.columns), columns, strict=True)
    )
    return positional(map(_unescape, cells.iter_columns()), len(rows))


def _unescape(cells: pl.Series) -> pl.Series:
    has_escape = cells.str.contains("\\", literal=True)
    return where(cells, has_escape, lambda some: some.str.replace_many(list(_ESCAPED.values()), list(_ESCAPED)))


def _literals(cells: pl.Series, column: Column) -> pl.Series:
    """Return the cells as literals, which stay values whatever they hold."""
    if is_binary(column):
        is_hex = cells.str.contains(r"^\\x(?:[0-9a-fA-F]{2})*$")
        return "x'" + where(cells, is_hex, lambda some: some.str.slice(2), lambda text: text.str.encode("hex")) + "'"
    if base_of(column.type) in ("bit", "year"):  # which would read a text as bytes, or as a short year
        return where(cells, cells.str.contains("^[0-9]+$"), lambda numbers: numbers, _quoted)
    return _quoted(cells)


def _quoted(cells: pl.Series) -> pl.Series:
    return (
        "'" + where(cells, cells.str.contains_any(list(_WRITTEN)), lambda some: some.str.replace_many(_WRITTEN)) + "'"
    )


def values_of(batch: pl.DataFrame, columns: Sequence[Column]) -> Iterator[bytes]:
    """Yield the text that follows VALUES, a row on each line, in pieces that are small enough for any server."""
    literals = positional(map(_literals, batch.iter_columns(), columns), batch.height)
    rows = literals.select(pl.concat_str(pl.all().fill_null("NULL"), separator=",")).to_series()
    pieces = np.cumsum(rows.str.len_bytes().to_numpy().astype(np.int64) + 4) // _STATEMENT_BYTES
    starts = [0, *(np.flatnonzero(np.diff(pieces)) + 1).tolist()]
    for start, end in zip(starts, [*starts[1:], len(rows)], strict=True):
        yield b"(" + rows[start:end].str.join("),\n(").cast(pl.Binary).item() + b")"
