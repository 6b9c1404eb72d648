"""Helps to handle the samples of many tables in one call, since each call and each pattern has a fixed cost."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import numpy as np
import polars as pl

from masking.arrays import Array

Item = TypeVar("Item")
Result = TypeVar("Result")

_THREADS = min(os.cpu_count() or 1, 4)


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


def in_threads(work: Callable[[Item], Result], items: Iterable[Item], tick: Callable[[], None]) -> Iterator[Result]:
    """Yield the results in the items' order.

    Only `work` leaves the calling thread, so `items` may read a source and `tick` may use the database.
    """
    with ThreadPoolExecutor(_THREADS, thread_name_prefix="discovery") as threads:
        ahead = deque[Future[Result]]()
        for item in items:
            tick()
            ahead.append(threads.submit(work, item))
            if len(ahead) > _THREADS:
                yield ahead.popleft().result()
        for future in ahead:
            tick()
            yield future.result()
