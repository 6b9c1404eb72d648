"""Runs Celery beat, which only sends tasks' names, and so loads neither Django's apps nor the tasks."""

import time
from contextlib import suppress
from typing import Any

from celery import Celery, beat, signals
from django.apps import apps
from django.conf import settings
from django.db import DatabaseError, InterfaceError, connection

from governance import logs, queues

apps.populate([])
app = Celery("maskgov", fixups=[])
app.config_from_object("django.conf:settings", namespace="CELERY")


@signals.setup_logging.connect
def log_like_the_others(**_: object) -> None:
    logs.configure(settings.LOGGING)


class Scheduler(beat.Scheduler):
    _next_pulse = 0.0

    def tick(self, *args: Any, **options: Any) -> Any:
        if time.monotonic() > self._next_pulse:
            self._next_pulse = time.monotonic() + queues.PULSE_SECONDS
            with suppress(DatabaseError, InterfaceError):
                queues.beat(queues.SCHEDULER)
            connection.close()
        return super().tick(*args, **options)
