"""The second step of planning decides how each column is treated, and pins what those treatments need."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

from connections.catalogue import Catalogue, Labels, selection
from connections.models import Connection, Side
from connections.names import Place
from connections.opening import (
    read_catalogue,
)
from connections.services import identify, named_connection
from governance.errors import Problems, Refusal, collecting
from masking.info_types import InfoType
from rules.discovery.plan_checks import DiscoveredColumns
from rules.resolution.profiles import failures
from rules.resolution.resolver import Resolution
from runs.handover.expectations import handed_over
from runs.jobs.parameters import BoundJob
from runs.models import Pause, Run
from runs.plan import Delphix
from runs.planning import delphix as handover
from runs.planning.context import PlanningContext
from runs.planning.inspection import Inspection
from runs.planning.pending_changes import PendingChanges, places_of
from runs.planning.pins import Pins, pin
from runs.planning.subset_trials import try_conditions
from runs.planning.subsets import resolve_subset
from runs.planning.table_choice import unmatched
from runs.planning.trails import rules_for
from runs.subset.settings import Subset


@dataclass(frozen=True)
class Resolved:
    catalogue: Catalogue
    """This is the structure that the plan is for. Ahead of a migration, it is the coming one."""
    resolution: Resolution
    discovered: DiscoveredColumns
    pending: PendingChanges
    """These are the pending schema changes that the rules depend on."""
    migrating: set[Place]
    """These are the tables and columns that the coming migration adds or drops."""
    pins: Pins
    profiles: tuple[str, ...]
    delphix: Delphix | None
    subset: Subset | None

    @property
    def found_in_empty_tables(self) -> dict[str, dict[str, InfoType]]:
        """Return what discovery found in the tables that are copied empty, by table and column."""
        tables: dict[str, dict[str, InfoType]] = defaultdict(dict)
        for place, finding in self.discovered.sensitive.items():
            if finding.label and place.table in self.resolution.matched.empty:
                tables[place.table][place.column] = finding.label
        return tables


def resolve(inspection: Inspection, context: PlanningContext, problems: Problems) -> Resolved:
    """Match the rules to the source's columns, and add to `problems` whatever is wrong with them."""
    bound = inspection.bound
    catalogue = inspection.catalogue
    pending = PendingChanges.known(inspection.source_identity, inspection.job, context.task)
    migrating: set[Place] = set()
    if context.ahead_like:
        catalogue = _coming_catalogue(bound, context.ahead_like, inspection.catalogue)
        migrating = places_of(inspection.catalogue.tables) ^ places_of(catalogue.tables)
        pending.places |= migrating
    elif _expects_drift(inspection, context) and inspection.last_approved and not problems and not catalogue.problems:
        pending.absorb_drift(bound, rules_for(bound, catalogue), catalogue, inspection.last_approved)
    references = [] if inspection.is_masked else bound.references
    rules, references, pending = pending.applied(rules_for(bound, catalogue), references, catalogue, bound.tables)

    discovered = DiscoveredColumns(inspection.aliases, catalogue)
    found = {place: finding.label for place, finding in discovered.sensitive.items()}
    labels = _labels(inspection.last_approved, inspection.aliases, catalogue)
    resolution = Resolution(catalogue, rules, selection(bound.tables), labels, found, references=references)
    delphix = None
    if inspection.delphix_settings:
        resolution.tables = handed_over(resolution.tables)
        identities = (inspection.source_identity, inspection.target_identity)
        with collecting(problems):
            delphix = handover.plan_handover(bound, inspection.delphix_settings, catalogue, identities)
    if not (catalogue.tables or catalogue.problems or bound.tables):
        problems.append(f"Source {bound.source} has no tables or files that maskgov reads. Check its address.")
    problems += [*catalogue.problems, *unmatched(bound.tables, bound.mask_rules, catalogue)]
    problems += resolution.findings.problems
    problems += [*discovered.problems(resolution), *inspection.trail.unknown_encodings(resolution.tables)]

    subset = None
    if inspection.job.subset and not catalogue.problems:
        written = inspection.job.written_subset
        subset = resolve_subset(
            written, catalogue, resolution.tables, resolution.subset_references, bound.values, problems
        )
        if not problems and not context.ahead_like:  # the source may not have the coming columns yet
            try_conditions(subset, resolution.tables, bound, inspection.key.open(), problems)

    pins = pin(resolution.tables, bound, inspection.key.open(), inspection.target_identity, problems)
    profiles = tuple(sorted({profile for alias in inspection.aliases for profile in alias.profiles}))
    problems += _profile_problems(profiles, resolution, discovered, pins)
    return Resolved(catalogue, resolution, discovered, pending, migrating, pins, profiles, delphix, subset)


def _expects_drift(inspection: Inspection, context: PlanningContext) -> bool:
    # Whoever asks for a paused stream's next plan gets the suggestions that its own request had.
    live = inspection.live
    awaits_plan = bool(live and live.stream and live.stream.pause == Pause.PLAN)
    return context.is_scheduled or context.has_drifted or awaits_plan


def _profile_problems(
    profiles: tuple[str, ...], resolution: Resolution, discovered: DiscoveredColumns, pins: Pins
) -> Iterator[str]:
    inside = {place: finding.inside for place, finding in discovered.sensitive.items()}
    for name in profiles:
        yield from failures(name, resolution.tables, inside, pins.for_text.templates)
    for other in pins.sources:
        if other.profiles:
            yield f"{other} has a profile, so its values may not serve as a dictionary. Upload invented ones."


def _coming_catalogue(bound: BoundJob, like: str, present: Catalogue) -> Catalogue:
    other = named_connection(like, Side.SOURCE)
    identify(other)
    coming = read_catalogue(other, selection(bound.tables))
    if coming.store != present.store:
        raise Refusal(f"{other} is {coming.store}, so it cannot show the coming structure of {present.store}.")
    return coming.model_copy(update={"row_estimates": present.row_estimates})


def _labels(last: Run | None, aliases: list[Connection], catalogue: Catalogue) -> Labels:
    """Return the columns' known info types, from the last approved plan and from the inventories.

    A column that was masked as phone numbers does not stop holding them because its rule becomes `keep`.
    """
    labels: dict[str, dict[str, InfoType | None]] = defaultdict(dict)
    present = places_of(catalogue.tables)
    for place, how in last.plan.content.treatments.items() if last else ():
        if how.info_type and not how.follows and place in present:
            labels[place.table][place.column] = how.info_type
    for table, columns in chain.from_iterable(alias.labels.items() for alias in aliases):
        labels[table] |= columns
    return labels
