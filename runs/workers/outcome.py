"""Records how an attempt at a run ended."""

from dataclasses import asdict
from typing import Any

from django.conf import settings
from django.db.models import Q
from django.utils import timezone

from connections.stores.capabilities import (
    Target,
)
from connections.stores.writing import Receipt
from governance.audit.chain import audited, timestamp
from governance.errors import Problems, Refusal
from runs.engine.progress import TableProgress
from runs.lifecycle.retries import wait_before
from runs.lifecycle.states import move
from runs.lifecycle.streams.starting import begin_following
from runs.models import Chunk, Readiness, Run, State


def ask_target(target: Target, receipt: Receipt | None) -> bool | None:
    """Return whether the copy was published, or None while that cannot be known."""
    try:
        return target.settle(receipt)
    except Refusal:
        return None if receipt else False


def worker_lost(run: Run, how: str) -> Problems:
    """Return the problem of a run whose worker died or was stopped.

    It is transient for a scheduled run or a stream, which nobody is there to request again, and with a broker, where
    other workers stand ready.
    """
    problem = f"The worker {how}. The target is as it was; request the run again."
    return Problems([problem], is_transient=bool(run.is_scheduled or run.stream_id or settings.CELERY_BROKER_URL))


@audited()
def conclude(
    run: Run, *, published: bool, problems: Problems, fields: dict[str, Any] | None = None, only_if: Q | None = None
) -> None:
    """End the attempt: the run succeeds, starts to follow, waits for a retry, is cancelled or fails."""
    run.refresh_from_db(fields=["cancelled_by", "is_called_off", "readiness", "problems"])
    Chunk.objects.filter(run__in=Run.objects.filter(only_if or Q(), pk=run.pk)).delete()
    has_begun = not fields or fields["stage"]  # of a worker that died, nobody can tell
    if has_begun and (problems or not published):  # the target may have been out of reach for clearing up
        Run.objects.filter(only_if or Q(), pk=run.pk, state=State.RUNNING).update(clear_at=timezone.now())
    if published and run.stream_id:
        if Run.objects.filter(only_if or Q(), pk=run.pk, state=State.RUNNING).update(is_following=True, **fields or {}):
            begin_following(run)
        return
    is_stopped = run.cancelled_by or run.is_called_off
    # Its pipeline has decided to publish, so others may have: only doing it again makes the whole.
    is_owed = run.readiness == Readiness.PREPARED and Run.objects.filter(steps=run, receipt__isnull=False).exists()
    wait = wait_before(len(run.retries) + 1, is_scheduled=run.is_scheduled)
    if wait and not published and not is_stopped and (is_owed or problems.is_transient):
        now = timezone.now()
        again = {
            "retry_at": now + wait,
            "retries": [*run.retries, {"at": timestamp(now), "problems": problems}],
            "tables": [asdict(TableProgress(table["name"])) for table in run.tables],
            "checks": [],
            "stage": "",
            "receipt": None,
            "readiness": Readiness.WORKING,
            "checked_at": None,
        }
        move(run, State.RUNNING, State.APPROVED, fields=again, only_if=only_if, problems=problems)
        return
    causes = run.problems or problems  # of whatever called it off
    if published:
        state = State.SUCCEEDED
    elif is_stopped and not run.problems:
        state = State.CANCELLED
    else:
        state = State.FAILED
    fields = {**(fields or {}), "problems": causes if state == State.FAILED else []}
    move(run, State.RUNNING, state, actor=run.cancelled_by, fields=fields, only_if=only_if)
