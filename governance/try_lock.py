"""Keeps slow background work from taking all of a worker's threads."""

import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

_locks: dict[str, threading.Lock] = defaultdict(threading.Lock)


@contextmanager
def one_at_a_time(kind: str) -> Iterator[bool]:
    """False if this worker is busy with such work. The database still lists it, so it will be sent again."""
    is_free = _locks[kind].acquire(blocking=False)
    try:
        yield is_free
    finally:
        if is_free:
            _locks[kind].release()
