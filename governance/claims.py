"""Lets one worker claim a piece of work in the database, and shows the others that it is still alive.

Every claim is a conditional UPDATE, so the database picks the one winner.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from django.db import DatabaseError, connection, transaction
from django.db.models import F, Q, QuerySet
from django.utils import timezone


def silent_for(period: timedelta) -> Q:
    """Match the work whose last heartbeat is older than `period`, so that its worker counts as dead."""
    return Q(heartbeat_at__lt=timezone.now() - period)


def send_heartbeat(work: QuerySet[Any], **fields: Any) -> bool:
    """Store the time and `fields` on the work. Return False if no row matches, as when another worker has it.

    If `work` matches only unclaimed rows, this first heartbeat is the claim.
    """
    return bool(work.update(heartbeat_at=timezone.now(), **fields))


@contextmanager
def heartbeat_thread(beat: Callable[[], None], seconds: float) -> Iterator[None]:
    """Call `beat` at this interval on a thread of its own, which has ended when the block is left."""
    ended = threading.Event()

    def keep_beating() -> None:
        while not ended.wait(seconds):
            try:
                beat()
            except DatabaseError:
                connection.close()  # the next beat connects again
        connection.close()

    thread = threading.Thread(target=keep_beating, name="heartbeat", daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()


def take_lease(due: QuerySet[Any], period: timedelta) -> bool:
    """Claim short work that sends no heartbeat. Return False if another worker was first.

    If this worker dies, the work falls due again after `period`.
    """
    return bool(due.update(try_at=timezone.now() + period, tries=F("tries") + 1))


@contextmanager
def named_lock(name: str) -> Iterator[None]:
    """Open a transaction that no other with this name overlaps. Record no event in it: the audit lock comes first."""
    # On SQLite, the transaction itself shuts out every other writer.
    with transaction.atomic():
        if connection.vendor == "postgresql":
            with connection.cursor() as cursor:
                cursor.execute("SELECT pg_advisory_xact_lock(hashtextextended(%s, 0))", [name])
        yield
