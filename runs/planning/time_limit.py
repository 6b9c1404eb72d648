"""Limits how long a page's request may read a source."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from connections.stores.reading import Reader
from governance.errors import Refusal
from runs.engine.progress import Progress

_RETRY_SECONDS = 0.2


@contextmanager
def time_limit(reader: Reader, seconds: float, refusal: str) -> Iterator[Progress]:
    """Yield a progress that is stopped after so many seconds, when the reader's query is interrupted too."""
    progress = Progress([], interruptions=[reader.interrupt])
    is_done = threading.Event()
    is_late = threading.Event()

    def watch() -> None:
        wait = seconds
        while not is_done.wait(wait):
            is_late.set()
            progress.stop()
            wait = _RETRY_SECONDS

    watcher = threading.Thread(target=watch, name="time limit", daemon=True)
    watcher.start()
    try:
        yield progress
    except Exception:
        # Each driver has an error of its own for an interrupted query.
        if is_late.is_set():
            raise Refusal(refusal) from None
        raise
    finally:
        is_done.set()
        watcher.join()
