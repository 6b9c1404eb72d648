"""Starts a run for a caller that can neither wait for an officer nor tell which files were masked."""

from pydantic import BaseModel, Field
from pydantic.alias_generators import to_camel

from connections.models import Connection
from connections.opening import (
    file_store,
)
from connections.stores import store_for
from connections.stores.files.places.base import explaining
from connections.stores.files.store import FileStore
from connections.stores.mapping import file_and_sheet
from governance.audit.chain import audited, record
from governance.errors import Conflict, Refusal, listing
from governance.models import User
from governance.roles import Permission, require
from governance.web.shortcuts import find
from runs.lifecycle.run_requests import RunSpec, open_request, preview_plan
from runs.models import Job, Run, StandingApproval
from runs.placeholders import parameter_in
from runs.plan import PlanNotes
from runs.planning.context import PlanningContext
from runs.planning.history import written_by
from runs.planning.proposals import Proposal


class ExecutionSpec(BaseModel, frozen=True, alias_generator=to_camel):
    job_id: int = Field(ge=0, lt=2**63)
    source_connector_id: int | None = Field(default=None, ge=0, lt=2**63)
    target_connector_id: int | None = Field(default=None, ge=0, lt=2**63)


def holds_files(connection: Connection) -> bool:
    return issubclass(store_for(connection.url), FileStore)


def start_execution(*, actor: User, spec: ExecutionSpec) -> Run:
    require(actor, Permission.REQUEST_RUN)
    job = find(Job.objects.all(), pk=spec.job_id)
    try:
        if job.follow is not None:
            raise Refusal(f"{job} follows its source, so an execution of it would never end. Start it in maskgov.")
        if not StandingApproval.objects.in_force().filter(run__job=job).exists():
            raise _unapproved(f"{job} has no standing approval.")
        request = RunSpec(parameters=_parameters(job, spec))
        proposal = preview_plan(actor=actor, job=job, spec=request)
        _check_files(proposal)
        with audited():  # a refusal rolls the request back, so that none is left waiting
            run = open_request(actor, proposal, request, PlanningContext())
            if not run.standing_approval:
                raise _unapproved(
                    f"No standing approval covers this run of {job}: its source, rules or key have changed, or you "
                    "gave the approval yourself."
                )
    except Refusal as refusal:
        record("run.refused", actor=actor, subject=job, problems=refusal.problems)
        raise
    return run


def _unapproved(cause: str) -> Conflict:
    return Conflict(f"{cause} Request a run in maskgov, and ask an officer to approve it until a date.")


def _parameters(job: Job, spec: ExecutionSpec) -> dict[str, str]:
    """Return the values of the job's connection parameters. Delphix calls a job that has any "multi-tenant"."""
    values = {}
    for side, fixed, written, number in (
        ("source", job.source, job.source_parameter, spec.source_connector_id),
        ("target", job.target, job.target_parameter, spec.target_connector_id),
    ):
        if name := parameter_in(written):
            if number is None:
                raise Refusal(f"{job} is multi-tenant. Send a connection's number as {side}ConnectorId.")
            values[name] = find(Connection.objects.all(), pk=number).name
        elif fixed and number not in (None, fixed.pk):
            raise Refusal(f"The {side} of {job} is always {fixed}. Leave out {side}ConnectorId.")
    return values


def _check_files(proposal: Proposal) -> None:
    """Refuse unless approved jobs rewrite every file of the source.

    Data Factory's template overwrites each target file that is older than its trigger with the unmasked source.
    """
    plan = proposal.plan
    source = proposal.bound.source
    target = proposal.bound.target
    if not holds_files(source):
        return
    if not holds_files(target):
        raise Refusal(f"An execution must write each file of {source} again, but {target} is a database. Use a folder.")
    if plan.load.keeps_rows:
        raise Refusal(
            f"Loading with {plan.load} keeps what the target's files hold, which a pipeline may have put there "
            "unmasked. Set the job's load to replace."
        )
    place = file_store(source).place
    with explaining(f"Listing {place}"):
        left = set(place.files()) - _files_of(proposal.notes)
    siblings = StandingApproval.objects.in_force().filter(
        run__source_identity=proposal.source_identity, run__target_identity=proposal.target_identity
    )
    # A job's older approval may name files that the job no longer writes.
    latest = {s.run.job_id: s.run for s in siblings.exclude(run__job=proposal.bound.job).order_by("id")} if left else {}
    for run in latest.values():
        if not run.plan.content.load.keeps_rows:
            left -= _files_of(run.notes)
    if left:
        raise Refusal(
            f"No job with a standing approval writes {listing(sorted(left))} from {source} to {target} under the same "
            "name, so a pipeline would copy that unmasked. Add each file to a job, even if all its columns are kept, "
            "or remove it from the folder."
        )


def _files_of(notes: PlanNotes) -> set[str]:
    return {file_and_sheet(name)[0] for name in written_by(notes)}
