"""Spreads work over the machine's cores, with few items in memory at a time."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_THREADS = min(os.cpu_count() or 1, 4)


def in_threads(
    work: Callable[[Item], Result],
    items: Iterable[Item],
    tick: Callable[[], None] = lambda: None,
    *,
    threads: int = _THREADS,
) -> Iterator[Result]:
    """Yield the results in the items' order.

    Only `work` leaves the calling thread, so `items` may read a source and `tick` may use the database.
    """
    with ThreadPoolExecutor(threads, thread_name_prefix="values") as executor:
        ahead = deque[Future[Result]]()
        for item in items:
            tick()
            ahead.append(executor.submit(work, item))
            if len(ahead) > threads:
                yield ahead.popleft().result()
        for future in ahead:
            tick()
            yield future.result()
