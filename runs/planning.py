"""Makes a job's plan from the source as it is now, or lists all that stands in the way."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

from django.db.models import Max

from connections.catalogue import Catalogue, Labels, selection
from connections.models import Connection
from connections.names import Place
from connections.services import aliases_of, identify, open_store
from connections.stores import store_for
from connections.stores.base import Load
from governance import edits
from governance.audit.chain import audited, subject_of
from governance.errors import Refusal, collecting, listing, refuse_if
from governance.models import Edit
from masking.info_types import InfoType
from rules.discovery.demands import Discovered
from rules.keys import key_in_use
from rules.models import MaskingKey
from rules.profiles import failures
from rules.resolution import Resolution
from runs.models import Job, Run, State
from runs.plan import Endpoint, Plan, PlanNotes
from runs.resources import pin


@dataclass(frozen=True)
class Proposal:
    job: Job
    plan: Plan
    notes: PlanNotes
    key: MaskingKey
    source_identity: str
    target_identity: str


def propose(job: Job) -> Proposal:
    with audited():  # so that the inputs and their authors are of one moment
        job = Job.objects.select_related("source", "target", "ruleset").get(pk=job.pk)
        last_edit = Edit.objects.aggregate(last=Max("pk"))["last"] or 0
        key, unapproved = key_in_use(job.key), edits.unapproved_authors()
    secret = key.open()
    problems: list[str] = []
    catalogue, source_identity, target_identity = None, "", ""
    with collecting(problems, f"Source {job.source}"):
        source_identity = identify(job.source).identity
        catalogue = open_store(job.source).catalogue(selection(job.tables))
    with collecting(problems, f"Target {job.target}"):
        if store_for(job.source.url) is not store_for(job.target.url):
            raise Refusal(f"A copy of {job.source.kind} needs a target of the same kind, not {job.target.kind}.")
        target_identity = identify(job.target).identity
    if catalogue is None:
        raise Refusal(*problems)

    aliases = aliases_of(job.source, source_identity)
    labels = _labels(job, aliases, catalogue)
    profiles = tuple(sorted({profile for alias in aliases for profile in alias.profiles}))
    discovered = Discovered(aliases, catalogue)
    found = {place: finding.label for place, finding in discovered.sensitive.items()}
    resolution = Resolution(catalogue, job.ruleset.written, selection(job.tables), labels, found)
    problems += [*catalogue.problems, *_unmatched_selection(job, catalogue), *resolution.findings.problems]
    problems += discovered.problems(resolution.tables)
    pins = pin(resolution.tables, secret, target_identity, problems)
    inside = {place: finding.inside for place, finding in discovered.sensitive.items()}
    problems += [why for name in profiles for why in failures(name, resolution.tables, inside, pins.for_text.templates)]
    problems += [
        f"{source} has a profile, so its values may not serve as a dictionary. Upload invented ones."
        for source in pins.sources
        if source.profiles
    ]
    warnings = [*catalogue.warnings, *resolution.findings.warnings, *discovered.warnings(resolution.tables)]
    if target_identity:
        with collecting(problems, f"Target {job.target}"):
            findings = open_store(job.target).assess(catalogue, Load(job.load))
            problems += findings.problems
            warnings += findings.warnings
    refuse_if(problems)

    plan = Plan(
        job=job.name,
        purpose=job.purpose,
        source=Endpoint.of(job.source),
        target=Endpoint.of(job.target),
        load=Load(job.load),
        selection=tuple(job.tables),
        key_id=key.fingerprint,
        tables=tuple(resolution.tables),
        objects=catalogue.objects,
        recipient=job.recipient,
        retention_days=job.retention_days,
        officers=max(source.officers for source in (*aliases, *pins.sources)),
        profiles=profiles,
        dictionaries=pins.dictionaries,
        storages=pins.storages,
        templates=pins.templates,
        name_model=pins.name_model,
    )
    inputs = [
        *map(subject_of, (job, job.source, job.target)),
        *pins.inputs,
        *map(job.ruleset.input_for, resolution.matched.written_names.values()),
    ]
    notes = PlanNotes(
        authors=tuple(sorted({author for name in inputs for author in unapproved[name]})),
        warnings=(*_key_warnings(job, key, source_identity), *warnings, *_rule_warnings(plan)),
        row_estimates={
            table.name: 0 if table.empty else catalogue.row_estimates.get(table.name, 0) for table in plan.tables
        },
        remarks=catalogue.remarks,
        inputs=tuple(inputs),
        last_edit=last_edit,
    )
    return Proposal(job, plan, notes, key, source_identity, target_identity)


def _labels(job: Job, aliases: list[Connection], catalogue: Catalogue) -> Labels:
    """A column that was masked as phone numbers does not stop holding them because its rule becomes `keep`."""
    labels: dict[str, dict[str, InfoType | None]] = defaultdict(dict)
    last = job.last_approved_run()
    if last and last.source_id == job.source_id:
        present = {Place(table.name, column.name) for table in catalogue.tables for column in table.columns}
        for place, how in last.plan.content.treatments.items():
            if how.info_type and not how.follows and place in present:
                labels[place.table][place.column] = how.info_type
    for table, columns in chain.from_iterable(alias.labels.items() for alias in aliases):
        labels[table] |= columns
    return labels


def _unmatched_selection(job: Job, catalogue: Catalogue) -> Iterator[str]:
    if catalogue.problems:
        return
    for pattern in job.tables:
        if not any(map(selection([pattern]), (table.name for table in catalogue.tables))):
            yield f"The job names {pattern}, but the source has no such table. Correct the job's tables."
    if not catalogue.tables and not job.tables:
        yield f"Source {job.source} has no tables or CSV files. Check its address."


def _key_warnings(job: Job, key: MaskingKey, source_identity: str) -> Iterator[str]:
    if not Run.objects.filter(key=key, source_identity=source_identity, state=State.SUCCEEDED).exists():
        yield (
            f"The masking key meets {job.source} for the first time. Whoever can put values into this source and read "
            "the copy learns how those values are masked in every copy."
        )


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
