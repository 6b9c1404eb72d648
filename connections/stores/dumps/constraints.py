"""The constraints that a dump's rows must meet, since no target is there to enforce them."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

from connections.catalogue import Table
from connections.names import Place


@dataclass(frozen=True)
class UniqueConstraint:
    name: str
    table: str
    columns: tuple[str, ...]
    nulls_distinct: bool = True
    binds_all_rows: bool = True
    """If it binds only some, it holds where the whole table passes, and is otherwise undecided."""


@dataclass(frozen=True)
class ForeignConstraint:
    name: str
    table: str
    columns: tuple[str, ...]
    parent: str
    parent_columns: tuple[str, ...]
    binds_all_rows: bool = True


@dataclass
class Constraints:
    unique: list[UniqueConstraint] = field(default_factory=list)
    foreign: list[ForeignConstraint] = field(default_factory=list)
    others: list[str] = field(default_factory=list)
    """These name the keys that only a database can evaluate."""
    caseless: set[Place] = field(default_factory=set)
    """The database takes two texts of these columns for equal if they differ only in letter case."""
    restore_checks_foreign_keys: bool = True

    @classmethod
    def of(cls, tables: Iterable[Table], caseless: set[Place]) -> Self:
        """Take the keys from the catalogue, for a database that restores with its foreign keys' checks off."""
        by_name = {table.name: table for table in tables}
        found = cls(caseless=caseless, restore_checks_foreign_keys=False)
        for table in by_name.values():
            for key in table.unique_keys:
                name = f"the unique key {table.name} ({', '.join(key.columns)})"
                if key.partial:  # which may also be one of expressions
                    found.others.append(name)
                else:
                    found.unique.append(UniqueConstraint(name, table.name, key.columns))
            for reference in table.foreign_keys:
                name = f"the foreign key {table.name} ({', '.join(reference.columns)})"
                if reference.parent in by_name:
                    ends = (table.name, reference.columns, reference.parent, reference.parent_columns)
                    found.foreign.append(ForeignConstraint(name, *ends))
        return found
