"""Makes a job's plan from the source as it is now, or lists all that stands in the way."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Any

from connections.catalogue import Catalogue, Labels, selection
from connections.models import Connection, Side
from connections.names import Names, Place
from connections.opening import (
    assess_target,
    read_catalogue,
)
from connections.services import aliases_of, identify, is_inventory_behind, named_connection, refresh_inventory
from connections.stores.base import Probe
from connections.stores.cdc.changes import signature_in
from connections.stores.findings import Findings
from governance import edits
from governance.audit.chain import audited, subject_of
from governance.errors import Problems, Refusal, collecting, listing, refuse_if
from masking.info_types import InfoType
from rules.discovery.demands import Discovered
from rules.keys.services import key_in_use
from rules.models import MaskingKey
from rules.resolution.profiles import failures
from rules.resolution.resolver import Resolution
from runs.handover.expectations import handed_over
from runs.jobs.parameters import BoundJob, checked_values
from runs.models import Job, Pause, Run, State, Task
from runs.plan import Endpoint, Plan, PlanNotes
from runs.planning import delphix as handover
from runs.planning.authorship import authors_of
from runs.planning.column_limits import column_problems
from runs.planning.history import last_approved_run, target_conflicts
from runs.planning.pending_changes import PendingChanges, places_of
from runs.planning.resources import pin
from runs.planning.routing import check_one_queue
from runs.planning.streams import assess_following, live_run, taken_names
from runs.planning.trails import TrailMapping, rules_for


@dataclass(frozen=True)
class Proposal:
    bound: BoundJob
    plan: Plan
    notes: PlanNotes
    key: MaskingKey
    source_identity: str
    target_identity: str


@dataclass(frozen=True)
class PlanningContext:
    """Why a plan is being made."""

    task: Task | None = None
    is_scheduled: bool = False
    ahead_like: str = ""
    has_drifted: bool = False
    """A stream has met a change to its source."""


def propose(job: Job, parameters: Mapping[str, Any], context: PlanningContext) -> Proposal:
    with audited():  # so that the inputs and their authors are of one moment
        job = Job.objects.select_related("source", "target", "ruleset", "mask_rules").get(pk=job.pk)
        bound = BoundJob(job, checked_values(job, parameters))
        source, target, engine = bound.source, bound.target, bound.delphix
        authorship = edits.Authorship()
    check_one_queue(map(subject_of, (source, target)))
    key = key_in_use(job.key)  # which may wait for a vault
    problems = Problems()
    catalogue, source_identity, target_identity = None, "", ""
    probes: dict[str, Probe] = {}
    with collecting(problems, f"Source {source}"):
        probes[f"Source {source}"] = probe = identify(source)
        source_identity = probe.identity
        bound = handover.with_fetched_tables(bound)
        catalogue = read_catalogue(source, selection(bound.tables))
    with collecting(problems, f"Target {target}"):
        probes[f"Target {target}"] = probe = identify(target)
        target_identity = probe.identity
    if catalogue is None:
        raise problems.refusal()
    if is_inventory_behind(source, catalogue, selection(bound.tables)):
        refresh_inventory(source)

    trail = TrailMapping(bound, catalogue, problems)
    catalogue, is_masked = trail.catalogue, bool(signature_in(catalogue.objects))
    aliases, pending = aliases_of(source, source_identity), PendingChanges.known(source_identity, job, context.task)
    last = last_approved_run(job, source_identity, target_identity)
    last = last if last and last.source_identity == source_identity else None
    live = live_run(job, source_identity, target_identity)
    # Whoever asks for a paused stream's next plan gets the suggestions that its own request had.
    has_drifted = context.has_drifted or bool(live and live.stream and live.stream.pause == Pause.PLAN)
    moving: set[Place] = set()
    if context.ahead_like:
        present, catalogue = catalogue, _coming(bound, context.ahead_like, catalogue)
        moving = places_of(present.tables) ^ places_of(catalogue.tables)
        pending.places |= moving
    elif (context.is_scheduled or has_drifted) and last and not problems and not catalogue.problems:
        pending.absorb_drift(bound, rules_for(bound, catalogue), catalogue, last)
    references = [] if is_masked else bound.references
    rules, references, pending = pending.applied(rules_for(bound, catalogue), references, catalogue, bound.tables)

    discovered = Discovered(aliases, catalogue)
    found = {place: finding.label for place, finding in discovered.sensitive.items()}
    labels = _labels(last, aliases, catalogue)
    resolution = Resolution(catalogue, rules, selection(bound.tables), labels, found, references=references)
    delphix = None
    if engine:
        resolution.tables = handed_over(resolution.tables)
        with collecting(problems):
            delphix = handover.plan_handover(bound, engine, catalogue, (source_identity, target_identity))
    problems += [*catalogue.problems, *_unmatched(bound, catalogue), *resolution.findings.problems]
    problems += [*discovered.problems(resolution), *trail.unknown_encodings(resolution.tables)]
    pins = pin(resolution.tables, bound, key.open(), target_identity, problems)
    profiles = tuple(sorted({profile for alias in aliases for profile in alias.profiles}))
    inside = {place: finding.inside for place, finding in discovered.sensitive.items()}
    problems += [why for name in profiles for why in failures(name, resolution.tables, inside, pins.for_text.templates)]
    problems += [
        f"{other} has a profile, so its values may not serve as a dictionary. Upload invented ones."
        for other in pins.sources
        if other.profiles
    ]
    loading, findings = trail.pinned(bound.loading(catalogue, resolution.matched.empty, problems)), Findings()
    arriving = catalogue
    if engine:
        loading = handover.with_table_names(loading, bound, engine, catalogue)
        arriving = handover.as_returned(catalogue.tables, catalogue)
    if target_identity:
        with collecting(problems, f"Target {target}"):
            findings = assess_target(target, arriving, loading)
    if live:
        findings = Findings(targets=findings.targets, warnings=[f"This plan goes on with the stream of {live}."])
        problems += taken_names(target, catalogue, loading, live)
    # Ahead of a migration, the target may not have had its own yet.
    (findings.warnings if context.ahead_like else problems).extend(findings.problems)
    problems += _unmatchable(resolution, findings.matched_on)
    problems += column_problems(resolution.tables, catalogue, findings.counters)
    refuse_if(problems)

    plan = Plan(
        job=job.name,
        purpose=job.purpose,
        source=Endpoint.of(source),
        target=Endpoint.of(target),
        selection=tuple(bound.tables),
        key_id=key.fingerprint,
        tables=tuple(resolution.tables),
        objects=arriving.objects,
        recipient=job.recipient,
        retention_days=job.retention_days,
        officers=max(other.officers for other in (*aliases, *pins.sources)),
        profiles=profiles,
        dictionaries=pins.dictionaries,
        storages=pins.storages,
        templates=pins.templates,
        name_model=pins.name_model,
        parameters=bound.values,
        target_triggers=tuple(findings.triggers),
        delphix=delphix,
        references=tuple(resolution.references),
        follow=trail.follow(loading, resolution.tables),
        **loading.load_options(),
    )
    emptied = _by_table({place: held for place, held in found.items() if place.table in resolution.matched.empty})
    if plan.follow:
        following = assess_following(plan, catalogue, emptied, source, target, live)
        refuse_if([*following.problems, *_unmatchable(resolution, following.matched_on)])
        findings.warnings += following.warnings
    inputs = [
        *map(subject_of, filter(None, (job, source, target, context.task))),
        *(subject_of(Connection(name=name)) for name in (engine and (engine.share, engine.container)) or () if name),
        *pins.inputs,
        *(map(job.ruleset.input_for, _ruled_names(resolution)) if job.ruleset else ()),
    ]
    # Their authors had a hand in this plan, but its approval does not vouch for those tables.
    left_out = resolution.matched_references.outside_written_names
    borrowed = [job.ruleset.input_for(name) for name in left_out] if job.ruleset else []
    check_one_queue(inputs)
    warnings = [
        *(() if engine or is_masked else _key_warnings(source, key, source_identity)),
        *catalogue.warnings,
        *resolution.findings.warnings,
        *(() if is_masked else discovered.warnings(resolution)),
        *["The trail is masked already, so the job's rules are not used."]
        * (is_masked and bool(bound.rules(catalogue))),
        *findings.warnings,
        *_rule_warnings(plan, pending),
        *(f"{end}: {note}" for end, probe in probes.items() for note in probe.notes),
    ]
    notes = PlanNotes(
        authors=tuple(sorted(authors_of(job, authorship, inputs, borrowed))),
        warnings=tuple(warnings),
        row_estimates={t.name: 0 if t.empty else catalogue.row_estimates.get(t.name, 0) for t in plan.tables},
        remarks=catalogue.remarks,
        inputs=tuple(inputs),
        borrowed=tuple(borrowed),
        last_edit=authorship.last_edit,
        targets={table: name for table, name in findings.targets.items() if name != table},
        matched_on=findings.matched_on,
        write_method=findings.write_method,
        suggested=pending.suggested,
        in_flux=tuple(sorted(pending.places | moving)),
        emptied=emptied,
        continues=live.stream_id if live and not context.ahead_like else None,
        ahead_like=context.ahead_like,
    )
    refuse_if(target_conflicts(plan, notes, target_identity))
    return Proposal(bound, plan, notes, key, source_identity, target_identity)


def _by_table(found: Mapping[Place, InfoType | None]) -> dict[str, dict[str, InfoType]]:
    tables: dict[str, dict[str, InfoType]] = defaultdict(dict)
    for place, info_type in found.items():
        if info_type:
            tables[place.table][place.column] = info_type
    return tables


def _ruled_names(resolution: Resolution) -> list[str]:
    """A table may have no rules under its own name, and still have gained or lost a reference."""
    names = [*resolution.matched.written_names.values(), *(table.name for table in resolution.tables)]
    return list(dict.fromkeys(names))


def _coming(bound: BoundJob, like: str, present: Catalogue) -> Catalogue:
    other = named_connection(like, Side.SOURCE)
    identify(other)
    coming = read_catalogue(other, selection(bound.tables))
    if coming.store != present.store:
        raise Refusal(f"{other} is {coming.store}, so it cannot show the coming structure of {present.store}.")
    return coming.model_copy(update={"row_estimates": present.row_estimates})


def _labels(last: Run | None, aliases: list[Connection], catalogue: Catalogue) -> Labels:
    """A column that was masked as phone numbers does not stop holding them because its rule becomes `keep`."""
    labels: dict[str, dict[str, InfoType | None]] = defaultdict(dict)
    present = places_of(catalogue.tables)
    for place, how in last.plan.content.treatments.items() if last else ():
        if how.info_type and not how.follows and place in present:
            labels[place.table][place.column] = how.info_type
    for table, columns in chain.from_iterable(alias.labels.items() for alias in aliases):
        labels[table] |= columns
    return labels


def _unmatched(bound: BoundJob, catalogue: Catalogue) -> Iterator[str]:
    if catalogue.problems:
        return
    names = [table.name for table in catalogue.tables]
    for pattern in bound.tables:
        if not any(name in selection([pattern]) for name in names):
            yield f"The job names {pattern}, but the source has no such table. Correct the job's tables."
    if not names and not bound.tables:
        yield f"Source {bound.source} has no tables or files that maskgov reads. Check its address."
    copied = Names(names, ignore_case=catalogue.ignores_case)
    for table in bound.mask_rules:
        if not copied.find(table) and table not in selection(bound.tables):
            yield f"The mask rules name {table}, which this run does not copy.{copied.hint(table)}"


def _unmatchable(resolution: Resolution, matched_on: Mapping[str, tuple[str, ...]]) -> Iterator[str]:
    for treated in resolution.tables:
        for name in matched_on.get(treated.name, ()):
            if (how := treated.treatments.get(name)) and not (
                how.declaration.one_to_one or how.declaration.one_to_one_per_subject
            ):
                yield (
                    f"Rows are matched on {Place(treated.name, name)}, but {how.technique} may give two rows one "
                    "value. "
                    "Use a one-to-one technique such as key, or other columns in match_on."
                )


def _key_warnings(source: Connection, key: MaskingKey, source_identity: str) -> Iterator[str]:
    if not Run.objects.filter(key=key, source_identity=source_identity, state=State.SUCCEEDED).exists():
        yield (
            f"The masking key meets {source} for the first time. Whoever can put values into this source and read "
            "the copy learns how those values are masked in every copy."
        )


def _rule_warnings(plan: Plan, pending: PendingChanges) -> Iterator[str]:
    if not signature_in(plan.objects) and not any(treatment.masks for treatment in plan.treatments.values()):
        yield "No column is masked."
    for table in plan.tables:
        loose = [column.name for column, how in table.columns if how.declaration.has_subject and not how.subject]
        if len(loose) > 1:
            yield (
                f"{table.name}: {listing(loose)} have no subject, so each date moves on its own and their order may "
                "change."
            )
    if pending.places:
        names = sorted(str(place).removesuffix(".") for place in pending.places)
        yield f"There are rules for {listing(names)}, which a change to the source has dropped or is to add."
