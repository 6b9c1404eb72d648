"""Declares the Celery tasks that verify the chain and clear sessions, and sends each worker's pulse."""

import threading
import time
from contextlib import suppress

from celery import shared_task, signals
from django.conf import settings
from django.contrib.sessions.backends.db import SessionStore
from django.db import DatabaseError, InterfaceError, connection

from governance import queues
from governance.audit import health


@shared_task
def verify_chain() -> None:
    health.verify_and_remember()


@shared_task
def clear_sessions() -> None:
    SessionStore.clear_expired()


@signals.worker_ready.connect
def show_pulse(**_: object) -> None:
    threading.Thread(target=_keep_beating, name="pulse", daemon=True).start()


def _keep_beating() -> None:
    while True:
        with suppress(DatabaseError, InterfaceError):
            for queue in settings.MASKGOV_QUEUES:
                queues.beat(queues.worker_of(queue))
        connection.close()
        time.sleep(queues.PULSE_SECONDS)
