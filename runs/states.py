"""`move` is the one function that changes a run's state."""

from typing import Any

from django.db.models import Q
from django.utils import timezone

from governance.audit.chain import audited, record
from governance.models import User
from runs.copies import register_copy
from runs.evidence.pack import seal_evidence
from runs.models import UNDER_WAY, Run, State
from runs.notifications import news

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
    """Return False if the run was not in the old state. `run` may be stale; only the database picks a winner."""
    if new not in _NEXT[old]:
        raise ValueError(f"A run cannot go from {old} to {new}.")
    now = timezone.now()
    is_retry = (old, new) == (State.RUNNING, State.APPROVED)
    times = {} if is_retry else dict.fromkeys(_TIMES.get(new, ["ended_at"]), now)
    if not Run.objects.filter(only_if or Q(), pk=run.pk, state=old).update(state=new, **times, **fields or {}):
        return False
    run.refresh_from_db()
    if old == State.RUNNING and not is_retry:
        details |= {"rows": sum(table["rows"] for table in run.tables), "checks": run.checks, "problems": run.problems}
    event = record(
        f"run.{'retrying' if is_retry else new.value}",
        actor=actor,
        subject=run,
        job=run.job.name,
        plan_digest=run.plan_id,
        **details,
    )
    if new == State.SUCCEEDED:
        register_copy(run)
    if new not in UNDER_WAY:
        seal_evidence(run, event)
    news.tell_of_state(run, old)
    return True


@audited()
def stop(run: Run, *, actor: User, comment: str) -> bool:
    """Return False if it is too late. A running run stays so until its worker has put the target back."""
    for waiting in (State.PENDING_APPROVAL, State.APPROVED):
        if move(run, waiting, State.CANCELLED, actor=actor, fields={"cancelled_by": actor}, comment=comment):
            return True
    asked = Run.objects.filter(pk=run.pk, state=State.RUNNING, receipt__isnull=True).update(cancelled_by=actor)
    run.refresh_from_db()
    if asked:
        record("run.cancel_requested", actor=actor, subject=run, comment=comment)
    return bool(asked)
