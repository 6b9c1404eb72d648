"""Claims an approved run, supervises the engine, and records how it ended."""

import logging
import threading
from contextlib import ExitStack
from dataclasses import asdict
from typing import Any

from django.db import DatabaseError, IntegrityError, connection
from django.db.models import Q, QuerySet
from django.utils import timezone

from connections.services import identify, open_store
from connections.stores.base import Receipt, Store
from governance.audit.chain import audited, timestamp
from governance.errors import Passing, Refusal, refuse_if
from runs.approvals import check_approved
from runs.engine.batch import Means
from runs.engine.execution import execute
from runs.engine.progress import Progress, Stopped, TableProgress
from runs.history import key_conflicts
from runs.models import Run, State
from runs.resources import open_resources
from runs.retries import wait_before
from runs.states import move

logger = logging.getLogger(__name__)

HEARTBEAT_SECONDS = 0.5
shutting_down = threading.Event()


def perform(run_id: int) -> None:
    """Does nothing if the run is not ours to start, as after a redelivery or while its target is busy."""
    run = Run.objects.filter(pk=run_id, state=State.APPROVED).exclude(retry_at__gt=timezone.now()).first()
    if run and _claim(run):
        _Supervisor(run).supervise()
        run.refresh_from_db(fields=["state"])
        logger.info("%s of %s: %s.", run, run.job, run.state)


def _claim(run: Run) -> bool:
    try:
        return move(run, State.APPROVED, State.RUNNING)
    except IntegrityError:
        return False


class _Supervisor:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._progress = Progress([TableProgress(table["name"]) for table in run.tables])
        self._ended = threading.Event()
        self._target: Store | None = None
        self._receipt: Receipt | None = None

    def supervise(self) -> None:
        heart = threading.Thread(target=self._beat, name="heartbeat", daemon=True)
        heart.start()
        try:
            problems = self._attempt()
        finally:
            self._ended.set()
            heart.join()
        published: bool | None = not problems
        if problems and self._target and self._receipt:
            # The commit may have gone through although its answer was lost.
            published = ask_target(self._target, self._receipt)
        if published is not None:
            conclude(
                self._run,
                published=published,
                problems=problems,
                fields=self._reported(),
                only_if=Q(started_at=self._run.started_at),
            )

    def _attempt(self) -> list[str]:
        try:
            self._execute()
        except (Stopped, Refusal) as error:
            if shutting_down.is_set():
                return [worker_lost(self._run, "was stopped")]
            return error.problems if isinstance(error, Refusal) else ["The run was stopped."]
        except BaseException as error:  # Polars' panics are not Exceptions
            logger.exception("%s failed unexpectedly.", self._run)
            return [
                f"{self._progress.stage or 'Starting'} failed unexpectedly ({type(error).__name__}). "
                "The worker's log says where."
            ]
        return []

    def _execute(self) -> None:
        run, plan = self._run, self._run.plan.content
        check_approved(run)
        refuse_if(key_conflicts(plan, run.notes, run.target_identity))
        plan.source.refuse_if_changed(run.source)
        plan.target.refuse_if_changed(run.target)
        for connection_, identity in ((run.source, run.source_identity), (run.target, run.target_identity)):
            if identify(connection_).identity != identity:
                raise Refusal(
                    f"The address of {connection_} now leads to another place than when the plan was made. "
                    "Request a new run."
                )
        if run.key.retired_at:
            raise Refusal(f"The masking key {run.key} was rotated after the plan was made. Request a new run.")
        key = run.key.open()
        if key.fingerprint != plan.key_id:
            raise Refusal("The masking key is not the one that the plan names.")
        self._target = open_store(run.target)
        with ExitStack() as stack:
            resources, assignments = open_resources(plan, key, stack)

            def before_publishing(receipt: Receipt) -> None:
                assignments.save()
                self._before_publishing(receipt)

            execute(
                plan, open_store(run.source), self._target, Means(key, resources), self._progress, before_publishing
            )

    def _this_try(self) -> QuerySet[Run]:
        """A worker that was given up must not take a later try for its own."""
        return Run.objects.filter(pk=self._run.pk, state=State.RUNNING, started_at=self._run.started_at)

    def _still_wanted(self) -> QuerySet[Run]:
        return self._this_try().filter(cancelled_by=None)

    def _before_publishing(self, receipt: Receipt) -> None:
        """A cancellation, or a sweeper that gave this worker up, wins only if it comes before this."""
        if not self._still_wanted().update(receipt=receipt, heartbeat_at=timezone.now(), **self._reported()):
            raise Stopped
        self._receipt = receipt

    def _reported(self) -> dict[str, Any]:
        progress = self._progress
        return {
            "stage": progress.stage,
            "tables": [*map(asdict, progress.tables)],
            "checks": [*map(asdict, progress.checks)],
        }

    def _beat(self) -> None:
        while not self._ended.wait(HEARTBEAT_SECONDS):
            try:
                self._this_try().update(heartbeat_at=timezone.now(), **self._reported())
                if shutting_down.is_set() or not self._still_wanted().exists():
                    self._progress.stop()
            except DatabaseError:
                connection.close()  # the next beat connects again
        connection.close()


def ask_target(target: Store, receipt: Receipt | None) -> bool | None:
    """Whether the copy was published; None while that cannot be known."""
    try:
        return target.settle(receipt)
    except Refusal:
        return None if receipt else False


def worker_lost(run: Run, how: str) -> str:
    """Nobody is there to request a scheduled run again."""
    problem = f"The worker {how}. The target is as it was; request the run again."
    return Passing(problem) if run.is_scheduled else problem


@audited()
def conclude(
    run: Run, *, published: bool, problems: list[str], fields: dict[str, Any] | None = None, only_if: Q | None = None
) -> None:
    run.refresh_from_db(fields=["cancelled_by"])
    wait = wait_before(len(run.retries) + 1, is_scheduled=run.is_scheduled)
    if wait and not published and not run.cancelled_by and Refusal(*problems).is_passing:
        now = timezone.now()
        again = {
            "retry_at": now + wait,
            "retries": [*run.retries, {"at": timestamp(now), "problems": problems}],
            "tables": [asdict(TableProgress(table["name"])) for table in run.tables],
            "checks": [],
            "stage": "",
            "receipt": None,
        }
        move(run, State.RUNNING, State.APPROVED, fields=again, only_if=only_if, problems=problems)
        return
    state = State.SUCCEEDED if published else State.CANCELLED if run.cancelled_by else State.FAILED
    fields = {**(fields or {}), "problems": problems if state == State.FAILED else []}
    move(run, State.RUNNING, state, actor=run.cancelled_by, fields=fields, only_if=only_if)
