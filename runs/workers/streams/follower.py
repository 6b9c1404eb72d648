"""Claims a stream that no worker has, and keeps it going through faults and pauses."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, cast

from django.db import DatabaseError, connection
from django.db.models import F, Q, QuerySet
from django.utils import timezone

from connections.stores.capabilities import (
    ChangeTarget,
    use_as,
)
from connections.stores.cdc.changes import Bookmark
from connections.stores.errors import NeedsResync
from governance.claims import send_heartbeat, silent_for
from governance.errors import Refusal
from runs.drift import Drifted
from runs.engine.checks.leak_scan import ScanResults
from runs.engine.progress import Stopped
from runs.engine.stream.following import ChangeFollower, StreamState
from runs.engine.stream.known_values import StreamValues
from runs.lifecycle.opening import open_for
from runs.lifecycle.streams import services
from runs.lifecycle.streams.starting import feed_for
from runs.models import Pause, Run, Stream
from runs.workers.supervision import HEARTBEAT_TIMEOUT, Supervisor, shutting_down

_WAITS = (0.5, 1, 2, 4, 8)
_LONGEST_WAIT = 15
_REPORT_SECONDS = 0.5


def unclaimed_streams() -> QuerySet[Run]:
    return Run.objects.following().filter(Q(heartbeat_at=None) | silent_for(HEARTBEAT_TIMEOUT))


def claim_stream(run_id: int) -> bool:
    if shutting_down.is_set() or not send_heartbeat(unclaimed_streams().filter(pk=run_id), attempt=F("attempt") + 1):
        return False
    _StreamWorker(Run.objects.get(pk=run_id)).start()
    return True


class _Paused(Exception):
    pass


class _StreamWorker(Supervisor):
    _known: StreamValues | None = None
    """The worker holds on to the known values through pauses and faults."""
    _ticks = 0
    _is_failing = False

    def _work(self) -> Callable[[], None]:
        self._needs_no_slot.set()
        self._waits = iter(_WAITS)
        self._reported_at = 0.0
        try:
            while True:
                try:
                    wait = self._try_following()
                except DatabaseError:
                    connection.close()
                    wait = _WAITS[1]
                self._progress.wait(wait)
        except Stopped:
            return self._release

    def _send_heartbeat(self) -> None:
        super()._send_heartbeat()
        ticks = self._progress.ticks
        if ticks != self._ticks and not self._is_failing:
            self._stream().update(moved_at=timezone.now())
        self._ticks = ticks

    def _release(self) -> None:
        if self._known:
            self._known.hold(HEARTBEAT_TIMEOUT)  # for the run that goes on with the stream
        self._this_attempt().update(**self._reported())
        if not self._not_cancelled().update(heartbeat_at=None, stage="Waiting for a worker") and self._this_attempt():
            services.end(self._run)

    def _stream(self) -> QuerySet[Stream]:
        return Stream.objects.filter(runs__in=self._this_attempt())

    def _try_following(self) -> float:
        """Return how long to wait before the next try."""
        stream = Stream.objects.filter(runs__in=self._not_cancelled()).defer("shapes", "samples").first()
        if not stream:
            raise Stopped
        if stream.pause:
            self._progress.stage = "Paused"
            return _REPORT_SECONDS
        try:
            self._follow(stream)
        except (Stopped, DatabaseError):
            raise
        except _Paused:
            pass
        except Refusal as refusal:
            self._progress.raise_if_stopped()
            if refusal.is_transient:
                self._is_failing = True
                self._progress.stage = f"Trying again: {refusal}"
                return next(self._waits, _LONGEST_WAIT)
            self._pause(refusal)
        except BaseException as error:  # Polars' panics are not Exceptions
            self._pause(Refusal(self._unexpected(error)))
        return 0

    def _pause(self, refusal: Refusal) -> None:
        why = Pause.PLAN if isinstance(refusal, Drifted | NeedsResync) else Pause.FAULT
        self._progress.stage = "Paused"
        # The checks are saved first, so that no evidence shows a pause without the check that failed.
        is_ours = self._this_attempt().update(**self._reported())
        if is_ours and services.pause_stream(self._run, why, refusal.problems) and isinstance(refusal, Drifted):
            services.request_next_plan(self._run)

    def _follow(self, stream: Stream) -> None:
        self._run = Run.objects.get(pk=self._run.pk, attempt=self._run.attempt)
        progress = self._progress
        plan = self._run.plan.content
        filled = stream.filled.content if stream.filled else plan
        scanned = ScanResults.model_validate(stream.scanned) if stream.scanned else None
        self._state = StreamState(Bookmark(**stream.bookmark), stream.shapes, filled, set(stream.stale), scanned)
        self._saved_shapes = self._state.shapes
        with ExitStack() as stack:
            stack.callback(self._save)
            opened = open_for(self._run, stack)
            feed = feed_for(self._run, opened.source)
            sink = stack.enter_context(use_as(opened.target, ChangeTarget).sink(plan.loading, stream.name))
            progress.interruptions[:] = [feed.interrupt, sink.interrupt]
            self._known = cast(StreamValues, opened.known)
            ChangeFollower(
                plan,
                opened.masking_context,
                self._known,
                opened.source,
                feed,
                sink,
                self._state,
                progress,
                self._report,
            ).run()

    def _report(self) -> None:
        self._is_failing = False
        if time.monotonic() > self._reported_at + _REPORT_SECONDS:
            self._waits = iter(_WAITS)
            self._reported_at = time.monotonic()
            self._save()
            if self._stream().exclude(pause="").exists():
                raise _Paused

    def _save(self) -> None:
        state = self._state
        fields: dict[str, Any] = {"bookmark": state.bookmark.model_dump(), "stale": sorted(state.stale)}
        if state.measured_at:
            fields |= {"lag": state.lag, "measured_at": state.measured_at}
        if state.scanned:
            fields["scanned"] = state.scanned.model_dump(mode="json")
        if state.shapes is not self._saved_shapes:
            fields |= {"shapes": state.shapes, "filled": self._run.plan_id}
        self._stream().update(**fields)
        self._saved_shapes = state.shapes
