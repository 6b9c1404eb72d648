"""Lets a recipient ask for a fresh run, but only one that a standing approval starts at once."""

from typing import Any

from pydantic import BaseModel, Field

from governance.audit.chain import audited, record
from governance.errors import Conflict, Refusal
from governance.models import User
from masking.options import NO_NUL
from runs.lifecycle.run_requests import RunSpec, open_request
from runs.models import Job, Run, RunQuerySet, StandingApproval, StandingQuerySet, State
from runs.planning.context import PlanningContext
from runs.planning.proposals import Proposal, propose
from runs.recipients.offers import job_naming, latest_copy


class FreshRunSpec(BaseModel, frozen=True, extra="forbid"):
    idempotency_key: str = Field(
        default="", max_length=200, pattern=NO_NUL, description="Asking again with the same key gives the same run."
    )


def runs_naming(user: User, job: Job) -> RunQuerySet:
    """Return the job's runs that the user may watch. A request is none of their business until it is approved."""
    return Run.objects.filter(job=job, recipients=user, approved_at__isnull=False).exclude(state=State.APPROVED_AHEAD)


def _approvals_for(user: User, job: Job) -> StandingQuerySet:
    approvals = StandingApproval.objects.in_force().filter(run__job=job, run__recipients=user)
    copy = latest_copy(user, job)
    if copy and copy.withdrawn_by_id:  # or a click would bring back what the officer has taken away
        return approvals.exclude(run__plan=copy.run.plan_id)
    return approvals


def covered_parameters(user: User, job: Job) -> dict[str, Any] | None:
    """Return the parameters of a fresh run, or None if no standing approval of the job could cover one.

    They are those of the user's latest copy, or else of the latest standing approval that names the user.
    """
    approvals = _approvals_for(user, job).select_related("run__plan")
    covered = [standing.run.plan.content.parameters for standing in approvals]
    copy = latest_copy(user, job)
    wanted = copy.run.plan.content.parameters if copy else next(iter(covered), None)
    return wanted if wanted in covered else None


def request_fresh_run(*, actor: User, job_name: str, spec: FreshRunSpec) -> Run:
    """Return the fresh run. If the job is being run already, that run is the fresh one."""
    job = job_naming(actor, job_name)
    if existing := _existing_run(actor, job, spec):
        return existing
    parameters = covered_parameters(actor, job)
    if parameters is None:
        raise Conflict(f"No standing approval covers a fresh run of {job}. Ask an engineer to request one.")
    try:
        proposal = propose(job, parameters, PlanningContext())
    except Refusal as refusal:  # which names connections, tables and columns
        record("run.refused", actor=actor, subject=job, problems=refusal.problems)
        raise Conflict(f"{job} cannot be run now. Ask an engineer, who sees the cause by requesting a run.") from None
    with audited():
        job = job_naming(actor, job_name)
        return _existing_run(actor, job, spec) or _start(actor, job, proposal, spec)


def _existing_run(actor: User, job: Job, spec: FreshRunSpec) -> Run | None:
    key = spec.idempotency_key
    if key and (earlier := Run.objects.filter(requested_by=actor, idempotency_key=key).first()):
        if not runs_naming(actor, job).filter(pk=earlier.pk).exists():
            raise Conflict("That idempotency key belongs to another request. Use a new key.")
        return earlier
    under_way = job.runs.filter(state__in=[State.APPROVED, State.RUNNING])
    if own := under_way.filter(recipients=actor).first():
        return own
    if under_way.exists():
        raise Conflict(f"Another run of {job} is under way. Ask again when it has ended.")
    return None


def _start(actor: User, job: Job, proposal: Proposal, spec: FreshRunSpec) -> Run:
    """Open the request. Raising undoes it, so that it never waits for an officer."""
    changed = Conflict(f"{job} has changed since its standing approval. Ask an engineer to request a run.")
    try:
        run = open_request(actor, proposal, RunSpec(idempotency_key=spec.idempotency_key), PlanningContext())
    except Conflict:  # which names the masking key
        raise changed from None
    if run.standing_approval not in _approvals_for(actor, job):
        raise changed
    return run
