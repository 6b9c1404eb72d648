"""Makes a job's plan from the source as it is now, or lists all that stands in the way."""

from collections.abc import Iterator
from dataclasses import dataclass

from django.db.models import Max

from connections.catalogue import Catalogue, selection
from connections.models import Connection
from connections.services import identify, open_store
from connections.stores import store_for
from connections.stores.base import Load
from governance import edits
from governance.audit.chain import audited, subject_of
from governance.errors import Refusal, collecting, listing, refuse_if
from governance.models import Edit
from rules.models import MaskingKey
from rules.resolution import Resolution
from rules.services import default_key
from runs.drift import drift
from runs.models import Decision, Job, Run, State
from runs.plan import Endpoint, Plan, PlanNotes


@dataclass(frozen=True)
class Proposal:
    job: Job
    plan: Plan
    notes: PlanNotes
    key: MaskingKey
    target_identity: str


def propose(job: Job) -> Proposal:
    with audited():  # so that the inputs and their authors are of one moment
        job = Job.objects.select_related("source", "target", "ruleset").get(pk=job.pk)
        last_edit = Edit.objects.aggregate(last=Max("pk"))["last"] or 0
        key = default_key()
    key.open()
    problems: list[str] = []
    catalogue, target_identity = None, ""
    with collecting(problems, f"Source {job.source}"):
        identify(job.source)
        catalogue = open_store(job.source).catalogue(selection(job.tables))
    with collecting(problems, f"Target {job.target}"):
        if store_for(job.source.url) is not store_for(job.target.url):
            raise Refusal(f"A copy of {job.source.kind} needs a target of the same kind, not {job.target.kind}.")
        target_identity = identify(job.target).identity
    if catalogue is None:
        raise Refusal(*problems)

    resolution = Resolution(catalogue, job.ruleset.written, selection(job.tables))
    problems += [*catalogue.problems, *_unmatched_selection(job, catalogue), *resolution.findings.problems]
    warnings = [*catalogue.warnings, *resolution.findings.warnings]
    if target_identity:
        with collecting(problems, f"Target {job.target}"):
            findings = open_store(job.target).assess(catalogue, Load(job.load))
            problems += findings.problems
            warnings += findings.warnings
    refuse_if(problems)

    plan = Plan(
        job=job.name,
        purpose=job.purpose,
        source=endpoint_of(job.source),
        target=endpoint_of(job.target),
        load=Load(job.load),
        selection=tuple(job.tables),
        key_id=key.fingerprint,
        tables=tuple(resolution.tables),
        objects=catalogue.objects,
    )
    inputs = [
        *map(subject_of, (job, job.source, job.target)),
        *map(job.ruleset.input_for, resolution.matched.written_names.values()),
    ]
    notes = PlanNotes(
        authors=tuple(sorted({edit.user.username for edit in edits.unapproved(inputs)})),
        warnings=(*_history_warnings(job, key, catalogue), *warnings, *_rule_warnings(plan)),
        row_estimates={
            table.name: 0 if table.empty else catalogue.row_estimates.get(table.name, 0) for table in plan.tables
        },
        remarks=catalogue.remarks,
        inputs=tuple(inputs),
        last_edit=last_edit,
    )
    return Proposal(job, plan, notes, key, target_identity)


def endpoint_of(connection: Connection) -> Endpoint:
    return Endpoint(name=connection.name, url=connection.url)


def _unmatched_selection(job: Job, catalogue: Catalogue) -> Iterator[str]:
    if catalogue.problems:
        return
    for pattern in job.tables:
        if not any(map(selection([pattern]), (table.name for table in catalogue.tables))):
            yield f"The job names {pattern}, but the source has no such table. Correct the job's tables."
    if not catalogue.tables and not job.tables:
        yield f"Source {job.source} has no tables or CSV files. Check its address."


def _history_warnings(job: Job, key: MaskingKey, catalogue: Catalogue) -> Iterator[str]:
    if not Run.objects.filter(key=key, source=job.source, state=State.SUCCEEDED).exists():
        yield (
            f"The masking key meets {job.source} for the first time. Whoever can put values into this source and read "
            "the copy learns how those values are masked in every copy."
        )
    last = Decision.objects.filter(run__job=job, approved=True).select_related("plan").last()
    if last and (changes := list(drift(last.plan.content, catalogue.tables, catalogue.objects))):
        yield f"Since this job was last approved: {listing(changes, 30)}."


def _rule_warnings(plan: Plan) -> Iterator[str]:
    if not any(treatment.masks for table in plan.tables for _, treatment in table.columns):
        yield "No column is masked."
    for table in plan.tables:
        loose = [column.name for column, how in table.columns if how.declaration.has_subject and not how.subject]
        if len(loose) > 1:
            yield (
                f"{table.name}: {listing(loose)} have no subject, so each date moves on its own and their order may "
                "change."
            )
