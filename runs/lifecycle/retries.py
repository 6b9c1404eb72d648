"""Says how long a run waits for its retry after a transient fault."""

from datetime import timedelta

_SECONDS = (5, 20, 60, 300, 1200)
_TRIES_BY_HAND = 3


def wait_before(retry: int, *, is_scheduled: bool) -> timedelta | None:
    """Return the wait before a retry, counted from 1, or None if there are no more.

    A run that was requested by hand gets fewer retries, because someone is waiting for it.
    """
    waits = _SECONDS if is_scheduled else _SECONDS[:_TRIES_BY_HAND]
    return timedelta(seconds=waits[retry - 1]) if retry <= len(waits) else None
