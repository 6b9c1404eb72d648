"""Starts each of the engine's jobs once, and waits for them. Each start is recorded before the call is made."""

import time
from collections.abc import Callable, Iterator
from datetime import timedelta
from typing import Any

from django.utils import timezone

from governance.errors import Refusal, TransientRefusal, listing, refuse_if
from runs.delphix.client.engine_api import SUCCEEDED, Declined, Engine, is_under_way
from runs.engine.progress import Check, Progress
from runs.handover.settings import Settings
from runs.models import Handover

_CHECK = "The engine's jobs"
_LONGEST_PAUSE = 15
_LONGEST_OUTAGE = 300


def pauses() -> Iterator[float]:
    pause = 0.1
    while True:
        yield pause
        pause = min(1.5 * pause, _LONGEST_PAUSE)


class ExecutionTracker:
    """This starts, polls and cancels the executions of one run.

    For each job, `Handover.executions` stores the last execution `before` the run's, and then the `id` and `status` of
    the run's own.
    """

    def __init__(self, engine: Engine, settings: Settings, handover: Handover, save: Callable[[], None]) -> None:
        self._engine = engine
        self._settings = settings
        self._handover = handover
        self._save = save
        self._known: dict[str, dict[str, Any]] = handover.executions

    def run(self, progress: Progress) -> None:
        self._handover.started_at = self._handover.started_at or timezone.now()
        deadline = self._handover.started_at + timedelta(minutes=self._settings.timeout_minutes)
        for job in self._settings.Joblist:
            progress.enter(f"Starting job {job} on the engine")
            self._start(job, progress)
        answered = time.monotonic()
        for pause in pauses():
            try:
                for entry in self._under_way():
                    self._note(entry, status=self._engine.execution(entry["id"]).status)
                answered = time.monotonic()
            except Refusal as refusal:
                if not refusal.is_transient or time.monotonic() > answered + _LONGEST_OUTAGE:
                    raise
            problems = [
                f"Job {job} ended as {entry['status']} on the engine (execution {entry['id']}). See its log."
                for job, entry in self._known.items()
                if entry["status"] != SUCCEEDED and not is_under_way(entry["status"])
            ]
            left = len(self._under_way())
            if left and timezone.now() > deadline:
                problems.append(
                    f"The engine had not finished after {self._settings.timeout_minutes:g} minutes. "
                    "Look at it, or raise timeout_minutes."
                )
            if problems or not left:
                ran = listing((f"job {job} as execution {e['id']}" for job, e in self._known.items()), len(self._known))
                progress.record(Check(_CHECK, not problems, " ".join(problems) or f"{self._engine} ran {ran}."))
                refuse_if(problems)
                return
            progress.enter(f"Waiting for the engine: {len(self._known) - left} of {len(self._known)} jobs are done")
            progress.wait(pause)

    def _start(self, job: int, progress: Progress) -> None:
        if str(job) not in self._known:
            earlier = self._engine.executions_of(job)
            if any(execution.status == "RUNNING" for execution in earlier):
                raise TransientRefusal(f"Job {job} is running on the engine already. Run again when it has ended.")
            self._known[str(job)] = {"before": max((execution.id for execution in earlier), default=-1)}
            self._save()
            try:
                started = self._engine.start(job)
                self._note(self._known[str(job)], id=started.id, status=started.status)
            except Declined:
                del self._known[str(job)]
                self._save()
                raise
            except Refusal:
                pass  # only the answer may have been lost
        deadline = time.monotonic() + self._settings.answer_seconds
        for pause in pauses():
            if self._find(str(job)):
                return
            if time.monotonic() > deadline:
                raise Refusal(
                    f"The engine did not confirm the start of job {job}, and lists no single new execution of it. "
                    "A job is never started twice: look at the engine, and request a new run."
                )
            progress.wait(pause)

    def _find(self, job: str) -> bool:
        entry = self._known[job]
        if "id" not in entry:
            new = [found for found in self._engine.executions_of(int(job)) if found.id > entry["before"]]
            if len(new) == 1:
                self._note(entry, id=new[0].id, status=new[0].status)
        return "id" in entry

    def _note(self, entry: dict[str, Any], **news: Any) -> None:
        if entry | news != entry:
            entry |= news
            self._save()

    def _under_way(self) -> list[dict[str, Any]]:
        return [entry for entry in self._known.values() if is_under_way(entry.get("status", ""))]

    def cancel(self, seconds: float) -> None:
        """Cancel the executions that are under way, and refuse unless all have ended within `seconds`."""
        for job in self._known:
            self._find(job)
        for entry in self._under_way():
            self._engine.cancel(entry["id"])
        deadline = time.monotonic() + seconds
        for pause in pauses():
            for entry in self._under_way():
                self._note(entry, status=self._status_of(entry["id"]))
            left = [str(entry["id"]) for entry in self._under_way()]
            if not left:
                return
            if time.monotonic() > deadline:
                raise Refusal(f"{self._engine} was asked to cancel execution {listing(left)}, which has not ended.")
            time.sleep(pause)

    def _status_of(self, number: int) -> str:
        try:
            return self._engine.execution(number).status
        except Declined as declined:
            if declined.code != 404:
                raise
            return "GONE"
