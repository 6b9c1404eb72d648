"""Says what a subset does with each table, why a table is large, and what a needed row does not bring."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from governance.errors import listing
from runs.plan import Inflow, SubsetRole, TableEstimate
from runs.subset.graph import SubsetGraph

_MOST_LARGE = 5
_LARGE_SHARE = 0.1
"""A table is large if it has this share of the subset's rows."""


@dataclass(frozen=True)
class SubsetTable:
    name: str
    estimate: TableEstimate
    counted: int | None
    reason: str

    @property
    def role(self) -> SubsetRole:
        return self.estimate.role

    @property
    def rows(self) -> int:
        return self.estimate.rows if self.counted is None else self.counted

    @property
    def rows_in_words(self) -> str:
        if self.counted is not None:
            return f"{self.counted:,}"
        if self.role == SubsetRole.EMPTY:
            return "none"
        if not self.rows:
            return "not known" if self.estimate.source_rows else "none, or not known"
        return self.source_in_words if self.rows == self.estimate.source_rows else about(self.rows)

    @property
    def is_guess(self) -> bool:
        return self.counted is None and self.estimate.is_guess and self.rows > 0

    @property
    def source_in_words(self) -> str:
        return source_rows_in_words(self.estimate.source_rows)


def about(rows: int) -> str:
    """Round an estimate to two digits, so that nobody takes it for a count."""
    return f"about {round(rows, 2 - len(str(rows))):,}"


def source_rows_in_words(rows: int) -> str:
    return f"about {rows:,}" if rows else "none, or not known"


def subset_tables(
    graph: SubsetGraph, estimates: Mapping[str, TableEstimate], counted: Mapping[str, int]
) -> list[SubsetTable]:
    """Return the tables by role, and the largest of each role first."""
    tables = [
        SubsetTable(name, estimate, counted.get(name), " ".join(_reasons(graph, name, estimate)))
        for name, estimate in estimates.items()
    ]
    roles = list(SubsetRole)
    return sorted(tables, key=lambda table: (roles.index(table.role), -table.rows, table.name))


def _through(inflows: tuple[Inflow, ...]) -> str:
    *others, last = dict.fromkeys(inflow.through for inflow in inflows)
    return f"{', '.join(others)} and {last}" if others else last


def _reasons(graph: SubsetGraph, name: str, estimate: TableEstimate) -> Iterator[str]:
    subset = graph.subset
    if graph.tables[name].empty:
        yield "Its rule copies it without rows."
        return
    if estimate.role == SubsetRole.EMPTY:
        yield "No chosen row brings its rows, and no copied row needs one."
        return
    if estimate.role == SubsetRole.START and graph.is_whole(name):
        yield "It is also copied whole."
    if estimate.role == SubsetRole.WHOLE and graph.whole_except(name):
        yield "Rows that refer to a part of the subset come only with it."
    if estimate.chosen_through:
        yield f"Comes through {_through(estimate.chosen_through)}."
    if estimate.role == SubsetRole.COMES_ALONG and all(inflow.cut for inflow in estimate.chosen_through):
        yield "Rows with NULL there do not come along."
    if name in subset.filter:
        yield "A filter narrows it."
    if estimate.needed_through:
        needed = "Needed" if estimate.role == SubsetRole.NEEDED else "More rows may be needed"
        yield f"{needed} through {_through(estimate.needed_through)}."
    if graph.ancestors_of([name]) & subset.exclude.keys():
        yield "Excluded rows are left out."
    if cut := [reference.child_in_words for reference in graph.cut if reference.table == name]:
        yield f"Cut: {listing(cut)}."


def left_behind(graph: SubsetGraph, estimates: Mapping[str, TableEstimate]) -> Iterator[str]:
    """Say which rows do not come with a row that is only needed, such as a product's translations."""
    for name, estimate in estimates.items():
        if not estimate.needed_through:
            continue
        children = {
            reference.table: estimates[reference.table].role
            for reference in graph.from_children[name]
            if reference.table != name and not graph.tables[reference.table].empty
        }
        if empty := [child for child, role in children.items() if role == SubsetRole.EMPTY]:
            yield f"Rows of {name} arrive without their rows in {listing(empty)}."
        along = [child for child, role in children.items() if role == SubsetRole.COMES_ALONG]
        if along and estimate.role != SubsetRole.NEEDED:
            yield f"A row of {name} that is only needed does not bring its rows in {listing(along)}."


def large_tables(graph: SubsetGraph, tables: list[SubsetTable]) -> Iterator[str]:
    """Say why each of the largest tables is large, and which setting would make it smaller."""
    total = sum(table.rows for table in tables)
    large = [table for table in tables if table.rows > max(_LARGE_SHARE * total, 1) or _has_outgrown_start(table)]
    large.sort(key=lambda table: (not _has_outgrown_start(table), -table.rows))
    for table in large[:_MOST_LARGE]:
        if why := " ".join(_why_large(graph, table)):
            yield f"{table.name} gets {table.rows_in_words} rows. {why}"


def _has_outgrown_start(table: SubsetTable) -> bool:
    chosen = table.estimate.rows - table.estimate.needed_rows
    return table.role == SubsetRole.START and bool(table.estimate.needed_through) and table.rows > 2 * chosen


def _why_large(graph: SubsetGraph, table: SubsetTable) -> Iterator[str]:
    name = table.name
    estimate = table.estimate
    a_filter = "a stricter filter" if name in graph.subset.filter else "a filter"
    if estimate.needed_through and (2 * estimate.needed_rows >= estimate.rows or table.role == SubsetRole.START):
        inflows = estimate.needed_through
        yield f"Copied rows need them, through {_through(inflows)}."
        yield _way_out(inflows, _narrowing(graph, inflows[0].table))
    elif table.role == SubsetRole.WHOLE:
        yield f"It is copied whole. For fewer, give it {a_filter}, or list it as needed."
    elif inflows := estimate.chosen_through:
        yield f"They come through {_through(inflows)}."
        # Cutting the only way in would leave the table empty.
        yield _way_out(inflows[1:], f"give it {a_filter}")


def _narrowing(graph: SubsetGraph, name: str) -> str:
    """A filter narrows neither start rows nor needed ones."""
    if name in graph.subset.start:
        return f"start from fewer rows of {name}"
    if graph.is_whole(name):
        return f"list {name} as needed"
    if name in graph.descendants_of(graph.subset.start):
        return f"give {name} a filter"
    return f"narrow the tables that need {name}"


def _way_out(inflows: tuple[Inflow, ...], otherwise: str) -> str:
    cuts = dict.fromkeys(inflow.cut for inflow in inflows if inflow.cut)
    return f"For fewer, cut {' and '.join(cuts)}, or {otherwise}." if cuts else f"For fewer, {otherwise}."
