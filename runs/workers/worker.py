"""Claims an approved run, has the engine make its copy, and publishes it."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

from django.db import DatabaseError
from django.db.models import F, Q
from django.utils import timezone

from connections.catalogue import selection
from connections.services import refresh_inventory, replica_sources
from connections.stores.capabilities import (
    Target,
)
from connections.stores.writing import Receipt, Writer
from governance import disk
from governance.audit.chain import audited
from governance.claims import send_heartbeat
from governance.errors import Problems, Refusal, refuse_if
from runs.delphix.client.clearing import clear_up
from runs.delphix.client.running import DelphixAttempt
from runs.drift import Drifted
from runs.engine.copy.execution import staged
from runs.engine.progress import Stopped
from runs.engine.stream.known_values import StreamValues
from runs.lifecycle.opening import open_for
from runs.lifecycle.pipeline_progress import decide_to_publish, have_reached, may_start
from runs.lifecycle.states import move
from runs.lifecycle.streams.starting import first_snapshot, take_over
from runs.models import Handover, Readiness, Run, State
from runs.planning.history import target_conflicts
from runs.workers.outcome import ask_target, conclude, worker_lost
from runs.workers.spreading import SharedChunkQueue
from runs.workers.supervision import HEARTBEAT_TIMEOUT, Supervisor, shutting_down

_PIPELINE_POLL_SECONDS = 0.2


def perform(run_id: int) -> bool:
    """Return False if the run is not ours to start, as after a redelivery or while its target is busy."""
    run = Run.objects.filter(pk=run_id, state=State.APPROVED).exclude(retry_at__gt=timezone.now()).first()
    if run and run.notes.continues:
        return take_over(run)
    if not run or not _claim(run):
        return False
    if run.job_id:
        _CopyWorker(run).start()
    return True


@audited()
def _claim(run: Run) -> bool:
    return may_start(run) and move(run, State.APPROVED, State.RUNNING, fields={"attempt": F("attempt") + 1})


class _CopyWorker(Supervisor):
    _target: Target | None = None
    _receipt: Receipt | None = None

    def _work(self) -> Callable[[], None]:
        problems = self._attempt()
        if Handover.objects.filter(run=self._run).exists() and self._is_last_attempt(problems):
            self._progress.stage = "Clearing up"
            if check := clear_up(self._run):
                self._progress.record(check)
        return partial(self._conclude, problems)

    def _is_last_attempt(self, problems: Problems) -> bool:
        """Tell whether no retry will follow.

        When in doubt, Delphix's files stay for the next attempt, and the sweeper clears them up after the run.
        """
        is_owed = Run.objects.filter(steps=self._run, receipt__isnull=False).exists()
        may_go_on = problems and (problems.is_transient or is_owed)
        return self._this_attempt().exists() and not (may_go_on and self._not_cancelled().exists())

    def _conclude(self, problems: Problems) -> None:
        published: bool | None = not problems
        if problems and self._target and self._receipt:
            # The commit may have gone through although its answer was lost.
            published = ask_target(self._target, self._receipt)
        if published is not None:
            fence = Q(attempt=self._run.attempt)
            conclude(self._run, published=published, problems=problems, fields=self._reported(), only_if=fence)

    def _attempt(self) -> Problems:
        try:
            self._copy()
        except (Stopped, Refusal) as error:
            if shutting_down.is_set():
                return worker_lost(self._run, "was stopped")
            if isinstance(error, Drifted):
                refresh_inventory(self._run.ends[0])
            return Problems.of(error) if isinstance(error, Refusal) else Problems(["The run was stopped."])
        except DatabaseError as error:
            cause = disk.FULL if disk.is_full_disk(error) else "maskgov's own database could not be reached."
            return Problems([cause], is_transient=True)
        except BaseException as error:  # Polars' panics are not Exceptions
            return Problems([self._unexpected(error)])
        return Problems()

    def _copy(self) -> None:
        run = self._run
        plan = self._run.plan.content
        progress = self._progress
        refuse_if(target_conflicts(plan, run.notes, run.target_identity))
        with ExitStack() as stack:
            opened = open_for(run, stack)
            self._target = opened.target
            source = opened.source

            def once_checked() -> None:
                opened.assignments.save()
                opened.until_checked.close()  # another of a pipeline's jobs may need the storage
                self._wait_for_pipeline(Readiness.CHECKED)

            if plan.delphix:
                staging = DelphixAttempt(run, plan.delphix, opened, progress).staged(once_checked)
            else:
                selected = selection(plan.selection)
                chunk_queue = SharedChunkQueue(run, opened.until_checked)
                reading = first_snapshot(run, source, progress) if plan.follow else source.read(selected)
                staging = staged(
                    plan,
                    reading,
                    opened.target,
                    opened.masking_context,
                    opened.known,
                    progress,
                    chunk_queue,
                    once_checked,
                    replica_sources(),
                )
            with staging as writer:
                self._publish(writer)
            if isinstance(opened.known, StreamValues):
                opened.known.hold(HEARTBEAT_TIMEOUT)  # until this worker has taken the stream up

    def _publish(self, writer: Writer) -> None:
        self._progress.enter("Publishing")
        receipt = writer.receipt()
        self._progress.interruptions.clear()
        self._wait_for_pipeline(Readiness.PREPARED)
        # A cancellation, or a sweeper that gave this worker up, wins only if it comes before this.
        if not send_heartbeat(self._not_cancelled(), receipt=receipt, **self._reported()):
            raise Stopped
        self._receipt = receipt
        writer.publish()
        if added := writer.published():
            self._this_attempt().update(receipt=receipt | added)

    def _wait_for_pipeline(self, readiness: Readiness) -> None:
        """Wait until the pipeline's other jobs have come as far.

        Each job waits twice, so that none locks out its target's readers while another is still copying.
        """
        pipeline = self._run.parent
        if not pipeline:
            return
        checked = {"checked_at": timezone.now()} if readiness == Readiness.CHECKED else {}
        if checked:
            self._progress.enter("Waiting for the other jobs")
        self._this_attempt().update(readiness=readiness, **checked, **self._reported())
        self._needs_no_slot.set()
        while not (have_reached(pipeline.pk, readiness) and (checked or decide_to_publish(pipeline))):
            self._progress.wait(_PIPELINE_POLL_SECONDS)
