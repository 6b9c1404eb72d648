"""Pairs a copy's tables and columns with a database's, and says where they do not agree."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property

import polars as pl

from connections.catalogue import Catalogue, Column, Counters, Table
from connections.names import Names, Place
from connections.stores.findings import Findings
from connections.stores.loading import Load, Loading
from connections.stores.portable import Misfit, Portable
from connections.stores.writing import Loader, Writer
from governance.errors import Refusal, listing


@dataclass(frozen=True)
class Present:
    """A table that the target has."""

    table: Table
    with_defaults: frozenset[str] = frozenset()


@dataclass
class Mapped:
    source: Table
    name: str
    is_new: bool
    """Whether the run creates the table."""
    pairs: dict[str, Column] = field(default_factory=dict)
    """The target's column for each of the source's that is loaded."""
    match_on: tuple[str, ...] = ()
    """The columns by which rows are matched, under the target's names."""

    @property
    def columns(self) -> list[str]:
        return [column.name for column in self.pairs.values()]

    @cached_property
    def positions(self) -> list[int]:
        return [number for number, column in enumerate(self.source.stored_columns) if column.name in self.pairs]

    def renamed(self, names: Sequence[str]) -> tuple[str, ...] | None:
        return tuple(self.pairs[name].name for name in names) if set(names) <= set(self.pairs) else None

    def fit(self, values: pl.Series, column: Column) -> pl.Series:
        if not (target := self.pairs.get(column.name)):
            return values
        with self.fitting(column):
            return Portable.of(target).fit(values)

    @contextmanager
    def fitting(self, column: Column) -> Iterator[None]:
        try:
            yield
        except Misfit as misfit:
            target = self.pairs[column.name]
            raise Refusal(
                f"{Place(self.source.name, column.name)} has {misfit}. "
                f"It does not fit {Place(self.name, target.name)}, "
                f"which is {target.type}: change that column, or the rule."
            ) from None


def bare_name(table: str, catalogue: Catalogue) -> tuple[str, str]:
    """Return a table's schema, if it has one, and its own name. A file's name loses its folder and endings."""
    if catalogue.has_files:
        return "", file_stem(table)
    schema, _, name = table.partition(".")
    return (schema, name) if catalogue.has_schemas and name else ("", table)


def file_and_sheet(name: str) -> tuple[str, str]:
    found = re.fullmatch(r"(?is)(.*?\.xlsx)#(.+)", name)
    return (found[1], found[2]) if found else (name, "")


def file_stem(name: str) -> str:
    path, sheet = file_and_sheet(name)
    return sheet or re.sub(r"(?i)\.gz$", "", path).rpartition("/")[2].rpartition(".")[0]


def map_tables(
    catalogue: Catalogue,
    loading: Loading,
    present: Mapping[str, Present],
    findings: Findings,
    *,
    default_schema: str | None,
    new_column: Callable[[Column, Table], Column],
    ignores_case: bool = False,
    is_whole: bool = False,
) -> list[Mapped]:
    """`default_schema` is None where tables have none. `new_column` gives a column its type in the target.

    With `is_whole`, new tables get the source's own definitions.
    """
    names = Names(present, ignore_case=ignores_case or not loading.load.rebuilds)
    mapped = []
    for table in catalogue.tables:
        schema, name = bare_name(table.name, catalogue)
        name = loading.target_tables.get(table.name, name)
        if default_schema is not None and not (table.name in loading.target_tables and "." in name):
            name = f"{loading.target_schema or schema or default_schema}.{name}"
        found = names.find(name)
        if found and not loading.load.rebuilds:
            mapped.append(_onto_existing(table, present[found], loading, findings))
        else:
            wanted = loading.column_map.get(table.name, {})
            pairs = {
                c.name: new_column(c, table).model_copy(update={"name": to})
                for c in table.stored_columns
                if (to := wanted.get(c.name, c.name))
            }
            mapped.append(Mapped(table, name, True, pairs))
        one = mapped[-1]
        one.match_on = _match_on(one, present[found].table if found else None, loading, findings)
        if len(set(one.columns)) < len(one.columns) or not one.columns:
            findings.problems.append(
                f"The columns of {table.name} must each go to a column of their own, and one at least. "
                "Correct column_map."
            )
    findings.targets = {one.source.name: one.name for one in mapped}
    findings.problems += _clashes(mapped)
    _note_new_tables(mapped, names, loading, findings, is_whole=is_whole)
    return mapped


