"""What people do with runs: request, approve, reject and cancel."""

from celery import current_app
from django.db import transaction

from governance import edits
from governance.audit.chain import audited, record
from governance.errors import Conflict, Forbidden, Refusal
from governance.models import User
from governance.roles import Permission, require
from runs.models import Decision, FrozenPlan, Job, Run, State
from runs.planning import Proposal, propose
from runs.states import move

LONGEST_COMMENT = 2000


def preview_plan(*, actor: User, job: Job) -> Proposal:
    require(actor, Permission.REQUEST_RUN)
    return propose(job)


def request_run(*, actor: User, job: Job) -> Run:
    require(actor, Permission.REQUEST_RUN)
    try:
        proposal = propose(job)
    except Refusal as refusal:
        record("run.refused", actor=actor, subject=job, problems=refusal.problems)
        raise
    plan, job = proposal.plan, proposal.job
    with audited():
        run = Run.objects.create(
            job=job,
            plan=FrozenPlan.objects.get_or_create(digest=plan.digest, defaults={"text": plan.text})[0],
            plan_notes=proposal.notes.model_dump(mode="json"),
            source=job.source,
            target=job.target,
            target_identity=proposal.target_identity,
            key=proposal.key,
            requested_by=actor,
            tables=[{"name": table.name, "rows": 0, "done": False} for table in plan.tables],
        )
        record(
            "run.requested",
            actor=actor,
            subject=run,
            job=job.name,
            plan_digest=plan.digest,
            authors=proposal.notes.authors,
        )
    return run


def conflict_of_interest(user: User, run: Run) -> str | None:
    """Why this officer may not approve this run."""
    if run.requested_by_id == user.pk:
        return "You requested this run, so another officer must approve it."
    if user.username in run.notes.authors or any(edit.user == user for edit in edits.unapproved(run.notes.inputs)):
        return "You edited this run's job, connections or rules, so another officer must approve it."
    return None


@audited()
def approve_run(*, actor: User, run: Run, plan_digest: str, comment: str) -> None:
    require(actor, Permission.DECIDE_RUN)
    if reason := conflict_of_interest(actor, run):
        raise Forbidden(reason)
    if plan_digest != run.plan_id:
        raise Conflict("This is not the plan that you reviewed. Open the run again.")
    _decide(actor, run, State.APPROVED, comment)
    edits.mark_approved(run.notes.inputs, up_to=run.notes.last_edit)
    # A broker outage must not fail the approval: the sweeper sends it again.
    transaction.on_commit(lambda: enqueue(run.pk), robust=True)


@audited()
def reject_run(*, actor: User, run: Run, comment: str) -> None:
    require(actor, Permission.DECIDE_RUN)
    if not comment.strip():
        raise Refusal("Say in a comment why you reject it, so that the engineer can put it right.")
    _decide(actor, run, State.REJECTED, comment)


def _decide(actor: User, run: Run, state: State, comment: str) -> None:
    comment = _checked(comment)
    if not move(run, State.PENDING_APPROVAL, state, actor=actor, comment=comment):
        raise Conflict("This run is no longer waiting for approval.")
    Decision.objects.create(
        run=run, officer=actor, approved=state == State.APPROVED, plan_id=run.plan_id, comment=comment
    )


@audited()
def cancel_run(*, actor: User, run: Run, comment: str) -> None:
    """A running run stays so until its worker has put the target back."""
    require(actor, Permission.CANCEL_RUN)
    comment = _checked(comment)
    for waiting in (State.PENDING_APPROVAL, State.APPROVED):
        if move(run, waiting, State.CANCELLED, actor=actor, fields={"cancelled_by": actor}, comment=comment):
            return
    asked = Run.objects.filter(pk=run.pk, state=State.RUNNING, receipt__isnull=True).update(cancelled_by=actor)
    run.refresh_from_db()
    if not asked:
        raise Conflict(
            "The copy is being published and cannot be stopped now."
            if run.is_under_way
            else "This run has already ended."
        )
    record("run.cancel_requested", actor=actor, subject=run, comment=comment)


def _checked(comment: str) -> str:
    if len(comment) > LONGEST_COMMENT or "\0" in comment:
        raise Refusal(f"A comment is plain text of at most {LONGEST_COMMENT:,} characters.")
    return comment.strip()


def enqueue(run_id: int) -> None:
    current_app.send_task("runs.tasks.execute_run", args=[run_id], expires=60, retry=False)
