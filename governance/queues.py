"""Sends work to Celery queues, and tells whether a queue has a worker. It imports no model: see `beat`."""

import re
from datetime import datetime, timedelta

from celery import current_app
from django.conf import settings
from django.db import connection
from django.utils import timezone

DEFAULT = "default"
"""Users know the queue whose stored name is empty by this name."""
NAME_RULE = "A queue's name has up to 100 letters from a to z, digits, dots, hyphens and underscores."
NO_WORKER = "No worker of the queue"
SWEEP = "sweep"
SCHEDULER = "scheduler"
PULSE_SECONDS = 5
PULSE_TIMEOUT = timedelta(seconds=30)


def queue_named(typed: str) -> str:
    name = typed.strip().lower()
    if not re.fullmatch(r"[a-z0-9_.-]{0,100}", name):
        raise ValueError(NAME_RULE)
    return "" if name == DEFAULT else name


def in_broker(queue: str) -> str:
    return f"maskgov.{queue}" if queue else "celery"


def is_in_reach(queue: str) -> bool:
    """Tell whether this process serves the queue. Every process can reach what is on no queue."""
    return not queue or queue in settings.MASKGOV_QUEUES


def worker_of(queue: str) -> str:
    return f"worker:{queue or DEFAULT}"


def beat(name: str) -> None:
    """Record that a part of maskgov is running.

    This is plain SQL, since loading the models would cost the scheduler and the supervisor 200 MB each.
    """
    with connection.cursor() as cursor:
        cursor.execute(
            "INSERT INTO governance_pulse (name, at) VALUES (%s, %s) ON CONFLICT (name) DO UPDATE SET at = excluded.at",
            [name, connection.ops.adapt_datetimefield_value(timezone.now())],
        )


def has_pulse(name: str, since: datetime | None = None) -> bool:
    moment = connection.ops.adapt_datetimefield_value(since or timezone.now() - PULSE_TIMEOUT)
    with connection.cursor() as cursor:
        cursor.execute("SELECT 1 FROM governance_pulse WHERE name = %s AND at >= %s", [name, moment])
        return cursor.fetchone() is not None


def is_unserved(queue: str) -> bool:
    return bool(queue) and not has_pulse(worker_of(queue))


def no_worker(queue: str) -> str:
    return f"{NO_WORKER} {queue} is running."


def send(task: str, number: int, queue: str, expires: float = 60) -> bool:
    """Send a task to a queue. Return False if the queue has no worker: the caller sends it again later."""
    if is_unserved(queue):
        return False
    current_app.send_task(task, args=[number], queue=in_broker(queue), expires=expires, retry=False)
    return True
