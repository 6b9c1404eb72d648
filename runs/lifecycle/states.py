"""`move` is the one function that changes a run's state."""

from typing import Any

from django.db.models import Q
from django.utils import timezone

from governance.audit.chain import audited, record
from governance.models import User
from runs.evidence.pack import seal_evidence
from runs.lifecycle.copies import register_copy
from runs.lifecycle.pipeline_progress import outcome_of
from runs.models import UNDER_WAY, Run, State
from runs.notifications import notices

_NEXT = {
    State.PENDING_APPROVAL: {State.APPROVED, State.APPROVED_AHEAD, State.REJECTED, State.EXPIRED, State.CANCELLED},
    State.APPROVED: {State.RUNNING, State.CANCELLED},
    State.RUNNING: {State.APPROVED, State.SUCCEEDED, State.FAILED, State.CANCELLED},
}
_TIMES = {
    State.APPROVED: ["approved_at"],
    State.APPROVED_AHEAD: ["approved_at", "ended_at"],
    State.RUNNING: ["started_at", "heartbeat_at"],
}


@audited()
def move(
    run: Run,
    old: State,
    new: State,
    *,
    actor: User | None = None,
    only_if: Q | None = None,
    fields: dict[str, Any] | None = None,
    **details: Any,
) -> bool:
    """Change a run's state and record the event. Return False if the run was not in the old state.

    `run` may be stale: only the database picks a winner.
    """
    if new not in _NEXT[old]:
        raise ValueError(f"A run cannot go from {old} to {new}.")
    now = timezone.now()
    is_retry = (old, new) == (State.RUNNING, State.APPROVED)
    times = {} if is_retry else dict.fromkeys(_TIMES.get(new, ["ended_at"]), now)
    if new == State.CANCELLED and "comment" in details:
        fields = {"cancellation_comment": details["comment"], **(fields or {})}
    if not Run.objects.filter(only_if or Q(), pk=run.pk, state=old).update(state=new, **times, **fields or {}):
        return False
    run.refresh_from_db()
    if old == State.RUNNING and not is_retry:
        details |= {"rows": run.rows, "checks": run.checks, "problems": run.problems}
    event = record(
        f"run.{'retrying' if is_retry else new.value}",
        actor=actor,
        subject=run,
        plan_digest=run.plan_id,
        **details,
    )
    if run.pipeline_id and State.RUNNING not in (old, new):
        for step in run.parts:
            move(step, old, new, actor=actor, with_run=run.pk)
    if new == State.SUCCEEDED and run.job_id and not run.is_following:
        register_copy(run)
    if new not in UNDER_WAY:
        seal_evidence(run, event)
    if not run.parent:
        notices.tell_of_state(run, old)
    elif old == State.RUNNING and not is_retry:
        _after_step(run.parent, run)
    return True


def _after_step(pipeline: Run, step: Run) -> None:
    if step.state != State.SUCCEEDED and not pipeline.receipt:
        _call_off_steps(pipeline)
    _end_if_done(pipeline)


def _call_off_steps(pipeline: Run) -> None:
    pipeline.steps.filter(state__in=UNDER_WAY).update(is_called_off=True)
    for waiting in pipeline.steps.filter(state=State.APPROVED):
        move(waiting, State.APPROVED, State.CANCELLED, with_run=pipeline.pk)


def _end_if_done(pipeline: Run) -> None:
    if not pipeline.steps.filter(state__in=UNDER_WAY).exists():
        state, problems = outcome_of(pipeline)
        move(pipeline, State.RUNNING, state, actor=pipeline.cancelled_by, fields={"problems": problems, "stage": ""})


@audited()
def stop(run: Run, *, actor: User | None, comment: str) -> bool:
    """Cancel a run, or return False if it is too late.

    A running run keeps its state until its worker has put the target back.
    """
    run = run.whole
    is_stopped = _cancel_waiting(run, actor, comment) or _ask_worker_to_stop(run, actor, comment)
    if is_stopped and actor != run.requested_by:
        notices.tell_of_cancellation(run)
    return is_stopped


def _cancel_waiting(run: Run, actor: User | None, comment: str) -> bool:
    return any(
        move(run, waiting, State.CANCELLED, actor=actor, fields={"cancelled_by": actor}, comment=comment)
        for waiting in (State.PENDING_APPROVAL, State.APPROVED)
    )


def _ask_worker_to_stop(run: Run, actor: User | None, comment: str) -> bool:
    """Mark a running run as cancelled, in the name of whoever asked first. Return False if it is too late."""
    running = Run.objects.filter(pk=run.pk, state=State.RUNNING, receipt__isnull=True)
    asked = {"cancelled_by": actor} if actor else {"is_called_off": True}
    is_first = running.filter(cancelled_by=None).update(cancellation_comment=comment, **asked)
    run.refresh_from_db()
    if not is_first:
        return running.exists()
    record("run.cancel_requested", actor=actor, subject=run, comment=comment)
    if run.pipeline_id:
        _call_off_steps(run)
        _end_if_done(run)
    return True
