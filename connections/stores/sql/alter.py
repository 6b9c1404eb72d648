"""Works out how a followed target must change to match what its source has become."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from connections.catalogue import Catalogue, Column, Table
from connections.names import Names
from connections.stores.loading import Load, Loading
from connections.stores.mapping import Mapped
from connections.stores.sql.assessment import assess_tables
from connections.stores.sql.dialect import Dialect
from connections.stores.sql.keys import unique_clauses


@dataclass
class Alteration:
    """The changes to one table, under the target's names.

    What has been done already is left out, so that a worker can take over from one that died half way.
    """

    one: Mapped
    present: Table
    added: list[Column] = field(default_factory=list)
    dropped: list[str] = field(default_factory=list)
    retyped: list[Column] = field(default_factory=list)
    loosened: list[Column] = field(default_factory=list)
    """The columns that now take NULL. Some may be retyped too."""
    lost_keys: list[set[str]] = field(default_factory=list)
    new_keys: list[str] = field(default_factory=list)
    """The clauses that define them."""

    def __bool__(self) -> bool:
        return any((self.added, self.dropped, self.retyped, self.loosened, self.lost_keys, self.new_keys))

    @property
    def disturbed(self) -> set[str]:
        """The columns that are dropped or retyped, or lose an index."""
        return {*self.dropped, *(column.name for column in self.retyped)}.union(*self.lost_keys)


class ForeignKeyId(NamedTuple):
    """A foreign key, under the target's names."""

    table: str
    columns: tuple[str, ...]
    parent: str


@dataclass
class Reshaping:
    """The changes to a whole target."""

    followed: list[Mapped]
    """All the stream's tables, as they would be created now."""
    created: list[Mapped] = field(default_factory=list)
    emptied: list[Mapped] = field(default_factory=list)
    """The tables that the target has, and that are copied again."""
    alterations: list[Alteration] = field(default_factory=list)
    dropped_references: set[ForeignKeyId] = field(default_factory=set)
    """The foreign keys that the source had, and has no longer."""


def plan_reshaping(
    dialect: Dialect, catalogue: Catalogue, loading: Loading, recopied: Sequence[Table], before: Mapping[str, Table]
) -> Reshaping:
    """`before` has the source's tables as they were when the target was last filled."""
    plan = assess_tables(dialect, catalogue, loading.model_copy(update={"load": Load.CREATE}))
    reshaping = Reshaping(plan.mapped)
    any_case = Names(plan.present, ignore_case=True)
    # A parent's new columns reach the tables that inherit from it, so it goes first.
    for one in sorted(plan.mapped, key=lambda one: any(column.inherited_from for column in one.source.columns)):
        old = before.get(one.source.name)
        # The first load may have found a table of the target's in another letter case.
        name = any_case.find(one.name) if old else plan.replaced.get(one.name)
        if name:
            _spell_as_there(one, old or one.source, plan.present[name])
        if one.source not in recopied:
            continue
        if not name:
            reshaping.created.append(one)
            continue
        reshaping.emptied.append(one)
        renamed = loading.column_map.get(one.source.name, {})
        if change := _alteration(dialect, one, old or one.source, plan.present[name], renamed):
            reshaping.alterations.append(change)
    reshaping.dropped_references = _dropped_references(plan.mapped, before)
    return reshaping


def _spell_as_there(one: Mapped, old: Table, present: Table) -> None:
    """Give the table, and the columns that it had before, the letter case that they have in the target."""
    one.name = present.name
    theirs = Names((column.name for column in present.columns), ignore_case=True)
    for source in one.pairs.keys() & {column.name for column in old.columns}:
        column = one.pairs[source]
        one.pairs[source] = column.model_copy(update={"name": theirs.find(column.name) or column.name})


def _dropped_references(mapped: Sequence[Mapped], before: Mapping[str, Table]) -> set[ForeignKeyId]:
    names = {one.source.name: one.name for one in mapped}
    return {
        ForeignKeyId(one.name, tuple(one.renamed(key.columns) or ()), names.get(key.parent, key.parent))
        for one in mapped
        for key in before.get(one.source.name, one.source).foreign_keys
        if key not in one.source.foreign_keys
    }


def _alteration(
    dialect: Dialect, one: Mapped, old: Table, present: Table, renamed: Mapping[str, str | None]
) -> Alteration:
    """Only what the source has changed is changed: the target's owners may have made other differences on purpose."""
    change = Alteration(one, present)

    def target_name(source: str) -> str:
        return one.pairs[source].name if source in one.pairs else renamed.get(source, source) or ""

    _compare_columns(change, old, target_name, str.lower if dialect.columns_ignore_case else str)
    _compare_keys(change, old, target_name, dialect)
    return change


def _compare_columns(
    change: Alteration, old: Table, target_name: Callable[[str], str], fold: Callable[[str], str]
) -> None:
    one = change.one
    has = {fold(column.name): column for column in change.present.columns}
    was = {column.name: column for column in old.columns}
    now = {column.name: column for column in one.source.columns}
    for name, column in one.pairs.items():
        found = has.get(fold(column.name))
        if not found:
            change.added.append(column)
        elif name in was:
            is_retyped = was[name].type != now[name].type and fold(found.type) != fold(column.type)
            if is_retyped and not found.inherited_from:
                change.retyped.append(column)
            if column.nullable and not was[name].nullable and not found.nullable:
                change.loosened.append(found.model_copy(update={"nullable": True}))
    loaded = set(map(fold, one.columns))
    for name, column in was.items():
        is_gone = name not in now or (now[name].is_generated and not column.is_generated)
        found = has.get(fold(target_name(name)))
        if is_gone and found and fold(found.name) not in loaded:
            change.dropped.append(found.name)


def _compare_keys(change: Alteration, old: Table, target_name: Callable[[str], str], dialect: Dialect) -> None:
    one = change.one
    held = [(set(key.columns), key.primary) for key in change.present.unique_keys]
    for key in old.unique_keys:
        names = set(map(target_name, key.columns))
        if key not in one.source.unique_keys and (names, key.primary) in held:
            change.lost_keys.append(names)
    wanted = []
    for key in one.source.unique_keys:
        names = set(map(target_name, key.columns))
        is_missing = key not in old.unique_keys and (names, key.primary) not in held
        # A lost key takes every unique index on the same columns with it.
        if is_missing or names in change.lost_keys:
            wanted.append(key)
    change.new_keys = unique_clauses(dialect, one, wanted)
