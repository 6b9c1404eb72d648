"""How long to wait after a passing fault."""

from datetime import timedelta

_SECONDS, _TRIES_BY_HAND = (5, 20, 60, 300, 1200), 3


def wait_before(retry: int, *, is_scheduled: bool) -> timedelta | None:
    """Retries count from 1; None when there are no more. Someone who asked by hand is waiting, so hears sooner."""
    waits = _SECONDS if is_scheduled else _SECONDS[:_TRIES_BY_HAND]
    return timedelta(seconds=waits[retry - 1]) if retry <= len(waits) else None
