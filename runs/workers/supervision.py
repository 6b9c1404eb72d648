"""Runs the engine on a thread, with a heartbeat that saves its progress and stops it when it is cancelled."""

import logging
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextvars import copy_context
from dataclasses import asdict
from datetime import timedelta
from itertools import count
from typing import Any

from django.conf import settings
from django.db import DatabaseError, connection
from django.db.models import QuerySet

from governance import disk
from governance.claims import heartbeat_thread, send_heartbeat
from runs.engine.progress import Check, Progress, TableProgress
from runs.models import Run, State

logger = logging.getLogger(__name__)

HEARTBEAT_SECONDS = 0.5
HEARTBEAT_TIMEOUT = timedelta(seconds=settings.MASKGOV_HEARTBEAT_TIMEOUT_SECONDS)
"""After this long without a heartbeat, a worker counts as dead."""
shutting_down = threading.Event()


class Supervisor(ABC):
    def __init__(self, run: Run) -> None:
        self._run = run
        self._progress = Progress(
            [TableProgress(**table) for table in run.tables], checks=[Check(**check) for check in run.checks]
        )
        self._needs_no_slot = threading.Event()

    def start(self) -> None:
        """Start the run's thread. Return when the run has ended, or when it only waits and so needs no worker slot."""
        threading.Thread(target=copy_context().run, args=[self._supervise], name=str(self._run)).start()
        self._needs_no_slot.wait()

    @abstractmethod
    def _work(self) -> Callable[[], None]:
        """Return what records the outcome, which is called once the heartbeat has stopped."""

    def _supervise(self) -> None:
        try:
            with heartbeat_thread(self._beat, HEARTBEAT_SECONDS):
                record_outcome = self._work()
            self._retry_while_disk_is_full(record_outcome)
            self._run.refresh_from_db(fields=["state"])
            logger.info("%s of %s: %s.", self._run, self._run.name, self._run.state)
        except DatabaseError:
            logger.exception("The end of %s could not be recorded. The sweeper will settle it.", self._run)
        finally:
            connection.close()
            self._needs_no_slot.set()

    def _retry_while_disk_is_full(self, record: Callable[[], None]) -> None:
        """Keep the outcome while maskgov's disk is full: the sweeper could only say that the worker died."""
        for tries in count():
            try:
                record()
                return
            except (DatabaseError, OSError) as error:
                if not disk.is_full_disk(error) or shutting_down.wait(HEARTBEAT_SECONDS):
                    raise
                if not tries:
                    logger.error("The end of %s cannot be recorded yet. %s", self._run, disk.FULL)

    def _unexpected(self, error: BaseException) -> str:
        logger.exception("%s failed unexpectedly.", self._run)
        stage = self._progress.stage or "Starting"
        return f"{stage} failed unexpectedly ({type(error).__name__}). The worker's log says where."

    def _this_attempt(self) -> QuerySet[Run]:
        """Match the run only during this attempt, so that a worker that was given up cannot touch a later one."""
        return Run.objects.filter(pk=self._run.pk, state=State.RUNNING, attempt=self._run.attempt)

    def _not_cancelled(self) -> QuerySet[Run]:
        return self._this_attempt().filter(cancelled_by=None, is_called_off=False)

    def _reported(self) -> dict[str, Any]:
        progress = self._progress
        return {
            "stage": progress.stage,
            "tables": [vars(table).copy() for table in progress.tables],  # asdict takes thirty times as long
            "checks": [*map(asdict, progress.checks)],
        }

    def _send_heartbeat(self) -> None:
        send_heartbeat(self._this_attempt(), **self._reported())

    def _beat(self) -> None:
        self._send_heartbeat()
        if shutting_down.is_set() or not self._not_cancelled().exists():
            self._progress.stop()