def _onto_existing(table: Table, present: Present, loading: Loading, findings: Findings) -> Mapped:
    target = present.table
    wanted = loading.column_map.get(table.name, {})
    mapped = Mapped(table, target.name, False)
    columns = {column.name: column for column in target.columns}
    names = Names(columns, ignore_case=True)
    narrower = []
    for column in table.stored_columns:
        if not (to := wanted.get(column.name, column.name)):
            continue
        if not (name := names.find(to)):
            findings.problems.append(
                f"The target's {target.name} has no column {to}, for {Place(table.name, column.name)}. "
                "Add it there, or give it another name or null in column_map."
            )
        elif not (found := columns[name]).is_generated:
            mapped.pairs[column.name] = found
            theirs = Portable.of(found)
            ours = Portable.of(column)
            said = f"{column.name} is {column.type} in the source and {found.type} in the target"
            if not theirs.can_take(ours):
                findings.problems.append(f"{target.name}: {said}. Change its type there.")
            elif found.type != column.type and not theirs.holds_all(ours):
                narrower.append(said)
    if narrower:
        findings.warnings.append(f"{target.name}: {listing(narrower)}. A value that does not fit fails the run.")
    unfilled = [column for column in target.stored_columns if column.name not in mapped.columns]
    needed = [column.name for column in unfilled if not column.nullable and column.name not in present.with_defaults]
    if needed and loading.load != Load.UPDATE and table.name not in loading.empty_tables:
        findings.problems.append(
            f"The target's {target.name} needs values for {listing(needed)}, which the copy lacks. "
            "Give them defaults there, or map columns to them."
        )
    elif unfilled:
        findings.warnings.append(
            f"The copy has nothing for {listing(c.name for c in unfilled)} of the target's {target.name}."
        )
    return mapped


def _match_on(mapped: Mapped, existing: Table | None, loading: Loading, findings: Findings) -> tuple[str, ...]:
    table = mapped.source
    if not loading.load.matches_rows or table.name in loading.empty_tables:
        return ()
    sources = {column.name: name for name, column in mapped.pairs.items()}
    targets_key = existing.primary_key if existing and set(existing.primary_key) <= set(sources) else ()
    chosen = loading.match_on.get(table.name) or table.primary_key or tuple(sources[name] for name in targets_key)
    if not chosen or not (renamed := mapped.renamed(chosen)):
        findings.problems.append(
            f"{loading.load} needs to know which row of {mapped.name} is which, and no primary key of it is loaded. "
            f"Name the columns of {table.name} in match_on."
        )
        return ()
    findings.matched_on[table.name] = chosen
    return renamed


def _clashes(mapped: list[Mapped]) -> Iterator[str]:
    first: dict[str, str] = {}
    for one in mapped:
        if (other := first.setdefault(one.name.casefold(), one.source.name)) != one.source.name:
            yield f"{other} and {one.source.name} would both go to {one.name}. Name another in target_tables."


def _note_new_tables(
    mapped: list[Mapped], present: Names, loading: Loading, findings: Findings, *, is_whole: bool
) -> None:
    new = [one.name for one in mapped if one.is_new]
    if existing := [name for name in new if present.find(name)]:
        findings.note_existing(existing, loading.load, place="database")
    if new and loading.load == Load.UPDATE:
        findings.problems.append(f"The target has no {listing(new)} to update. Load it with upsert first.")
    elif new and not is_whole:
        findings.warnings.append(
            f"The run creates {listing(new)} with columns and keys only: no defaults, checks, computed columns, "
            "other indexes, views or triggers."
        )


def counters_of(mapped: Sequence[Mapped], present: Counters) -> Counters:
    """Return the counters of the target's own tables, under the source's names."""
    return {
        one.source.name: {name: found[column.name] for name, column in one.pairs.items() if column.name in found}
        for one in mapped
        if not one.is_new and (found := present.get(one.name))
    }


def in_order(mapped: Sequence[Mapped], parents: Mapping[str, set[str]]) -> Iterator[list[Mapped]]:
    """Return the tables one at a time, parents first. Those in a cycle of references come together, at the end."""
    waiting = {one.name: one for one in mapped}
    while ready := [name for name in waiting if not parents.get(name, set()) & (waiting.keys() - {name})]:
        yield from ([waiting.pop(name)] for name in ready)
    if waiting:
        yield list(waiting.values())


class MappedLoader(Loader):
    """Loads tables whose columns may differ from the source's."""

    _mapped: dict[str, Mapped]
    _is_native: bool

    def keeps_types(self, table: Table) -> bool:
        # A stream also gives its columns to tables that are there.
        return self._is_native and (self._mapped[table.name].is_new or not isinstance(self, Writer))

    def passes(self, table: Table, column: Column) -> bool:
        target = self._mapped[table.name].pairs.get(column.name)
        return not target or (self._is_native and target.type == column.type)
