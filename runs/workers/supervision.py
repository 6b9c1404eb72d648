"""What every run has round its engine: a thread, a heartbeat, and a last look at its approval."""

import logging
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import ExitStack
from contextvars import copy_context
from dataclasses import asdict, dataclass
from datetime import timedelta
from itertools import count
from typing import Any

from django.db import DatabaseError, connection
from django.db.models import QuerySet
from django.utils import timezone

from connections.opening import (
    open_store,
)
from connections.services import identify
from connections.stores.capabilities import (
    Source,
    Target,
)
from governance import disk
from governance.errors import Refusal
from rules.applying.batch import Means
from rules.applying.known_values import KnownSource, with_emptied
from runs.engine.assignments import Assignments
from runs.engine.progress import Check, Progress, TableProgress
from runs.engine.stream.known_values import StreamValues, remembered
from runs.lifecycle.approvals import check_approved
from runs.models import Run, State
from runs.planning.resources import open_resources

logger = logging.getLogger(__name__)

HEARTBEAT_SECONDS = 0.5
SILENCE = timedelta(seconds=30)
"""After this long without a heartbeat, a worker counts as dead."""
shutting_down = threading.Event()


@dataclass(frozen=True)
class Opened:
    source: Source
    target: Target
    means: Means
    known: KnownSource
    assignments: Assignments
    until_checked: ExitStack
    """Holds the storages, which may be let go as soon as the copy has been checked."""


def open_for(run: Run, stack: ExitStack) -> Opened:
    """Refuses unless everything is still as it was approved."""
    plan, (source, target) = run.plan.content, run.ends
    check_approved(run)
    plan.source.refuse_if_changed(source)
    plan.target.refuse_if_changed(target)
    for end, identity in ((source, run.source_identity), (target, run.target_identity)):
        if identify(end).identity != identity:
            raise Refusal(
                f"The address of {end} now leads to another place than when the plan was made. Request a new run."
            )
    if not run.key or run.key.retired_at:
        raise Refusal(f"The masking key {run.key} was rotated after the plan was made. Request a new run.")
    key = run.key.open()
    if key.fingerprint != plan.key_id:
        raise Refusal("The masking key is not the one that the plan names.")
    until_checked = stack.enter_context(ExitStack())
    resources, assignments = open_resources(plan, key, until_checked)
    return Opened(
        stack.enter_context(open_store(source, Source)),
        stack.enter_context(open_store(target, Target)),
        Means(key, resources),
        _known_source(run),
        assignments,
        until_checked,
    )


def _known_source(run: Run) -> KnownSource:
    """A stream goes on with those that it has, so that it knows the values that have changed since."""
    plan = run.plan.content
    tables = with_emptied(plan.tables, run.notes.emptied)
    if not plan.follow:
        return KnownSource(tables)
    first = Run.objects.filter(stream=run.stream_id).earliest("pk") if run.stream_id else run
    fresh = StreamValues(tables, plan.key_id)
    if not run.is_following:
        fresh.commits = 0  # the first copy gathers them
    return remembered((first.pk, first.requested_at), fresh)


class Supervisor(ABC):
    def __init__(self, run: Run) -> None:
        self._run = run
        self._progress = Progress(
            [TableProgress(**table) for table in run.tables], checks=[Check(**check) for check in run.checks]
        )
        self._ended, self._needs_no_slot = threading.Event(), threading.Event()

    def start(self) -> None:
        """Returns once the run has ended, or only waits: then it goes on in its own thread."""
        threading.Thread(target=copy_context().run, args=[self._live], name=str(self._run)).start()
        self._needs_no_slot.wait()

    @abstractmethod
    def _work(self) -> Callable[[], None]:
        """Return what records the outcome, which is called once the heartbeat has stopped."""

    def _live(self) -> None:
        heart = threading.Thread(target=self._beat, name="heartbeat", daemon=True)
        heart.start()
        try:
            try:
                record_outcome = self._work()
            finally:
                self._ended.set()
                heart.join()
            self._once_there_is_room(record_outcome)
            self._run.refresh_from_db(fields=["state"])
            logger.info("%s of %s: %s.", self._run, self._run.name, self._run.state)
        except DatabaseError:
            logger.exception("The end of %s could not be recorded. The sweeper will settle it.", self._run)
        finally:
            connection.close()
            self._needs_no_slot.set()

    def _once_there_is_room(self, record: Callable[[], None]) -> None:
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

    def _this_try(self) -> QuerySet[Run]:
        """A worker that was given up must not take a later try for its own."""
        return Run.objects.filter(pk=self._run.pk, state=State.RUNNING, attempt=self._run.attempt)

    def _still_wanted(self) -> QuerySet[Run]:
        return self._this_try().filter(cancelled_by=None, is_called_off=False)

    def _reported(self) -> dict[str, Any]:
        progress = self._progress
        return {
            "stage": progress.stage,
            "tables": [*map(asdict, progress.tables)],
            "checks": [*map(asdict, progress.checks)],
        }

    def _show_life(self) -> None:
        self._this_try().update(heartbeat_at=timezone.now(), **self._reported())

    def _beat(self) -> None:
        while not self._ended.wait(HEARTBEAT_SECONDS):
            try:
                self._show_life()
                if shutting_down.is_set() or not self._still_wanted().exists():
                    self._progress.stop()
            except DatabaseError:
                connection.close()  # the next beat connects again
        connection.close()
