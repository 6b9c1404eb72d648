"""Keeps a source, the masking and a target busy at once, with a bounded number of batches between them."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count
from typing import TypeVar

import polars as pl

Item = TypeVar("Item")
Result = TypeVar("Result")

THREADS = min(os.cpu_count() or 1, 4) + 1


def merge_small_last_batch(batches: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Yield the batches, with a small last one joined to the one before it.

    Rows are reordered within a batch, so a last batch of a few rows would show where they came from.
    """
    held: list[pl.DataFrame] = []
    for batch in batches:
        if len(held) == 2 or (held and 2 * batch.height > held[0].height + 1):
            yield from held
            held = []
        held.append(batch)
    yield from [pl.concat(held, rechunk=True)] if len(held) == 2 and held[0].width else held


@contextmanager
def in_parallel(
    work: Callable[[Item], Result], items: Iterator[Item], abandon: Callable[[], None], width: int
) -> Iterator[Iterator[Result]]:
    """Start at once, and give the results in the items' order.

    After an error, `abandon` must release a thread that is waiting for the next item.
    """
    turn = threading.Condition()
    taken = 0

    def step(number: int) -> list[Result]:
        nonlocal taken
        with turn:
            turn.wait_for(lambda: taken == number)
            try:
                item = next(items, None)
            finally:
                taken += 1
                turn.notify_all()
        return [] if item is None else [work(item)]

    def in_order() -> Iterator[Result]:
        for number in count(width):
            results = ahead.popleft().result()
            if not results:
                return
            ahead.append(threads.submit(step, number))
            yield results[0]

    with ThreadPoolExecutor(width, thread_name_prefix="batch") as threads:
        ahead: deque[Future[list[Result]]] = deque(threads.submit(step, number) for number in range(width))
        try:
            yield in_order()
        except BaseException:
            abandon()
            raise
