"""Warns of a subset that is nearly everything, or that is so few people that they will be recognised."""

from collections.abc import Iterator, Mapping

from governance.errors import listing
from runs.plan import Plan, SubsetRole, TableEstimate

NEARLY_ALL = 0.8
FEW_PEOPLE = 20


def subset_warnings(plan: Plan, estimates: Mapping[str, TableEstimate]) -> Iterator[str]:
    # A subset that only excludes is meant to be nearly everything.
    if plan.subset and (plan.subset.start or plan.subset.filter):
        filled = {table.name: estimates[table.name] for table in plan.tables if not table.empty}
        yield from _nearly_everything(filled)
        yield from _few_people(plan, filled)


def _nearly_everything(estimates: Mapping[str, TableEstimate]) -> Iterator[str]:
    counted = [estimate for estimate in estimates.values() if estimate.source_rows]
    rows = sum(estimate.rows for estimate in counted)
    source_rows = sum(estimate.source_rows for estimate in counted)
    if source_rows and rows >= NEARLY_ALL * source_rows:
        yield (
            f"The subset is nearly everything: by estimate, {rows / source_rows:.0%} of the source's rows. "
            "Judge it as a full copy."
        )
        return
    for name, estimate in estimates.items():
        nearly_all = NEARLY_ALL * estimate.source_rows
        if estimate.role == SubsetRole.START and estimate.rows - estimate.needed_rows < nearly_all <= estimate.rows:
            through = listing(inflow.through for inflow in estimate.needed_through)
            yield f"The subset starts from a part of {name}, but may need nearly all of it, through {through}."


def _few_people(plan: Plan, estimates: Mapping[str, TableEstimate]) -> Iterator[str]:
    """The people are in the start tables, unless those hold nothing personal, as a table of tenants may not."""
    personal = {place.table for place, how in plan.treatments.items() if how.info_type and not how.follows}
    starts = [name for name, estimate in estimates.items() if estimate.role == SubsetRole.START]
    along = [name for name, estimate in estimates.items() if estimate.role == SubsetRole.COMES_ALONG]
    tables = [name for name in starts if name in personal] or [name for name in along if name in personal] or starts
    chosen = {name: estimates[name].rows - estimates[name].needed_rows for name in tables}
    few = [f"{rows:,} of {name}" for name, rows in chosen.items() if 0 < rows <= FEW_PEOPLE]
    # One small table among those that come along does not make the people few.
    if few and (tables[0] in starts or max(chosen.values()) <= FEW_PEOPLE):
        yield (
            f"The subset chooses very few rows: about {listing(few)}. A recipient who knows why it was made will "
            "know who these people are, however they are masked, and can read all that is kept about them."
        )
