"""The one function that changes a run's state."""

from typing import Any

from django.db.models import Q
from django.utils import timezone

from governance.audit.chain import audited, record
from governance.models import User
from runs.models import UNDER_WAY, Run, State

_NEXT = {
    State.PENDING_APPROVAL: {State.APPROVED, State.REJECTED, State.EXPIRED, State.CANCELLED},
    State.APPROVED: {State.RUNNING, State.CANCELLED},
    State.RUNNING: {State.SUCCEEDED, State.FAILED, State.CANCELLED},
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
    times = (
        {"started_at": now, "heartbeat_at": now}
        if new == State.RUNNING
        else {}
        if new in UNDER_WAY
        else {"ended_at": now}
    )
    if not Run.objects.filter(only_if or Q(), pk=run.pk, state=old).update(state=new, **times, **fields or {}):
        return False
    run.refresh_from_db()
    if old == State.RUNNING:
        details |= {"rows": sum(table["rows"] for table in run.tables), "checks": run.checks, "problems": run.problems}
    record(f"run.{new.value}", actor=actor, subject=run, job=run.job.name, plan_digest=run.plan_id, **details)
    return True
