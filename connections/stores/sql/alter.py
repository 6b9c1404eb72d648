"""How a followed target's table differs from what its source has become."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from connections.catalogue import Column, Table
from connections.stores.mapping import Mapped
from connections.stores.sql.keys import unique_clauses
from connections.stores.sql.session import Session


@dataclass(frozen=True)
class Alteration:
    """Under the target's names. What has been done already is left out, so that it can be asked for again."""

    one: Mapped
    present: Table
    added: list[Column]
    dropped: list[str]
    retyped: list[Column]
    loosened: list[Column]
    """They now take NULL."""
    lost_keys: list[set[str]]
    new_keys: list[str]

    def __bool__(self) -> bool:
        return any((self.added, self.dropped, self.retyped, self.loosened, self.lost_keys, self.new_keys))

    @property
    def disturbed(self) -> set[str]:
        """The columns that are dropped or retyped, or lose an index."""
        return {*self.dropped, *(column.name for column in self.retyped)}.union(*self.lost_keys)


class Link(NamedTuple):
    """A foreign key, under the target's names."""

    table: str
    columns: tuple[str, ...]
    parent: str


def links_given_up(mapped: Sequence[Mapped], before: Mapping[str, Table]) -> set[Link]:
    """Return the foreign keys that the source had, and has no longer."""
    names = {one.source.name: one.name for one in mapped}
    return {
        Link(one.name, tuple(one.renamed(key.columns) or ()), names.get(key.parent, key.parent))
        for one in mapped
        for key in before.get(one.source.name, one.source).foreign_keys
        if key not in one.source.foreign_keys
    }


def alteration(
    session: Session, one: Mapped, old: Table, present: Table, renamed: Mapping[str, str | None]
) -> Alteration:
    """`one` is the table as it would be created now, and `old` the source's as it was."""
    has, was = {c.name.lower(): c for c in present.columns}, {c.name: c for c in old.columns}
    now = {column.name: column for column in one.source.columns}
    added, retyped, loosened = [], [], []
    for name, column in one.pairs.items():
        if not (found := has.get(column.name.lower())):
            added.append(column)
        elif name in was and was[name].type != now[name].type and found.type.lower() != column.type.lower():
            retyped.append(column)
        elif name in was and column.nullable and not was[name].nullable and not found.nullable:
            loosened.append(found.model_copy(update={"nullable": True}))
    loaded = {name.lower() for name in one.columns}
    dropped = [
        found.name
        for name in was
        if (to := (renamed.get(name, name) or "").lower()) not in loaded and (found := has.get(to))
        if name not in now or (now[name].is_generated and not was[name].is_generated)
    ]
    held = [(set(key.columns), key.primary) for key in present.unique_keys]
    lost = [
        names
        for key in old.unique_keys
        if key not in one.source.unique_keys
        if (names := {renamed.get(name, name) or "" for name in key.columns}, key.primary) in held
    ]
    new = tuple(
        key
        for key in one.source.unique_keys
        if key not in old.unique_keys
        if (wanted := set(one.renamed(key.columns) or ()), key.primary) not in held or wanted in lost
    )
    keyed = Mapped(one.source.model_copy(update={"unique_keys": new}), one.name, True, one.pairs)
    return Alteration(one, present, added, dropped, retyped, loosened, lost, unique_clauses(session, keyed))
