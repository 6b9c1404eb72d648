"""The references between a plan's tables, and what a subset does along each."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import product

from connections.names import Place
from masking.step import MaskingStep
from rules.references import Reference
from rules.treatment import TreatedTable
from runs.subset.settings import Subset


def with_heirs(tables: Sequence[TreatedTable]) -> Callable[[str], list[str]]:
    """Return a function that gives a table's name, and those of the tables that inherit from it.

    A query of a PostgreSQL table returns the rows of its heirs, so what is said of it holds for them too.
    """
    heirs: dict[str, set[str]] = defaultdict(set)
    for treated in tables:
        for column in treated.table.columns:
            for parent in column.inherited_from:
                heirs[parent].add(treated.name)
    return lambda table: [table, *sorted(_reached([table], heirs.__getitem__) - {table})]


def references_between(tables: Sequence[TreatedTable], written: Iterable[Reference]) -> dict[Reference, Reference]:
    """Return the foreign keys and the ruleset's references that have both ends among these tables.

    Each is mapped to the one that it is inherited from, or to itself.
    """
    family_of = with_heirs(tables)
    found: dict[Reference, Reference] = {}

    def add(origin: Reference, parents: list[str]) -> None:
        for table, parent in product(family_of(origin.table), parents):
            found.setdefault(origin.model_copy(update={"table": table, "parent": parent}), origin)

    for treated in tables:
        for key in treated.table.foreign_keys:
            # A foreign key may join a column to itself, which a ruleset's reference may not.
            declared = Reference.model_construct(
                table=treated.name, columns=key.columns, parent=key.parent, parent_columns=key.parent_columns
            )
            add(declared, [key.parent])  # it cannot lead to a row of an heir
    for reference in written:
        add(reference, family_of(reference.parent))
    names = {treated.name for treated in tables}
    return {one: origin for one, origin in found.items() if one.table in names and one.parent in names}


class SubsetGraph:
    """The subset must have the source's own names, as a plan's has."""

    def __init__(self, subset: Subset, tables: Sequence[TreatedTable], written: Iterable[Reference]) -> None:
        self.subset = subset
        self.tables = {treated.name: treated for treated in tables}
        self.origin_of = references_between(tables, written)
        self.references = list(self.origin_of)
        self._cut_places = set(subset.cut)
        self._descendants: dict[str, set[str]] = {}
        self.cut = [reference for reference in self.references if self.cut_columns(reference)]
        self.to_parents: dict[str, list[Reference]] = defaultdict(list)
        """By table, its own references that are followed."""
        self.from_children: dict[str, list[Reference]] = defaultdict(list)
        """By table, the references to it that are followed."""
        for reference in self.references:
            if not self.cut_columns(reference):
                self.to_parents[reference.table].append(reference)
                self.from_children[reference.parent].append(reference)

    def cut_columns(self, reference: Reference) -> list[str]:
        return [name for name in reference.columns if str(Place(reference.table, name)) in self._cut_places]

    def ancestors_of(self, tables: Iterable[str]) -> set[str]:
        """Return these tables, and all that they refer to, to any depth."""
        return _reached(tables, lambda table: (reference.parent for reference in self.to_parents[table]))

    def descendants_of(self, tables: Iterable[str]) -> set[str]:
        """Return these tables, and all that refer to them, to any depth."""
        return _reached(tables, lambda table: (reference.table for reference in self.from_children[table]))

    @cached_property
    def consulted(self) -> set[str]:
        """The tables whose rows are looked at. One that is copied empty may still join two others."""
        return self.ancestors_of(name for name, treated in self.tables.items() if not treated.empty)

    @cached_property
    def _below_start(self) -> set[str]:
        return self.descendants_of(self.subset.start)

    def brings_children(self, reference: Reference) -> bool:
        """Tell whether a chosen parent chooses the rows that refer to it. A start table gets none along a cycle."""
        if reference.table not in self.consulted:
            return False
        if reference.table not in self.subset.start:
            return True
        if reference.table not in self._descendants:
            self._descendants[reference.table] = self.descendants_of([reference.table])
        return reference.parent not in self._descendants[reference.table]

    def is_whole(self, table: str) -> bool:
        """Tell whether the table is copied whole, less what its filter, its exceptions and `exclude` drop."""
        subset = self.subset
        if self.tables[table].empty or table in subset.needed:
            return False
        if table in subset.whole or not subset.start:
            return True
        if table in subset.start or self._has_own_mask(table):
            return False
        return all(reference.when for reference in self._toward_start(table))

    def whole_except(self, table: str) -> list[str]:
        """Return the conditions of the rows of a whole table that come only with their parents."""
        if table in self.subset.whole:
            return []
        return [reference.when for reference in self._toward_start(table) if reference.when]

    def is_whole_without_conditions(self, table: str) -> bool:
        return self.is_whole(table) and table not in self.subset.filter and not self.whole_except(table)

    def _toward_start(self, table: str) -> list[Reference]:
        return [reference for reference in self.to_parents[table] if reference.parent in self._below_start]

    def _has_own_mask(self, table: str) -> bool:
        return table in self._masked_tables

    @cached_property
    def _masked_tables(self) -> set[str]:
        following = {child for reference in self.references for child, _ in reference.pairs}
        following |= {
            Place(name, column)
            for name, treated in self.tables.items()
            for key in treated.table.foreign_keys
            for column in key.columns
        }
        return {
            name
            for name, treated in self.tables.items()
            for column, how in treated.columns
            if _replaces_values(how) and Place(name, column.name) not in following
        }


def _replaces_values(step: MaskingStep) -> bool:
    if step.technique == "case":
        return any(map(_replaces_values, step.inner_steps))
    return step.masks and not step.declaration.finds


def _reached(start: Iterable[str], neighbours: Callable[[str], Iterable[str]]) -> set[str]:
    found = set(start)
    waiting = list(found)
    while waiting:
        new = set(neighbours(waiting.pop())) - found
        found |= new
        waiting += new
    return found
