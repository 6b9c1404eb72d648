"""Drivers' values as text, and that text in canonical form."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import polars as pl

from connections.catalogue import Column
from connections.stores.portable import Family, Portable
from connections.stores.reading import BATCH_BYTES, joined_batches
from connections.stores.sql.types import base_of
from masking.arrays import evaluate, scattered, where

Rows = Sequence[Sequence[Any]]
_MOST_FETCHED = 10_000


def in_batches(fetch: Callable[[int], Rows], frame_of: Callable[[Rows], pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Yield batches of about `BATCH_BYTES`. Only a few rows are fetched until their size is known."""

    def sized_frames() -> Iterator[tuple[pl.DataFrame, int]]:
        wanted = 4
        while rows := fetch(wanted):
            frame = frame_of(rows)
            size = int(frame.estimated_size()) + len(rows) * frame.width + 1
            quarter_batch = len(rows) * BATCH_BYTES // (4 * size) + 1
            wanted = min(4 * wanted, _MOST_FETCHED, quarter_batch)
            yield frame, size

    return joined_batches(sized_frames())


def texts_of(values: Sequence[Any], marks: dict[type, str] | None = None) -> pl.Series:
    """Return the values as texts. With `marks`, each text starts with the mark of its value's class."""
    classes = set(map(type, values)) - {type(None)}
    if len(classes) > 1:
        places = {one: pl.Series([type(value) is one for value in values]).arg_true().to_numpy() for one in classes}
        parts = ((at, texts_of([values[n] for n in at], marks)) for at in places.values())
        return scattered(pl.Series([None] * len(values), dtype=pl.String), parts)
    one = classes.pop() if classes else str
    if one is bytes:
        texts = "\\x" + pl.Series(values, dtype=pl.Binary).bin.encode("hex")
    elif one in (str, int, float):
        texts = pl.Series(values, dtype={str: pl.String, int: pl.Int128, float: pl.Float64}[one]).cast(pl.String)
    else:
        texts = pl.Series([None if value is None else str(value) for value in values], dtype=pl.String)
    return marks[one] + texts if marks else texts


def bytes_of(cells: pl.Series) -> pl.Series:
    return cells.str.slice(2).str.decode("hex")


def plain_numbers(cells: pl.Series) -> pl.Series:
    has_zeros = cells.str.contains(r"\.[0-9]*0$")
    trimmed = where(cells, has_zeros, lambda some: some.str.strip_chars_end("0").str.strip_suffix("."))
    odd = {"inf": "Infinity", "-inf": "-Infinity"}
    is_odd = trimmed.str.contains(r"^-?(?:\.|inf$|$)") & (cells != "")
    return where(trimmed, is_odd, lambda some: some.replace(odd).str.replace(r"^(-?)(\.|$)", "${1}0${2}"))


def canonical(cells: pl.Series, column: Column) -> pl.Series:
    """Return the cells in the form in which PostgreSQL's reader gives the same values."""
    shape = Portable.of(column)
    if shape.family == Family.FLOAT:
        return plain_numbers(cells.cast(pl.Float64).cast(pl.Float32 if column.limit else pl.Float64).cast(pl.String))
    if shape.family == Family.DECIMAL:
        return plain_numbers(cells)
    if shape.family in (Family.TIME, Family.TIMESTAMP):
        return plain_numbers(cells) if column.scale else cells
    if shape.family == Family.INSTANT:
        return shape.fit(cells)
    if shape.family == Family.BOOLEAN:
        return evaluate(cells, pl.first().str.to_lowercase().replace({"1": "t", "true": "t", "0": "f", "false": "f"}))
    if shape.family == Family.UUID:
        return cells.str.to_lowercase()
    return cells.str.strip_chars_end(" ") if base_of(column.type) in ("char", "nchar") else cells
