"""Moves between Polars columns and NumPy arrays, and applies a function to some of a column's rows."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self, cast

import numpy as np
import polars as pl
from numpy.typing import NDArray

Array = NDArray[Any]
Transform = Callable[[pl.Series], pl.Series]
_FEW = 500
"""Python goes through so many values in less time than Polars takes to plan a query."""


@dataclass(frozen=True)
class Characters:
    """This holds the code points of a column without NULLs, end to end. Each takes one byte if all are ASCII."""

    points: Array
    lengths: Array

    @classmethod
    def of(cls, values: pl.Series) -> Self:
        lengths = values.str.len_chars().to_numpy().astype(np.int64)
        points = utf8_bytes(values)
        if len(points) > lengths.sum():
            points = np.frombuffer(points.tobytes().decode().encode("utf-32-le"), np.uint32)
        return cls(points, lengths)

    @cached_property
    def starts(self) -> Array:
        return starts_of(self.lengths)

    def count(self, chosen: Array) -> Array:
        """Return how many characters of each value are marked in `chosen`."""
        sums = np.add.reduceat(np.append(chosen, False), self.starts, dtype=np.int32)
        counts: Array = sums * np.sign(self.lengths)  # for an empty value, reduceat gives the next character's
        return counts

    def to_series(self) -> pl.Series:
        data = self.points.tobytes()
        sizes = self.lengths
        if self.points.itemsize > 1:
            data = data.decode("utf-32-le").encode()
            sizes = sizes + sum(self.count(self.points >= limit) for limit in (0x80, 0x800, 0x10000))
        return cut(pl.Series([data], dtype=pl.Binary), sizes)


def cut(whole: pl.Series, sizes: Array) -> pl.Series:
    """Cut one binary value into texts of these sizes in bytes."""
    return slices_of(whole, starts_of(sizes), sizes)


def slices_of(whole: pl.Series, starts: Array, sizes: Array) -> pl.Series:
    """Return the texts that stand at these places in one binary value."""
    if not len(starts):
        return pl.Series(dtype=pl.String)
    cuts = pl.DataFrame({"start": starts, "size": sizes})
    return cuts.select(pl.lit(whole).bin.slice(pl.col("start"), pl.col("size")).cast(pl.String)).to_series()


def scattered(values: pl.Series, changes: Iterable[tuple[Array, pl.Series]]) -> pl.Series:
    """Return the values with some replaced. Each change is a pair of positions and the new values for them."""
    pieces = [values.alias("")]
    sources = np.arange(len(values))
    for positions, others in changes:
        sources[positions] = np.arange(len(others)) + sum(map(len, pieces))
        pieces.append(others.alias(""))
    return pl.concat(pieces, rechunk=True).gather(sources)


def translated(points: Array, table: Array) -> Array:
    """Return each code point's entry in a table of bytes. For points of one byte, Python is twice as fast as NumPy."""
    if points.itemsize > 1:
        return table.take(points)
    return np.frombuffer(points.tobytes().translate(table[:256].tobytes().ljust(256)), np.uint8)


def utf8_bytes(values: pl.Series) -> Array:
    return np.frombuffer(values.str.join("").cast(pl.Binary).item(), np.uint8)


def starts_of(counts: Array) -> Array:
    """Return where each run begins, when runs of these lengths lie end to end."""
    starts: Array = np.cumsum(counts) - counts
    return starts


def ranks_within(counts: Array) -> Array:
    """Number the members of each run from 0. For the counts [2, 3] the result is [0, 1, 0, 1, 2]."""
    ranks: Array = np.arange(counts.sum()) - np.repeat(starts_of(counts), counts)
    return ranks


def remainders(numbers: Array, divisor: int) -> Array:
    """Return `numbers % divisor`, but faster: NumPy vectorises division by one number, and not `%`."""
    left: Array = numbers - numbers // divisor * divisor
    return left


def evaluate(values: pl.Series, expression: pl.Expr) -> pl.Series:
    """Evaluate an expression in which `pl.first()` stands for the values."""
    return values.to_frame().select(expression).to_series()


def distinct_rows(*columns: pl.Series) -> tuple[Array, Array]:
    """Return the position of each distinct row's first occurrence, and which of those each row equals."""
    if len(columns) == 1 and len(columns[0]) <= _FEW and columns[0].dtype in (pl.String, pl.Int64):
        seen: dict[object, int] = {}
        first_equal = np.array([seen.setdefault(value, row) for row, value in enumerate(columns[0].to_list())], int)
    else:
        frame = pl.DataFrame({f"column {number}": column for number, column in enumerate(columns)})
        first_equal = frame.with_row_index().select(pl.col("index").first().over(frame.columns)).to_series().to_numpy()
    firsts = np.flatnonzero(first_equal == np.arange(len(first_equal), dtype=np.uint32))
    numbers = np.empty(len(first_equal), np.int64)
    numbers[firsts] = np.arange(len(firsts))
    return firsts, numbers.take(first_equal)


def has_many_repeats(values: pl.Series) -> bool:
    return 3 * cast(int, values.approx_n_unique()) < 2 * len(values)


def once_for_each(values: pl.Series, transform: Transform) -> pl.Series:
    """Apply `transform` to the values. In a long column with many repeats, it sees each distinct value once."""
    if len(values) < 4096 or not has_many_repeats(values):
        return transform(values)
    firsts, numbers = distinct_rows(values)
    return transform(values.gather(firsts)).rechunk().gather(numbers)


def where(values: pl.Series, chosen: pl.Series, then: Transform, otherwise: Transform | None = None) -> pl.Series:
    """Send the chosen values through `then` and the others through `otherwise`, if there is one."""
    chosen = chosen.fill_null(False) if chosen.has_nulls() else chosen
    if not chosen.any():
        return otherwise(values) if otherwise and len(values) else values
    if chosen.all():
        return then(values)
    rest = values.filter(~chosen)
    joined = pl.concat([then(values.filter(chosen)).alias(""), (otherwise(rest) if otherwise else rest).alias("")])
    flags = chosen.to_numpy()
    taken = np.cumsum(flags)
    return joined.rechunk().gather(np.where(flags, taken - 1, taken[-1] + np.arange(len(flags)) - taken))
