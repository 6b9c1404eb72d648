"""Requesting and cancelling runs."""

from typing import Any

from pydantic import BaseModel, Field

from governance.audit.chain import audited, record
from governance.errors import Conflict, Refusal
from governance.models import User
from governance.roles import Permission, require
from masking.technique import NO_NUL
from runs.approvals import apply_standing_approval, officers_needed
from runs.comments import checked_comment
from runs.models import FrozenPlan, Job, Run, State, Task
from runs.notifications import news
from runs.orders import checked_values
from runs.planning import Occasion, Proposal, propose
from runs.states import stop


class RunSpec(BaseModel, frozen=True, extra="forbid"):
    parameters: dict[str, Any] | None = Field(default=None, description="For a task, they overrule its saved ones.")
    ticket: str = Field(default="", max_length=200, pattern=NO_NUL, description="Shown to the approver.")
    idempotency_key: str = Field(
        default="", max_length=200, pattern=NO_NUL, description="Asking again with the same key gives the same run."
    )
    ahead_like: str = Field(
        default="",
        max_length=100,
        pattern=NO_NUL,
        description="A source that has had a coming migration. Its plan is then approved ahead, and nothing is copied.",
    )

    def values_for(self, task: Task | None) -> dict[str, Any]:
        given = {name.lstrip("$"): value for name, value in (self.parameters or {}).items()}
        return {**(task.parameters if task else {}), **given}


def preview_plan(*, actor: User, job: Job, spec: RunSpec | None = None, task: Task | None = None) -> Proposal:
    require(actor, Permission.REQUEST_RUN)
    spec = spec or RunSpec()
    return propose(job, spec.values_for(task), Occasion(task, ahead_like=spec.ahead_like))


def request_run(*, actor: User, job: Job, spec: RunSpec | None = None, task: Task | None = None) -> Run:
    require(actor, Permission.REQUEST_RUN)
    spec = spec or RunSpec()
    if earlier := _earlier_run(actor, job, spec, task):
        return earlier
    try:
        proposal = preview_plan(actor=actor, job=job, spec=spec, task=task)
    except Refusal as refusal:
        record("run.refused", actor=actor, subject=job, problems=refusal.problems)
        raise
    with audited():
        # Asked again under the lock: a twin may have arrived while this plan was being made.
        return _earlier_run(actor, job, spec, task) or open_request(actor, proposal, spec, Occasion(task))


def run_again(*, actor: User, run: Run, idempotency_key: str = "") -> Run:
    """With the same values, and a new plan."""
    spec = RunSpec(parameters=run.plan.content.parameters, ticket=run.ticket, idempotency_key=idempotency_key)
    task = run.task if run.task and run.task.job_id == run.job_id else None
    return request_run(actor=actor, job=run.job, spec=spec, task=task)


def _earlier_run(actor: User, job: Job, spec: RunSpec, task: Task | None) -> Run | None:
    earlier = Run.objects.filter(requested_by=actor, idempotency_key=spec.idempotency_key)
    if not (run := earlier.first() if spec.idempotency_key else None):
        return None
    asked = job.pk, spec.ticket, spec.ahead_like, checked_values(job, spec.values_for(task))
    if (run.job_id, run.ticket, run.notes.ahead_like, run.plan.content.parameters) != asked:
        raise Conflict(f"That idempotency key belongs to another request: {run}. Use a new key.")
    return run


@audited()
def open_request(actor: User, proposal: Proposal, spec: RunSpec, occasion: Occasion) -> Run:
    plan, order = proposal.plan, proposal.order
    sensitive = [how for how in plan.treatments.values() if how.info_type]
    run = Run.objects.create(
        job=order.job,
        task=occasion.task,
        is_scheduled=occasion.is_scheduled,
        plan=FrozenPlan.objects.get_or_create(digest=plan.digest, defaults={"text": plan.text})[0],
        plan_notes=proposal.notes.model_dump(mode="json"),
        source=order.source,
        target=order.target,
        source_identity=proposal.source_identity,
        target_identity=proposal.target_identity,
        key=proposal.key,
        baseline=order.job.last_approved_run(proposal.source_identity, proposal.target_identity),
        officers_needed=officers_needed(plan, proposal.source_identity),
        sensitive_masked=sum(how.masks for how in sensitive),
        sensitive_kept=sum(not how.masks for how in sensitive),
        requested_by=actor,
        tables=[{"name": table.name, "rows": 0, "done": False} for table in plan.tables],
        ticket=spec.ticket,
        idempotency_key=spec.idempotency_key,
    )
    details = {
        "task": occasion.task and occasion.task.name,
        "scheduled": occasion.is_scheduled,
        "parameters": plan.parameters,
        "ahead_like": spec.ahead_like,
    }
    record(
        "run.requested",
        actor=actor,
        subject=run,
        job=plan.job,
        plan_digest=plan.digest,
        authors=proposal.notes.authors,
        ticket=spec.ticket,
        **{name: value for name, value in details.items() if value},
    )
    if not spec.ahead_like:
        apply_standing_approval(run)
    if run.state == State.PENDING_APPROVAL:
        news.tell_approval_needed(run)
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
