"""In SQLite any column may hold any class of value, so each cell starts with a mark of its class."""

from typing import Any

import polars as pl

from connections.catalogue import Column
from connections.stores.portable import Family, Portable
from connections.stores.sql.cells import bytes_of, plain_numbers
from masking.arrays import evaluate, where
from masking.columns import NUMBERS, ColumnKind

TEXT, INTEGER, REAL, BLOB = " irb"
MARKS: dict[type, str] = {str: TEXT, int: INTEGER, float: REAL, bytes: BLOB}


def decode(cells: pl.Series, column: Column) -> pl.Series:
    values = where(cells.str.slice(1), cells.str.starts_with(REAL), plain_numbers)
    return values.replace({"1": "t", "0": "f"}) if column.kind == ColumnKind.BOOLEAN else values


def encode(values: pl.Series, column: Column, originals: pl.Series | None) -> pl.Series:
    """Give each value the storage class of the cell that it replaces, or else its column's, if it can have that."""
    is_number = column.kind in NUMBERS or column.kind == ColumnKind.BOOLEAN
    usual = pl.lit(BLOB if Portable.of(column).family == Family.BINARY else INTEGER if is_number else TEXT)
    wanted = usual if originals is None else pl.lit(originals.str.head(1)).fill_null(usual)
    value = pl.first().replace({"t": "1", "f": "0"}) if column.kind == ColumnKind.BOOLEAN else pl.first()
    is_whole = value.cast(pl.Int64, strict=False).is_not_null()
    mark = (
        pl.when((wanted == INTEGER) & is_whole)
        .then(pl.lit(INTEGER))
        .when(wanted.is_in([INTEGER, REAL]) & value.cast(pl.Float64, strict=False).is_not_nan())
        .then(pl.lit(REAL))
        .when((wanted == BLOB) & value.str.contains(r"^\\x(?:[0-9a-fA-F]{2})*$"))
        .then(pl.lit(BLOB))
        .otherwise(pl.lit(TEXT))
    )
    return values.to_frame().select(mark + value).to_series()


def literals(cells: pl.Series) -> pl.Series:
    """Return the cells as SQL, each in its own storage class."""
    mark = pl.first().str.head(1)
    text = pl.first().str.slice(1)
    infinite = text.str.replace(r"(?i)inf(?:inity)?", "9e999")
    literal = (
        pl.when(mark == INTEGER)
        .then(text)
        .when(mark == REAL)
        .then(pl.when(infinite.str.contains("[.eE]")).then(infinite).otherwise(text + ".0"))
        .when(mark == BLOB)
        .then("x'" + text.str.slice(2) + "'")
        .otherwise("'" + text.str.replace_all("'", "''", literal=True) + "'")
    )
    # The sqlite3 program ends a line at a zero byte, and drops a carriage return before a line feed.
    is_fragile = cells.str.contains_any(["\0", "\r"])
    return where(cells, is_fragile, _text_in_hex, lambda others: evaluate(others, literal)).fill_null("NULL")


def _text_in_hex(cells: pl.Series) -> pl.Series:
    return "CAST(x'" + cells.str.slice(1).str.encode("hex") + "' AS TEXT)"


def parameters(cells: pl.Series) -> list[Any]:
    marks = cells.str.head(1)
    texts = cells.str.slice(1)
    found = marks.drop_nulls().unique()
    if len(found) <= 1:
        return _values(texts, found[0] if len(found) else TEXT)
    by_mark = {mark: iter(_values(texts.filter(marks == mark), mark)) for mark in found}
    return [mark and next(by_mark[mark]) for mark in marks]


def _values(texts: pl.Series, mark: str) -> list[Any]:
    if mark == BLOB:
        return bytes_of(texts).to_list()
    return texts.cast({INTEGER: pl.Int64, REAL: pl.Float64}.get(mark, pl.String)).to_list()
