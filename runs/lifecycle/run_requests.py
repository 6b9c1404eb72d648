"""Requests and cancels runs."""

from typing import Any, overload

from pydantic import BaseModel, Field

from governance.audit.chain import audited, record
from governance.errors import Conflict, Refusal, validating
from governance.models import User
from governance.roles import Permission, require
from masking.options import NO_NUL
from runs.jobs.values import checked_values
from runs.lifecycle.approvals import apply_standing_approval, officers_needed, why_outdated
from runs.lifecycle.comments import checked_comment
from runs.lifecycle.precedents import note_precedents
from runs.lifecycle.states import stop
from runs.models import FrozenPlan, Job, Run, State, Task, Work
from runs.notifications import notices
from runs.planning.context import PlanningContext
from runs.planning.pipelines import PipelineProposal, propose_work
from runs.planning.proposals import Proposal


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


@overload
def preview_plan(*, actor: User, job: Job, spec: RunSpec | None = None, task: Task | None = None) -> Proposal: ...
@overload
def preview_plan(
    *, actor: User, job: Work, spec: RunSpec | None = None, task: Task | None = None
) -> Proposal | PipelineProposal: ...
def preview_plan(
    *, actor: User, job: Work, spec: RunSpec | None = None, task: Task | None = None
) -> Proposal | PipelineProposal:
    require(actor, Permission.REQUEST_RUN)
    spec = spec or RunSpec()
    return propose_work(job, spec.values_for(task), PlanningContext(task, ahead_like=spec.ahead_like))


def request_run(*, actor: User, job: Work, spec: RunSpec | None = None, task: Task | None = None) -> Run:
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
        return _earlier_run(actor, job, spec, task) or open_request(actor, proposal, spec, PlanningContext(task))


def run_again(*, actor: User, run: Run, idempotency_key: str = "") -> Run:
    """Request a run again, with the same values and a new plan. A request for approval ahead stays one."""
    run = run.whole
    with validating():
        spec = RunSpec(
            parameters=run.terms.parameters,
            ticket=run.ticket,
            idempotency_key=idempotency_key,
            ahead_like=run.notes.ahead_like,
        )
    task = run.task if run.task and run.task.work == run.work else None
    return request_run(actor=actor, job=run.work, spec=spec, task=task)


def _earlier_run(actor: User, job: Work, spec: RunSpec, task: Task | None) -> Run | None:
    earlier = Run.objects.filter(requested_by=actor, idempotency_key=spec.idempotency_key)
    run = earlier.first() if spec.idempotency_key else None
    if not run:
        return None
    asked = job, spec.ticket, spec.ahead_like, checked_values(job, spec.values_for(task))
    if (run.work, run.ticket, run.notes.ahead_like, run.terms.parameters) != asked:
        raise Conflict(f"That idempotency key belongs to another request: {run}. Use a new key.")
    return run


@audited()
def open_request(actor: User, proposal: Proposal | PipelineProposal, spec: RunSpec, context: PlanningContext) -> Run:
    asked = {"requested_by": actor, "task": context.task, "is_scheduled": context.is_scheduled, "ticket": spec.ticket}
    if isinstance(proposal, Proposal):
        run = _create(proposal, **_job_fields(proposal), **asked, idempotency_key=spec.idempotency_key)
    else:
        steps = [_job_fields(step) for step in proposal.steps]
        run = _create(
            proposal,
            pipeline=proposal.pipeline,
            source_identity=proposal.places,
            target_identity=f"pipeline:{proposal.pipeline}/",
            officers_needed=max(step["officers_needed"] for step in steps),
            **{name: sum(step[name] for step in steps) for name in ("sensitive_masked", "sensitive_kept")},
            **asked,
            idempotency_key=spec.idempotency_key,
        )
        for step, fields in zip(proposal.steps, steps, strict=True):
            _create(step, **fields, **asked, parent=run)
    if reason := why_outdated(run):  # as when its key was rotated while the plan was being made
        raise Conflict(reason)
    note_precedents(run)
    if not spec.ahead_like:
        apply_standing_approval(run)
    if run.state == State.PENDING_APPROVAL:
        notices.tell_approval_needed(run)
    return run


def _job_fields(proposal: Proposal) -> dict[str, Any]:
    plan = proposal.plan
    bound = proposal.bound
    sensitive = [how for how in plan.treatments.values() if how.info_type]
    return {
        "job": bound.job,
        "source": bound.source,
        "target": bound.target,
        "source_identity": proposal.source_identity,
        "target_identity": proposal.target_identity,
        "key": proposal.key,
        "officers_needed": officers_needed(plan, proposal.source_identity),
        "sensitive_masked": sum(how.masks for how in sensitive),
        "sensitive_kept": sum(not how.masks for how in sensitive),
        "tables": [{"name": table.name, "rows": 0, "done": False} for table in plan.tables],
    }


def _create(proposal: Proposal | PipelineProposal, **fields: Any) -> Run:
    plan = proposal.plan
    notes = proposal.notes
    frozen = FrozenPlan.objects.get_or_create(digest=plan.digest, defaults={"text": plan.text})[0]
    run = Run.objects.create(plan=frozen, plan_notes=notes.model_dump(mode="json"), **fields)
    recipients = list(proposal.plan.recipients) if isinstance(proposal, Proposal) else []
    run.recipients.set(User.objects.filter(username__in=recipients))
    details = {
        "recipients": recipients,
        "task": run.task and run.task.name,
        "scheduled": run.is_scheduled,
        "parameters": plan.parameters,
        "ahead_like": notes.ahead_like,
        "with_run": run.parent_id,
    }
    record(
        "run.requested",
        actor=run.requested_by,
        subject=run,
        plan_digest=plan.digest,
        authors=notes.authors,
        ticket=run.ticket,
        **{name: value for name, value in details.items() if value},
    )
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
    run.refresh_from_db()
