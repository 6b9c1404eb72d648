"""Gathers what a page shows of a subset's tables."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from runs.plan import Plan, PlanNotes, SubsetRole
from runs.review.subset_drawing import Drawing, drawing_of
from runs.review.subset_tables import SubsetTable, about, large_tables, left_behind, subset_tables
from runs.subset.graph import SubsetGraph


@dataclass(frozen=True)
class SubsetSection:
    tables: list[SubsetTable]
    drawing: Drawing
    emptied: list[str]
    """These tables come out empty because of the subset, and not by their rules."""
    left_behind: list[str]
    large: list[str]
    is_counted: bool

    @property
    def summary(self) -> str:
        rows = sum(table.rows for table in self.tables)
        source_rows = sum(table.estimate.source_rows for table in self.tables)
        roles = Counter(table.role.label.lower() for table in self.tables)
        tables = f"Tables: {', '.join(f'{role} {count:,}' for role, count in roles.items())}."
        if not source_rows:
            return tables
        copied = f"{rows:,}" if self.is_counted else about(rows).capitalize()
        return f"{copied} rows, of {about(source_rows)} in the source. {tables}"


def subset_section(plan: Plan, notes: PlanNotes, counted: Mapping[str, int]) -> SubsetSection | None:
    if not (plan.subset and notes.subset_estimates):
        return None
    graph = SubsetGraph(plan.subset, plan.tables, plan.references)
    tables = subset_tables(graph, notes.subset_estimates, counted)
    return SubsetSection(
        tables=tables,
        drawing=drawing_of(graph, tables),
        emptied=[table.name for table in tables if _is_emptied(graph, table)],
        left_behind=list(left_behind(graph, notes.subset_estimates)),
        large=list(large_tables(graph, tables)),
        is_counted=bool(counted),
    )


def _is_emptied(graph: SubsetGraph, table: SubsetTable) -> bool:
    has_lost_all = table.counted == 0 and table.estimate.source_rows > 0
    return not graph.tables[table.name].empty and (table.role == SubsetRole.EMPTY or has_lost_all)
