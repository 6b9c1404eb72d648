"""Keeps slow background work from taking all of a worker's threads."""

import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

_locks: dict[str, threading.Lock] = defaultdict(threading.Lock)


@contextmanager
def one_at_a_time(kind: str) -> Iterator[bool]:
    """Yield False if this worker is already busy with work of this kind.

    The database still lists the skipped work, so it will be sent again.
    """
    is_free = _locks[kind].acquire(blocking=False)
    try:
        yield is_free
    finally:
        if is_free:
            _locks[kind].release()
