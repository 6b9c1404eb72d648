"""Estimates how many rows a subset gives each table, from the catalogue's row counts. It reads no row.

Rows are taken to be spread evenly over their parents. Excluded rows are not subtracted.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping

from rules.references import Reference
from runs.plan import Inflow, Plan, SubsetRole, TableEstimate
from runs.planning.subset_guesses import ConditionGuesser
from runs.subset.graph import SubsetGraph

_MOST_INFLOWS = 3
_SHARE_MEETING_A_WHEN = 0.5


def estimate_subset(plan: Plan, source_rows: Mapping[str, int]) -> dict[str, TableEstimate]:
    """Return an estimate for each of the plan's tables, or nothing if the plan has no subset."""
    if not plan.subset:
        return {}
    return _Estimator(SubsetGraph(plan.subset, plan.tables, plan.references), source_rows).estimates()


class _Estimator:
    def __init__(self, graph: SubsetGraph, source_rows: Mapping[str, int]) -> None:
        self._graph = graph
        self._source_rows = {name: source_rows.get(name, 0) for name in graph.tables}
        self._filters = {
            name: ConditionGuesser(graph, name, source_rows).guess(condition)
            for name, condition in graph.subset.filter.items()
        }
        self._chosen: dict[str, float] = {}
        self._chosen_by: dict[str, dict[Reference, float]] = defaultdict(dict)
        self._needed_by: dict[str, dict[Reference, float]] = defaultdict(dict)
        self._guessed: set[str] = set()

    def estimates(self) -> dict[str, TableEstimate]:
        graph = self._graph
        for name in reversed(_children_first(graph, graph.subset.start)):
            self._choose(name)
        order = _children_first(graph, graph.tables)
        # One pass is enough unless references form a cycle.
        reached = -1
        while reached != len(self._needed_by):
            reached = len(self._needed_by)
            for name in order:
                self._need_parents_of(name)
        return {name: self._estimate(name) for name in graph.tables}

    def _share_of(self, name: str, rows: float) -> float:
        return min(rows / self._source_rows[name], 1) if self._source_rows[name] else 0

    def _start_rows(self, name: str) -> float:
        start = self._graph.subset.start[name]
        guess = ConditionGuesser(self._graph, name, self._source_rows).guess(start.where)
        if not guess.is_certain:
            self._guessed.add(name)
        if not self._source_rows[name] and guess.most_rows is None:
            return start.rows or 0
        meeting = guess.rows_of(self._source_rows[name])
        rows = min(meeting * (start.percent or 100) / 100, start.rows or math.inf)
        return max(rows, 1) if meeting else 0

    def _choose(self, name: str) -> None:
        graph = self._graph
        narrowing = self._filters.get(name)
        comes_along = not narrowing or narrowing.most_rows != 0
        references = [
            reference
            for reference in graph.to_parents[name]
            if comes_along and reference.parent in self._chosen and graph.brings_children(reference)
        ]
        if not references and name not in graph.subset.start:
            return
        # Two references to one table, as a buyer's and a seller's, bring different rows.
        # References to two tables, as to an order and to its customer, mostly bring the same ones.
        by_parent: dict[str, float] = defaultdict(float)
        for reference in references:
            rows = self._source_rows[name] * self._share_of(reference.parent, self._chosen[reference.parent])
            rows *= _share_referring(reference) * (narrowing.share if narrowing else 1)
            self._chosen_by[name][reference] = rows
            by_parent[reference.parent] += rows
            is_even = self._source_rows[reference.parent] and reference.parent not in self._guessed
            may_refer_to_nothing = reference.when or self._column_to_cut(reference)
            if narrowing or may_refer_to_nothing or len(references) > 1 or not is_even:
                self._guessed.add(name)
        started = self._start_rows(name) if name in graph.subset.start else 0
        self._chosen[name] = started + max(by_parent.values(), default=0)

    def _whole_rows(self, name: str) -> float:
        if not self._graph.is_whole(name):
            return 0
        rows = (
            self._filters[name].rows_of(self._source_rows[name]) if name in self._filters else self._source_rows[name]
        )
        return rows * (1 - _SHARE_MEETING_A_WHEN) if self._graph.whole_except(name) else rows

    def _own_rows(self, name: str) -> float:
        """Return the rows that the table has before any is needed."""
        return min(self._chosen.get(name, 0) + self._whole_rows(name), self._source_rows[name] or math.inf)

    def _rows(self, name: str) -> float:
        own = self._own_rows(name)
        missed = math.prod(1 - self._share_of(name, rows) for rows in self._needed_by.get(name, {}).values())
        return own + max(self._source_rows[name] - own, 0) * (1 - missed)

    def _role(self, name: str) -> SubsetRole:
        if self._graph.tables[name].empty:
            return SubsetRole.EMPTY
        if name in self._graph.subset.start:
            return SubsetRole.START
        if self._graph.is_whole(name) and not (name in self._filters and self._filters[name].most_rows == 0):
            return SubsetRole.WHOLE
        if name in self._chosen:
            return SubsetRole.COMES_ALONG
        return SubsetRole.NEEDED if name in self._needed_by else SubsetRole.EMPTY

    def _need_parents_of(self, name: str) -> None:
        graph = self._graph
        if self._role(name) == SubsetRole.EMPTY:
            return
        chosen_by = self._chosen_by[name]
        for reference in graph.to_parents[name]:
            parent = reference.parent
            if graph.tables[parent].empty or graph.is_whole_without_conditions(parent):
                continue
            referring = self._rows(name)
            if parent == name:
                referring = self._own_rows(name)
            elif reference in chosen_by:
                twins = [rows for other, rows in chosen_by.items() if other.parent == parent and other != reference]
                referring += sum(twins) - self._chosen[name]
                is_only_chosen = not twins and name not in graph.subset.start and self._role(name) != SubsetRole.WHOLE
                if is_only_chosen and name not in self._needed_by:
                    continue
            referring = max(referring, 0) * _share_referring(reference)
            self._needed_by[parent][reference] = _distinct(referring, self._source_rows[parent])

    def _estimate(self, name: str) -> TableEstimate:
        role = self._role(name)
        source_rows = self._source_rows[name]
        if role == SubsetRole.EMPTY:
            return TableEstimate(role=role, source_rows=source_rows)
        rows = _whole_number(self._rows(name))
        needed_rows = rows - _whole_number(self._own_rows(name))
        is_complete = self._graph.is_whole_without_conditions(name)
        is_guess = name in self._guessed or role == SubsetRole.WHOLE or name in self._needed_by
        return TableEstimate(
            role=role,
            rows=rows,
            needed_rows=needed_rows,
            source_rows=source_rows,
            is_guess=is_guess and not is_complete,
            chosen_through=() if is_complete else self._inflows(self._chosen_by[name], name),
            needed_through=self._inflows(self._needed_by.get(name, {}), name),
        )

    def _inflows(self, rows_by_reference: Mapping[Reference, float], name: str) -> tuple[Inflow, ...]:
        inflows = [
            Inflow(
                through=reference.child_in_words,
                table=reference.parent if reference.table == name else reference.table,
                rows=_whole_number(rows),
                cut=self._column_to_cut(reference),
            )
            for reference, rows in rows_by_reference.items()
        ]
        return tuple(sorted(inflows, key=lambda inflow: (-inflow.rows, bool(inflow.cut)))[:_MOST_INFLOWS])

    def _column_to_cut(self, reference: Reference) -> str:
        """A column that refers only in some rows holds other values too, so a cut of it is never advised."""
        if reference.when:
            return ""
        for column in self._graph.tables[reference.table].table.stored_columns:
            if column.name in reference.columns and column.nullable:
                return f"{reference.table}.{column.name}"
        return ""


def _share_referring(reference: Reference) -> float:
    return _SHARE_MEETING_A_WHEN if reference.when else 1


def _distinct(referring: float, parents: int) -> float:
    """Return how many parents so many rows refer to, if each picks one at random."""
    return -parents * math.expm1(-referring / parents) if parents else 0


def _whole_number(rows: float) -> int:
    return max(round(rows), 1) if rows > 1e-9 else 0


def _children_first(graph: SubsetGraph, roots: Iterable[str]) -> list[str]:
    """Order these tables and their descendants so that, cycles apart, each comes before those that it refers to."""
    order = []
    seen = set()
    waiting = [(name, False) for name in roots]
    while waiting:
        name, are_children_done = waiting.pop()
        if are_children_done:
            order.append(name)
        elif name not in seen:
            seen.add(name)
            waiting.append((name, True))
            waiting += [(reference.table, False) for reference in graph.from_children[name]]
    return order
