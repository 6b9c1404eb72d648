"""The third step of planning asks whether the target can take the masked tables."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from connections.catalogue import SchemaObject
from connections.names import Place
from connections.opening import (
    assess_target,
)
from connections.services import replica_sources
from connections.stores.findings import Findings
from connections.stores.loading import Loading
from governance.errors import Problems, collecting, refuse_if
from rules.resolution.resolver import Resolution
from runs.plan import Plan
from runs.planning import delphix as handover
from runs.planning.column_limits import column_problems
from runs.planning.context import PlanningContext
from runs.planning.inspection import Inspection
from runs.planning.resolving import Resolved
from runs.planning.streams import assess_following, name_collisions


@dataclass(frozen=True)
class Assessment:
    loading: Loading
    objects: tuple[SchemaObject, ...]
    """These are the source's schema objects that reach the target."""
    findings: Findings


def assess(inspection: Inspection, resolved: Resolved, context: PlanningContext, problems: Problems) -> Assessment:
    """Work out how the tables are loaded, and add to `problems` whatever would keep them from loading."""
    bound = inspection.bound
    catalogue = resolved.catalogue
    resolution = resolved.resolution
    loading = inspection.trail.pinned(bound.loading(catalogue, resolution.matched.empty, problems))
    arriving = catalogue
    if inspection.delphix_settings:
        loading = handover.with_table_names(loading, bound, inspection.delphix_settings, catalogue)
        arriving = handover.as_returned(catalogue.tables, catalogue)

    findings = Findings()
    if inspection.target_identity:
        guarded = loading.model_copy(update={"replica_sources": replica_sources()})
        with collecting(problems, f"Target {inspection.target}"):
            findings = assess_target(inspection.target, arriving, guarded)
    if live := inspection.live:
        findings = Findings(targets=findings.targets, warnings=[f"This plan goes on with the stream of {live}."])
        problems += name_collisions(inspection.target, catalogue, loading, live)
    if context.ahead_like:  # the target may not have had its own migration yet
        findings.warnings += findings.problems
    else:
        problems += findings.problems
    problems += _unmatchable(resolution, findings.matched_on)
    problems += column_problems(resolution.tables, catalogue, findings.counters)
    return Assessment(loading, arriving.objects, findings)


def assess_stream(plan: Plan, inspection: Inspection, resolved: Resolved) -> list[str]:
    """Refuse a plan whose source cannot be followed into its target, or else return the stream's warnings."""
    findings = assess_following(
        plan, resolved.catalogue, resolved.found_in_empty_tables, inspection.source, inspection.target, inspection.live
    )
    refuse_if([*findings.problems, *_unmatchable(resolved.resolution, findings.matched_on)])
    return findings.warnings


def _unmatchable(resolution: Resolution, matched_on: Mapping[str, tuple[str, ...]]) -> Iterator[str]:
    for treated in resolution.tables:
        for name in matched_on.get(treated.name, ()):
            how = treated.treatments.get(name)
            if how and not (how.declaration.one_to_one or how.declaration.one_to_one_per_subject):
                yield (
                    f"Rows are matched on {Place(treated.name, name)}, but {how.technique} may give two rows one "
                    "value. Use a one-to-one technique such as key, or other columns in match_on."
                )
