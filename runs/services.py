"""Requesting and cancelling runs."""

from pydantic import BaseModel, Field

from governance.audit.chain import audited, record
from governance.errors import Conflict, Refusal
from governance.models import User
from governance.roles import Permission, require
from runs.approvals import apply_standing_approval, officers_needed
from runs.comments import checked_comment
from runs.models import FrozenPlan, Job, Run
from runs.planning import Proposal, propose
from runs.states import stop


class RunSpec(BaseModel, frozen=True, extra="forbid"):
    ticket: str = Field(default="", max_length=200, pattern=r"^[^\x00]*$", description="Shown to the approver.")
    idempotency_key: str = Field(
        default="",
        max_length=200,
        pattern=r"^[^\x00]*$",
        description="Asking again with the same key gives the same run.",
    )


def preview_plan(*, actor: User, job: Job) -> Proposal:
    require(actor, Permission.REQUEST_RUN)
    return propose(job)


def request_run(*, actor: User, job: Job, spec: RunSpec | None = None) -> Run:
    require(actor, Permission.REQUEST_RUN)
    spec = spec or RunSpec()
    if earlier := _earlier_run(actor, job, spec):
        return earlier
    try:
        proposal = propose(job)
    except Refusal as refusal:
        record("run.refused", actor=actor, subject=job, problems=refusal.problems)
        raise
    with audited():
        # Asked again under the lock: a twin may have arrived while this plan was being made.
        return _earlier_run(actor, job, spec) or _open_request(actor, proposal, spec)


def _earlier_run(actor: User, job: Job, spec: RunSpec) -> Run | None:
    run = (
        Run.objects.filter(requested_by=actor, idempotency_key=spec.idempotency_key).first()
        if spec.idempotency_key
        else None
    )
    if run and (run.job_id, run.ticket) != (job.pk, spec.ticket):
        raise Conflict(f"That idempotency key belongs to another request: {run}. Use a new key.")
    return run


def _open_request(actor: User, proposal: Proposal, spec: RunSpec) -> Run:
    plan, job = proposal.plan, proposal.job
    sensitive = [how for how in plan.treatments.values() if how.info_type]
    run = Run.objects.create(
        job=job,
        plan=FrozenPlan.objects.get_or_create(digest=plan.digest, defaults={"text": plan.text})[0],
        plan_notes=proposal.notes.model_dump(mode="json"),
        source=job.source,
        target=job.target,
        source_identity=proposal.source_identity,
        target_identity=proposal.target_identity,
        key=proposal.key,
        baseline=job.last_approved_run(),
        officers_needed=officers_needed(plan, proposal.source_identity),
        sensitive_masked=sum(how.masks for how in sensitive),
        sensitive_kept=sum(not how.masks for how in sensitive),
        requested_by=actor,
        tables=[{"name": table.name, "rows": 0, "done": False} for table in plan.tables],
        **dict(spec),
    )
    record(
        "run.requested",
        actor=actor,
        subject=run,
        job=job.name,
        plan_digest=plan.digest,
        authors=proposal.notes.authors,
        ticket=spec.ticket,
    )
    apply_standing_approval(run)
    return run


@audited()
def cancel_run(*, actor: User, run: Run, comment: str) -> None:
    require(actor, Permission.CANCEL_RUN)
    if not stop(run, actor=actor, comment=checked_comment(comment)):
        raise Conflict(
            "The copy is being published and cannot be stopped now."
            if run.is_under_way
            else "This run has already ended."
        )
