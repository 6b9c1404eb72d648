"""Matches a job's subset to the source's tables, and refuses one that cannot work or that would quote an original."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from connections.catalogue import Catalogue
from connections.names import Names, Place
from governance.errors import Problems
from rules.references import Reference
from rules.treatment import TreatedTable
from runs.planning.subset_conditions import condition_problems
from runs.subset.graph import SubsetGraph, references_between, with_heirs
from runs.subset.settings import Subset

Value = TypeVar("Value")


def resolve_subset(
    written: Subset,
    catalogue: Catalogue,
    tables: Sequence[TreatedTable],
    references: Sequence[Reference],
    parameters: Mapping[str, Any],
    problems: Problems,
) -> Subset:
    """Return the subset under the source's own names, and add to `problems` whatever is wrong with it."""
    names = _SubsetNames(catalogue, tables, problems)
    subset = Subset(
        start=names.by_table("start", written.start),
        filter=names.by_table("filter", written.filter),
        exclude=names.by_table("exclude", written.exclude),
        cut=names.cut_columns(written.cut, list(references_between(tables, references))),
        whole=tuple(sorted(names.by_table("whole", dict.fromkeys(written.whole)))),
        needed=tuple(sorted(names.by_table("needed", dict.fromkeys(written.needed)))),
    )
    graph = SubsetGraph(subset, tables, references)
    for setting, table, condition in subset.conditions():
        about = f"The subset's {setting} for {table}"
        problems += [f"{about}: {why}" for why in condition_problems(graph, catalogue, table, condition, parameters)]
    problems += _table_problems(graph, catalogue)
    if subset.exclude:
        problems += _untraceable(graph, references)
    return subset


class _SubsetNames:
    def __init__(self, catalogue: Catalogue, tables: Sequence[TreatedTable], problems: Problems) -> None:
        self._ignores_case = catalogue.ignores_case
        self._tables = {treated.name: treated.table for treated in tables}
        self._names = Names(self._tables, ignore_case=self._ignores_case)
        self._problems = problems
        self._with_heirs = with_heirs(tables)

    def by_table(self, setting: str, written: Mapping[str, Value]) -> dict[str, Value]:
        own: dict[str, Value] = {}
        for name, value in written.items():
            if not (table := self._names.find(name)):
                hint = self._names.hint(name, "entry")
                self._problems.append(f"The subset's {setting} names {name}, which the job does not copy.{hint}")
            elif table in own:
                self._problems.append(f"The subset's {setting} names {table} twice. Remove one.")
            else:
                own[table] = value
        found = dict(own)
        for table, value in own.items():
            for heir in self._with_heirs(table):
                if found.setdefault(heir, value) != value:
                    self._problems.append(
                        f"The subset's {setting} names both {table} and {heir}, which inherits from it. Remove one."
                    )
        return found

    def cut_columns(self, written: Iterable[str], references: Sequence[Reference]) -> tuple[str, ...]:
        referring = {str(child): child for reference in references for child, _ in reference.pairs}
        names = Names(referring, ignore_case=self._ignores_case)
        referred = {parent for reference in references for _, parent in reference.pairs}
        found = set()
        for name in written:
            if not (spelt := names.find(name)):
                self._problems.append(
                    f"The subset cuts {name}, which is no column that refers to a table of the job."
                    f"{names.hint(name, 'entry')}"
                )
                continue
            for table in self._with_heirs(referring[spelt].table):
                place = Place(table, referring[spelt].column)
                self._problems.extend(self._cut_problems(place, is_referred_to=place in referred))
                found.add(str(place))
        return tuple(sorted(found))

    def _cut_problems(self, place: Place, *, is_referred_to: bool) -> Iterator[str]:
        table = self._tables[place.table]
        column = next(column for column in table.columns if column.name == place.column)
        must_differ = any(not key.nulls_distinct and place.column in key.columns for key in table.unique_keys)
        way_out = f"Remove the cut, and give {place.table} a filter, or copy its parent whole."
        if not column.nullable or column.is_generated or must_differ or place.column in table.primary_key:
            yield f"The subset cuts {place}, which cannot be set to NULL. {way_out}"
        elif is_referred_to:
            yield f"The subset cuts {place}, but other rows refer to that column, and would lose it. {way_out}"


def _table_problems(graph: SubsetGraph, catalogue: Catalogue) -> Iterator[str]:
    subset = graph.subset
    for name in sorted(set(subset.whole) & set(subset.needed)):
        yield f"The subset names {name} as both whole and needed. Remove one."
    for name in subset.whole:
        if graph.tables[name].empty:
            yield f"The subset wants {name} whole, but the rules copy it empty. Give it rules, or remove it from whole."
    searched = graph.descendants_of([*subset.start, *subset.exclude]) & graph.consulted
    for name in sorted(searched & catalogue.unreadable.keys()):
        if graph.tables[name].empty:
            yield f"The subset must read the keys of {name}, but cannot. {catalogue.unreadable[name]}"
    for reference in graph.references:
        for place in (place for pair in reference.pairs for place in pair):
            columns = graph.tables[place.table].table.columns
            if any(column.name == place.column and column.is_array for column in columns):
                yield f"A subset cannot follow a reference in an array, as {place} is. Remove one of the two."


def _untraceable(graph: SubsetGraph, written: Sequence[Reference]) -> Iterator[str]:
    """A row may refer to an excluded one through a table that the job leaves out."""
    for name in sorted(graph.consulted):
        parents = {key.parent for key in graph.tables[name].table.foreign_keys}
        parents |= {reference.parent for reference in written if reference.table == name}
        for parent in sorted(parents - graph.tables.keys()):
            yield (
                f"{name} refers to {parent}, which the job leaves out, so the subset cannot tell whether its rows lead "
                f"to excluded ones. Add {parent} to the job's tables. Its rule may be empty."
            )
