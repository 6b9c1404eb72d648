"""What a load would do to each table of a database."""

from dataclasses import dataclass, field
from typing import NamedTuple

from connections.catalogue import Table
from connections.stores.findings import Findings
from connections.stores.loading import Load
from connections.stores.mapping import Mapped
from connections.stores.sql.definitions import Definition


class InboundKey(NamedTuple):
    """A foreign key from a table outside the plan to one that is loaded."""

    table: str
    parent: str
    parent_columns: tuple[str, ...]
    follows_updates: bool
    """Whether it changes its own rows when the parent's key changes."""


@dataclass
class TablePlan:
    findings: Findings
    load: Load
    mapped: list[Mapped]
    is_native: bool
    """Whether the source is the same kind of database as the target."""
    is_whole: bool
    """Whether the copy gets the source's own definitions, and not only columns and keys."""
    present: dict[str, Table]
    """All the tables that the target has, but for maskgov's own."""
    definitions: list[Definition]
    """The target's views, triggers and the like, if its dialect lists them."""
    created_kinds: set[str] = field(default_factory=set)
    """The kinds of things that the load creates, such as `table` and `view`."""
    replaced: dict[str, str] = field(default_factory=dict)
    """By a new table's name, the name of the table that makes way for it."""
    replaced_definitions: list[Definition] = field(default_factory=list)
    sparse_keys: dict[str, list[tuple[str, ...]]] = field(default_factory=dict)
    """By a new table's name, the unique keys that need an index which leaves NULLs out."""

    @property
    def new(self) -> list[Mapped]:
        return [one for one in self.mapped if one.is_new]

    @property
    def existing(self) -> list[Mapped]:
        return [one for one in self.mapped if not one.is_new]
