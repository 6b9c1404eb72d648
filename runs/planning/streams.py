"""Checks what a plan needs in order to follow its source's changes."""

from collections.abc import Iterator, Mapping

from connections.catalogue import Catalogue
from connections.models import Connection
from connections.opening import (
    assess_change_source,
    assess_change_target,
    assess_target,
    assess_watching,
)
from connections.stores.files.options import is_trail
from connections.stores.findings import Findings
from connections.stores.loading import Follow, Load, Loading
from governance.errors import listing
from masking.info_types import InfoType
from rules.applying.known_values import KnownSource, with_emptied
from runs.engine.checks.leak_scan import may_need_known_values
from runs.engine.stream.emptied import emptied_part
from runs.engine.stream.whole_rows import followed_part, whole_rows_of
from runs.models import Job, Run
from runs.plan import Plan


def live_run(job: Job, source_identity: str, target_identity: str) -> Run | None:
    """Return the job's run that is following between these two places. A new plan continues that run's stream."""
    same = Run.objects.following().filter(job=job, source_identity=source_identity, target_identity=target_identity)
    return same.filter(cancelled_by=None, is_called_off=False).first() if job.follow is not None else None


def name_collisions(target: Connection, catalogue: Catalogue, loading: Loading, live: Run) -> list[str]:
    """Return a problem for each table that is new to the stream and that the target already has."""
    known = {treated.name for run in Run.objects.filter(stream=live.stream_id) for treated in run.plan.content.tables}
    new = tuple(table for table in catalogue.tables if table.name not in known)
    if not new or is_trail(target.url):
        return []
    # Without the source's dialect, the target assesses the tables one by one.
    part = catalogue.model_copy(update={"tables": new, "objects": (), "dialect": ""})
    return assess_target(target, part, loading.model_copy(update={"load": Load.CREATE, "after_load": ""})).problems


def assess_following(
    plan: Plan,
    catalogue: Catalogue,
    emptied: Mapping[str, Mapping[str, InfoType]],
    source: Connection,
    target: Connection,
    live: Run | None,
) -> Findings:
    name = str(live.stream) if live else ""
    findings = assess_change_source(
        source, plan.follow or Follow(), name, followed_part(plan, catalogue), whole_rows_of(plan)
    )
    theirs = assess_change_target(target, plan.loading)
    findings.problems += [*theirs.problems, *_problems(plan, findings, live)]
    findings.warnings += theirs.warnings
    if views := [found.name for found in catalogue.objects if found.kind == "materialized view"]:
        findings.warnings.append(
            f"The stream does not refresh materialized views: {listing(views)}. Where the target has them, "
            "refresh them there as the source does."
        )
    known = KnownSource(with_emptied(plan.tables, emptied))
    if may_need_known_values(plan, known) and not findings.problems:
        part = emptied_part(plan, known, catalogue)
        if part.tables:
            findings.warnings += assess_watching(source, plan.follow or Follow(), name, part).warnings
    return findings


def _problems(plan: Plan, findings: Findings, live: Run | None) -> Iterator[str]:
    if plan.storages:
        yield "A stream would hold the storage of its unique substitutions for good. Choose another technique."
    for table, key in findings.matched_on.items():
        if left_out := [name for name in key if plan.column_map.get(table, {}).get(name, name) is None]:
            yield f"Changes find their row by {table}.{left_out[0]}, which column_map leaves out. Give it a column."
    if not live:
        return
    before = live.plan.content
    shared = sorted(before.treatments.keys() & plan.treatments.keys())

    def route(one: Plan) -> list[object]:
        names = [
            (one.target_tables.get(table), one.column_map.get(table, {}).get(name, name)) for table, name in shared
        ]
        return [one.follow and one.follow.publication, one.target_schema, names]

    if route(before) != route(plan):
        yield f"{live} follows another publication, or into other names. Cancel it first, or leave those as they were."
