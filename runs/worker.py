"""Claims an approved run, supervises the engine, and records how it ended."""

import logging
import threading
from contextlib import ExitStack
from contextvars import copy_context
from dataclasses import asdict
from typing import Any

from django.db import DatabaseError, connection
from django.db.models import F, Q, QuerySet
from django.utils import timezone

from connections.services import identify, open_store
from connections.stores.base import Receipt, Store, Writer
from governance.audit.chain import audited
from governance.errors import Refusal, refuse_if
from runs.approvals import check_approved
from runs.endings import ask_target, conclude, worker_lost
from runs.engine.batch import Means
from runs.engine.execution import staged
from runs.engine.progress import Progress, Stopped, TableProgress
from runs.history import key_conflicts
from runs.models import Readiness, Run, State
from runs.pipelines.progress import decide_to_publish, have_reached, may_start
from runs.resources import open_resources
from runs.states import move

logger = logging.getLogger(__name__)

HEARTBEAT_SECONDS = 0.5
_PIPELINE_POLL_SECONDS = 0.2
shutting_down = threading.Event()


def perform(run_id: int) -> bool:
    """Return False if the run is not ours to start, as after a redelivery or while its target is busy.

    It returns once the run has ended, or only waits for others: then it goes on in a thread of its own.
    """
    run = Run.objects.filter(pk=run_id, state=State.APPROVED).exclude(retry_at__gt=timezone.now()).first()
    if not run or not _claim(run):
        return False
    if run.job_id:
        supervisor = _Supervisor(run)
        threading.Thread(target=copy_context().run, args=[supervisor.run], name=str(run)).start()
        supervisor.needs_no_slot.wait()
    return True


@audited()
def _claim(run: Run) -> bool:
    return may_start(run) and move(run, State.APPROVED, State.RUNNING, fields={"attempt": F("attempt") + 1})


class _Supervisor:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._progress = Progress([TableProgress(table["name"]) for table in run.tables])
        self._ended, self.needs_no_slot = threading.Event(), threading.Event()
        self._target: Store | None = None
        self._receipt: Receipt | None = None

    def run(self) -> None:
        try:
            self._supervise()
            self._run.refresh_from_db(fields=["state"])
            logger.info("%s of %s: %s.", self._run, self._run.name, self._run.state)
        except DatabaseError:
            logger.exception("The end of %s could not be recorded. The sweeper will settle it.", self._run)
        finally:
            connection.close()
            self.needs_no_slot.set()

    def _supervise(self) -> None:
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
                only_if=Q(attempt=self._run.attempt),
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
        source, target = run.ends
        check_approved(run)
        refuse_if(key_conflicts(plan, run.notes, run.target_identity))
        plan.source.refuse_if_changed(source)
        plan.target.refuse_if_changed(target)
        for connection_, identity in ((source, run.source_identity), (target, run.target_identity)):
            if identify(connection_).identity != identity:
                raise Refusal(
                    f"The address of {connection_} now leads to another place than when the plan was made. "
                    "Request a new run."
                )
        if not run.key or run.key.retired_at:
            raise Refusal(f"The masking key {run.key} was rotated after the plan was made. Request a new run.")
        key = run.key.open()
        if key.fingerprint != plan.key_id:
            raise Refusal("The masking key is not the one that the plan names.")
        self._target = open_store(target)
        with ExitStack() as stack:
            resources, assignments = open_resources(plan, key, stack)

            with staged(plan, open_store(source), self._target, Means(key, resources), self._progress) as writer:
                assignments.save()
                stack.close()  # another of a pipeline's jobs may need the storage
                self._publish(writer)

    def _publish(self, writer: Writer) -> None:
        self._wait_for_pipeline(Readiness.CHECKED)
        self._progress.enter("Publishing")
        receipt = writer.receipt()
        self._progress.interruptions.clear()
        self._wait_for_pipeline(Readiness.PREPARED)
        # A cancellation, or a sweeper that gave this worker up, wins only if it comes before this.
        if not self._still_wanted().update(receipt=receipt, heartbeat_at=timezone.now(), **self._reported()):
            raise Stopped
        self._receipt = receipt
        writer.publish()

    def _wait_for_pipeline(self, readiness: Readiness) -> None:
        """Twice, so that no job locks its target's readers out while another is still copying."""
        if not (pipeline := self._run.parent):
            return
        checked = {"checked_at": timezone.now()} if readiness == Readiness.CHECKED else {}
        if checked:
            self._progress.enter("Waiting for the other jobs")
        self._this_try().update(readiness=readiness, **checked, **self._reported())
        self.needs_no_slot.set()
        while not (have_reached(pipeline.pk, readiness) and (checked or decide_to_publish(pipeline))):
            self._progress.wait(_PIPELINE_POLL_SECONDS)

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

    def _beat(self) -> None:
        while not self._ended.wait(HEARTBEAT_SECONDS):
            try:
                self._this_try().update(heartbeat_at=timezone.now(), **self._reported())
                if shutting_down.is_set() or not self._still_wanted().exists():
                    self._progress.stop()
            except DatabaseError:
                connection.close()  # the next beat connects again
        connection.close()
