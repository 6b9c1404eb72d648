"""Records officers' decisions, and the standing approvals that come of them."""

from datetime import datetime, timedelta
from typing import Any

from django.db import transaction
from django.utils import timezone

from connections.services import aliases_of
from governance.audit.chain import audited, record, timestamp
from governance.errors import Conflict, Forbidden, Refusal
from governance.models import User
from governance.roles import Permission, require
from rules.models import MaskingKey
from runs.lifecycle.comments import checked_comment
from runs.lifecycle.dispatch import enqueue
from runs.lifecycle.precedents import note_precedents, successors_of, waiting_beside
from runs.lifecycle.states import move, stop
from runs.models import Decision, Run, StandingApproval, State
from runs.plan import Plan
from runs.planning.authorship import conflict_of_interest, mark_edits_approved

LONGEST_STANDING = timedelta(days=366)


def officers_needed(plan: Plan, source_identity: str) -> int:
    """Return how many officers must approve. Lowering the number takes as many as the last approved plan did."""
    last = Run.objects.filter(source_identity=source_identity).exclude(approved_at=None).order_by("approved_at").last()
    return max(plan.officers, last.plan.content.officers if last else 1)


@audited()
def approve_run(*, actor: User, run: Run, plan_digest: str, comment: str, until: datetime | None = None) -> None:
    """Record an officer's approval.

    With `until`, later runs of the same plan are approved too. Where two officers are needed, both must give it.
    """
    require(actor, Permission.DECIDE_RUN)
    run.refresh_from_db()
    if reason := conflict_of_interest(actor, run):
        raise Forbidden(reason)
    if plan_digest != run.plan_id:
        raise Conflict("This is not the plan that you reviewed. Open the run again.")
    if until and not timezone.now() < until <= timezone.now() + LONGEST_STANDING:
        raise Refusal("A standing approval must end in the future, and within a year.")
    if run.notes.ahead_like and not until:
        raise Refusal("This request is for later runs, and copies nothing now. Approve it until a day.")
    if run.decisions.filter(officer=actor).exists() and run.state == State.PENDING_APPROVAL:
        raise Conflict("You have approved this run already. It needs a second officer.")
    if run.state == State.PENDING_APPROVAL and (reason := why_outdated(run)):
        raise Conflict(reason)
    comment = checked_comment(comment)
    _decide(actor, run, approved=True, comment=comment, until=until)
    # The source may have come to need a second officer since the request.
    aliases = [alias for part in run.parts for alias in aliases_of(part.ends[0], part.source_identity)]
    needed = max(run.officers_needed, *(alias.officers for alias in aliases))
    Run.objects.filter(pk=run.pk).update(officers_needed=needed)
    ends = [decision.until for decision in run.decisions.all()]
    granted_until = min(filter(None, ends)) if len(ends) >= needed and all(ends) else None
    details = {"comment": comment}
    if until:
        details["until" if until == granted_until else "offered_until"] = timestamp(until)
    if len(ends) < needed:
        run.refresh_from_db()
        record("run.endorsed", actor=actor, subject=run, plan_digest=run.plan_id, **details)
        return
    _release(run, actor=actor, **details)
    mark_edits_approved(run)
    if granted_until:
        standing = StandingApproval.objects.create(run=run, until=granted_until)
        record(
            "standingapproval.granted",
            actor=actor,
            subject=standing,
            plan_digest=run.plan_id,
            until=timestamp(granted_until),
        )
    review_waiting(run)


def why_outdated(run: Run) -> str | None:
    """Say why nobody may approve this request any more."""
    if newer := next(successors_of(run), None):
        return f"{newer} has superseded this request: it was approved with a newer plan."
    if key := MaskingKey.objects.filter(runs__in=run.parts).exclude(retired_at=None).first():
        return f"The masking key {key} was rotated after the plan was made. Request a new run."
    return None


def review_waiting(decided: Run) -> None:
    """After a decision, end the requests that it supersedes, and have the others show it."""
    for waiting in waiting_beside(decided):
        if reason := why_outdated(waiting):
            stop(waiting, actor=None, comment=reason)
        else:
            note_precedents(waiting)


@audited()
def reject_run(*, actor: User, run: Run, comment: str) -> None:
    require(actor, Permission.DECIDE_RUN)
    run.refresh_from_db()
    comment = checked_comment(comment, needed_to="tell the engineer what to put right")
    _decide(actor, run, approved=False, comment=comment)
    move(run, State.PENDING_APPROVAL, State.REJECTED, actor=actor, comment=comment)
    review_waiting(run)


def _decide(actor: User, run: Run, **decision: object) -> None:
    if run.parent:
        raise Conflict(f"This job is part of a pipeline. Decide on run {run.parent_id}.")
    if run.state != State.PENDING_APPROVAL or run.expires_at <= timezone.now():
        raise Conflict("This run is no longer waiting for approval, so your decision was not recorded.")
    Decision.objects.create(run=run, officer=actor, plan_id=run.plan_id, **decision)


def _release(run: Run, *, actor: User | None, **details: Any) -> None:
    if run.notes.ahead_like:
        move(run, State.PENDING_APPROVAL, State.APPROVED_AHEAD, actor=actor, **details)
        return
    move(run, State.PENDING_APPROVAL, State.APPROVED, actor=actor, **details)
    # A broker outage must not fail the approval: the sweeper sends it again.
    transaction.on_commit(lambda: enqueue(run.pk), robust=True)


def standing_approval_for(run: Run) -> StandingApproval | None:
    same = {f"run__{field}": getattr(run, field) for field in ("plan_id", "source_identity", "target_identity")}
    for standing in StandingApproval.objects.in_force().filter(**same).order_by("-until"):
        has_officers = len(standing.officers) >= run.officers_needed
        is_own = run.requested_by.username in standing.officers
        if has_officers and not is_own and _recipients_of(standing.run) == _recipients_of(run):
            return standing
    return None


def _recipients_of(run: Run) -> set[User]:
    """Return accounts, since a plan has only names, and a new account could take the name of one that was removed."""
    return {user for part in run.parts for user in part.recipients.all()}


def apply_standing_approval(run: Run) -> None:
    if standing := standing_approval_for(run):
        fields = {"standing_approval": standing}
        _release(run, actor=None, fields=fields, standing_approval=standing.pk, officers=standing.officers)


def check_approved(run: Run) -> None:
    """Refuse a run whose approval is not on record or no longer holds. The worker does not trust the state alone."""
    whole = run.whole
    is_planned = not run.parent or run.plan_id in (step.digest for step in whole.plan.pipeline.steps)
    approvals = run.deciding_run.decisions.filter(approved=True, plan=whole.plan_id).count()
    if not is_planned or approvals < max(whole.officers_needed, run.plan.content.officers):
        raise Refusal("No approval of this plan is on record.")
    is_being_finished = run.parent and whole.receipt
    if whole.standing_approval and not whole.standing_approval.is_in_force and not is_being_finished:
        raise Refusal("The standing approval ended before the run could start. Request a new run.")
    if not run.is_following and not is_being_finished:
        # It was approved first, but a retry or a busy worker has let the newer one overtake it.
        for newer in successors_of(run):
            if newer.has_published:
                raise Refusal(f"{newer} has superseded this run: it has published a copy under a newer plan.")
