"""Helps to handle the values of many small tables in one call, since each call and each pattern has a fixed cost."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

import numpy as np
import polars as pl

from masking.arrays import Array

Item = TypeVar("Item")


def in_pools(items: Iterable[Item], size_of: Callable[[Item], float], most: float) -> Iterator[list[Item]]:
    """Yield the items in lists, each of which ends once its sizes add up to `most`."""
    pool = []
    size = 0.0
    for item in items:
        pool.append(item)
        size += size_of(item)
        if size >= most:
            yield pool
            pool = []
            size = 0
    if pool:
        yield pool


def pooled(columns: Sequence[pl.Series]) -> tuple[pl.Series, Array]:
    """Return the columns' values end to end, and for each value the position of its column."""
    values = pl.concat([pl.Series("value", dtype=pl.String), *columns], rechunk=True)
    return values, np.repeat(np.arange(len(columns)), [len(column) for column in columns])


def unpooled(results: pl.Series, columns: Sequence[pl.Series]) -> Iterator[pl.Series]:
    """Cut the results for the `pooled` values of these columns into one part for each column."""
    start = 0
    for column in columns:
        yield results.slice(start, len(column))
        start += len(column)


def without_nulls(values: pl.Series) -> pl.Series:
    """Return the values that are not NULL. `drop_nulls` runs a query even where there is nothing to drop."""
    return values.filter(values.is_not_null()) if values.has_nulls() else values


def bytes_of(texts: pl.Series) -> float:
    """Return about how much memory the texts take. Even an empty one takes some."""
    return texts.estimated_size() + 16 * len(texts)
