"""Refuses a subset's condition that cannot be worked out, or that would put an original into the plan."""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import Any

from connections.catalogue import Catalogue, Column, Table
from connections.names import Place
from masking.columns import NUMBERS, ColumnKind
from masking.expressions import parse
from runs.subset.conditions import bind, column_names, names_compared_with_values, names_read, parameters_in, tests_in
from runs.subset.graph import SubsetGraph

_HOLDS = dict.fromkeys(NUMBERS, "numbers") | {ColumnKind.DATE: "dates", ColumnKind.BOOLEAN: "truths"}
_MADE_UP = (ColumnKind.INTEGER, ColumnKind.UUID)


def condition_problems(
    graph: SubsetGraph, catalogue: Catalogue, name: str, condition: str, parameters: Mapping[str, Any]
) -> Iterator[str]:
    table = graph.tables[name].table
    names = column_names(table)
    if unknown := [written for written in names_read(condition) if not names.find(written)]:
        yield from (f"{name} has no column {written}.{names.hint(written, 'condition')}" for written in unknown)
        return
    compared = [Place(name, names.find(written) or written) for written in names_compared_with_values(condition)]
    originals = _Originals(graph, has_files=catalogue.has_files)
    for place in compared:
        if masked := originals.given_away_by(place):
            what = "is masked" if masked == place else f"gives away the masked {masked}"
            yield (
                f"it compares {place}, which {what}, with a value. That would put an original into the plan and the "
                "audit trail. Choose the rows by their id, or by a column that is kept."
            )
    if not set(parameters_in(condition)) <= set(parameters):  # a policy may be checked without its values
        return
    try:
        yield from _type_problems(table, condition, parameters)
    except ValueError as error:
        yield str(error)


def _type_problems(table: Table, condition: str, parameters: Mapping[str, Any]) -> Iterator[str]:
    """Each test is tried by itself, or one that is false would hide those after it."""
    tree = bind(condition, table, parameters, datetime.now(UTC).date())
    parse(tree.sql())  # the values may have made it too long
    kinds = {column.name: ColumnKind.TEXT if column.is_array else column.kind for column in table.columns}
    for test in tests_in(tree):
        expression = parse(test.sql())
        if not expression.suits(kinds):
            said = ", ".join(f"{name} holds {_HOLDS.get(kinds[name], 'texts')}" for name in expression.reads)
            yield (
                f"a value or a parameter does not suit its place{f', where {said}' if said else ''}. "
                "Write numbers like 1234.5, dates like '2024-03-17', and truths as TRUE or FALSE."
            )


class _Originals:
    """This tells which masked column's originals a column holds, or is made from."""

    def __init__(self, graph: SubsetGraph, *, has_files: bool) -> None:
        self._graph = graph
        self._has_files = has_files

    def given_away_by(self, start: Place) -> Place | None:
        """Return a masked column that is no surrogate key: this one, or one from which its values come."""
        seen = {start}
        waiting = [start]
        while waiting:
            place = waiting.pop()
            if self._is_masked(place) and not self._is_surrogate_key(place):
                return place
            made_from = [Place(place.table, name) for name in self._column(place).generated_from or ()]
            # A kept column's values leave anyway, even if its parent table is copied empty.
            parents = [parent for parent in self._parents_of(place) if not self._graph.tables[parent.table].empty]
            new = [other for other in (*made_from, *parents) if other not in seen]
            seen.update(new)
            waiting += new
        return None

    def _column(self, place: Place) -> Column:
        return next(column for column in self._graph.tables[place.table].table.columns if column.name == place.column)

    def _parents_of(self, place: Place) -> list[Place]:
        own = (reference for reference in self._graph.references if reference.table == place.table)
        return [parent for reference in own for child, parent in reference.pairs if child == place]

    def _is_masked(self, place: Place) -> bool:
        """Every column of a table that is copied empty counts, since none of its values may leave."""
        treated = self._graph.tables[place.table]
        how = treated.treatments.get(place.column)
        return treated.empty or bool(how and how.masks)

    def _is_surrogate_key(self, place: Place) -> bool:
        """A surrogate key is a number or a UUID that the application made up to name a row."""
        treated = self._graph.tables[place.table]
        column = self._column(place)
        how = treated.treatments.get(place.column)
        if how and (how.info_type or any(step.technique not in ("key", "case", "keep") for step in how.walk())):
            return False
        if self._has_files:  # which have no types or keys, so only the technique and the references tell
            return bool(how) and any(place in pair for one in self._graph.references for pair in one.pairs)
        if parents := self._parents_of(place):
            return all(self._column(parent).kind in _MADE_UP for parent in parents)
        keys = [key.columns for key in treated.table.unique_keys if key.primary or column.kind == ColumnKind.UUID]
        keys += [key.columns for key in treated.table.foreign_keys]
        keys += [one.parent_columns for one in self._graph.references if one.parent == place.table]
        return column.kind in _MADE_UP and any(place.column in key for key in keys)
