"""Matches a job's subset to the source's tables, and refuses one that cannot work or that would quote an original."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, TypeVar

from connections.catalogue import Catalogue, Column
from connections.names import Names, Place
from governance.errors import Problems
from masking.columns import ColumnKind
from rules.references import Reference
from rules.treatment import TreatedTable
from runs.subset.conditions import bind, column_names, names_compared_with_values, names_read
from runs.subset.graph import SubsetGraph, references_between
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
        cut=names.cut_columns(written.cut, references_between(tables, references)),
        whole=tuple(sorted(names.by_table("whole", dict.fromkeys(written.whole)))),
        needed=tuple(sorted(names.by_table("needed", dict.fromkeys(written.needed)))),
    )
    graph = SubsetGraph(subset, tables, references)
    for setting, table, condition in subset.conditions():
        about = f"The subset's {setting} for {table}"
        problems += [f"{about}: {why}" for why in _condition_problems(graph, table, condition, parameters)]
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
        self._heirs: dict[str, set[str]] = defaultdict(set)
        for table in self._tables.values():
            for column in table.columns:
                for parent in column.inherited_from:
                    self._heirs[parent].add(table.name)

    def _with_heirs(self, table: str) -> list[str]:
        """A query of a PostgreSQL table returns the rows of the tables that inherit from it, so those count too."""
        return [table, *(name for heir in sorted(self._heirs[table]) for name in self._with_heirs(heir))]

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
        found = set()
        for name in written:
            if not (spelt := names.find(name)):
                self._problems.append(
                    f"The subset cuts {name}, which is no column that refers to a table of the job."
                    f"{names.hint(name, 'entry')}"
                )
                continue
            place = referring[spelt]
            column = next(column for column in self._tables[place.table].columns if column.name == place.column)
            if not column.nullable or column.is_generated:
                self._problems.append(
                    f"The subset cuts {place}, which cannot be set to NULL. Remove the cut, and give {place.table} "
                    "a filter, or copy its parent whole."
                )
            found.add(spelt)
        return tuple(sorted(found))


def _condition_problems(graph: SubsetGraph, name: str, condition: str, parameters: Mapping[str, Any]) -> Iterator[str]:
    table = graph.tables[name].table
    names = column_names(table)
    if unknown := [written for written in names_read(condition) if not names.find(written)]:
        yield from (f"{name} has no column {written}.{names.hint(written, 'condition')}" for written in unknown)
        return
    try:
        bind(condition, table, parameters, datetime.now(UTC).date())
    except ValueError as error:
        yield str(error)
    columns = {column.name: column for column in table.columns}
    for written in dict.fromkeys(names_compared_with_values(condition)):
        column = columns[names.find(written) or written]
        if _is_masked(graph.tables[name], column) and not _is_surrogate_key(graph, Place(name, column.name)):
            yield (
                f"it compares {Place(name, column.name)}, which is masked, with a value. That would put an original "
                "into the plan and the audit trail. Choose the rows by their id, or by a column that is kept."
            )


def _is_masked(treated: TreatedTable, column: Column) -> bool:
    """Every column of a table that is copied empty counts, since none of its values may leave."""
    names = column.generated_from or (column.name,)
    return treated.empty or any(how.masks for name in names if (how := treated.treatments.get(name)))


def _is_surrogate_key(graph: SubsetGraph, place: Place) -> bool:
    """A surrogate key is a number or a UUID that the application made up to name a row."""
    treated = graph.tables[place.table]
    column = next(column for column in treated.table.columns if column.name == place.column)
    in_keys = {
        name
        for key in treated.table.unique_keys
        if key.primary or column.kind == ColumnKind.UUID
        for name in key.columns
    }
    in_keys |= {name for key in treated.table.foreign_keys for name in key.columns}
    is_key = place.column in in_keys or any(place in pair for one in graph.references for pair in one.pairs)
    has_no_keys = not treated.table.unique_keys  # a file, where only the technique tells
    is_made_up = column.kind in (ColumnKind.INTEGER, ColumnKind.UUID)
    how = treated.treatments.get(place.column)
    if not how:
        return is_key and is_made_up
    is_keyed = all(step.technique in ("key", "case", "keep") for step in how.walk())
    return is_keyed and not how.info_type and is_key and (is_made_up or has_no_keys)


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
