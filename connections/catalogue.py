"""What a source holds, in terms that every store shares. It never contains a value."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Self

from pydantic import BaseModel

from masking.columns import ColumnKind, ColumnType
from masking.info_types import InfoType

_BINARY = re.compile(r"bytea|blob|binary|^(long )?raw|^image", re.IGNORECASE)
Labels = Mapping[str, Mapping[str, InfoType | None]]
"""What people or discovery say that a source's columns hold, by table and column. None is nothing sensitive."""


class Column(ColumnType, frozen=True):
    name: str
    type: str
    nullable: bool = True
    generated_from: tuple[str, ...] | None = None
    """The columns from which the target computes this one, which is then never read."""
    inherited_from: tuple[str, ...] = ()

    @property
    def is_generated(self) -> bool:
        return self.generated_from is not None

    @property
    def is_binary(self) -> bool:
        return self.kind == ColumnKind.OTHER and bool(_BINARY.search(self.type.partition("'")[0]))


class UniqueKey(BaseModel, frozen=True):
    columns: tuple[str, ...]
    primary: bool = False
    nulls_distinct: bool = True
    partial: bool = False


class ForeignKey(BaseModel, frozen=True):
    columns: tuple[str, ...]
    parent: str
    parent_columns: tuple[str, ...]


class Table(BaseModel, frozen=True):
    name: str
    columns: tuple[Column, ...]
    unique_keys: tuple[UniqueKey, ...] = ()
    foreign_keys: tuple[ForeignKey, ...] = ()

    @property
    def stored_columns(self) -> list[Column]:
        return [column for column in self.columns if not column.is_generated]

    @property
    def primary_key(self) -> tuple[str, ...]:
        return next((key.columns for key in self.unique_keys if key.primary), ())

    def row_key_among(self, columns: Iterable[Column]) -> tuple[str, ...]:
        """Return a unique key of these columns that every row has, the primary one if it can be. There may be none."""
        filled = {column.name for column in columns if not column.nullable}
        keys = sorted(self.unique_keys, key=lambda key: not key.primary)
        return next((key.columns for key in keys if key.columns and not key.partial and set(key.columns) <= filled), ())

    def notes_on(self, column: Column) -> list[str]:
        """List the column's roles in this table, such as "primary key"."""
        notes = ["primary key"] if column.name in self.primary_key else []
        notes += ["unique"] if any(column.name in key.columns and not key.primary for key in self.unique_keys) else []
        notes += [f"refers to {key.parent}" for key in self.foreign_keys if column.name in key.columns]
        notes += ["computed"] if column.is_generated else []
        return notes + ([] if column.nullable or "primary key" in notes else ["not null"])


class TableCheck(BaseModel, frozen=True):
    """A condition that each row of a table must meet. Its text may hold values, and so stays with the store."""

    name: str
    columns: tuple[str, ...]


class SchemaObject(BaseModel, frozen=True):
    """Something that the copy has besides rows, named as its store would name it."""

    kind: str
    name: str
    namespace: str = ""
    optional: bool = False
    """Whether the copy can do without it, since nothing else is known to need it."""


class Counter(BaseModel, frozen=True):
    """What numbers a column's new rows: a sequence, or AUTO_INCREMENT."""

    position: int
    """The last number that it gave."""
    limit: int
    """The last number that it can give."""
    step: int = 1


Counters = dict[str, dict[str, Counter]]
"""The counters of a database, by table and column."""


class Requirements(BaseModel, frozen=True):
    """What the source's own definitions need of a target of their kind."""

    extension_schemas: dict[str, str] = {}
    versions: dict[str, int] = {}
    """The oldest version that understands each newer construct, which is named with its place."""
    functions: dict[str, str] = {}
    """For each built-in function, something that calls it."""
    configuration: dict[str, tuple[str, ...]] = {}
    """By an extension's table, the keys of the rows that go with the copy."""


class Catalogue(BaseModel, frozen=True):
    tables: tuple[Table, ...]
    store: str = ""
    """The label of its kind of store, for people to read."""
    dialect: str = ""
    """Whose types and definitions it has, such as `postgresql`. A target of that dialect takes them as they are."""
    has_schemas: bool = False
    has_files: bool = False
    objects: tuple[SchemaObject, ...] = ()
    ignores_case: bool = False
    """Whether a rule finds its column in any letter case, because people typed the source's names."""
    row_estimates: dict[str, int] = {}
    partitions: tuple[str, ...] = ()
    remarks: dict[str, str] = {}
    """How each table is stored: its partitions, or its file's dialect."""
    unreadable: dict[str, str] = {}
    """By table, why its rows cannot all be read. Such a table can still be copied empty."""
    choices: dict[str, dict[str, str]] = {}
    """By table, one allowed value of each column whose type or check allows only a few."""
    formulas: dict[str, tuple[str, ...]] = {}
    """For each table whose first rows were read, the columns with text that a spreadsheet would run."""
    partition_keys: dict[str, tuple[str, ...]] = {}
    checks: dict[str, tuple[TableCheck, ...]] = {}
    counters: Counters = {}
    cannot_keep: dict[str, dict[str, str]] = {}
    """By table, why a column cannot be copied as it is."""
    requirements: Requirements = Requirements()
    problems: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class Selection:
    """Says which of a source's tables are wanted: `name in selected`."""

    names: frozenset[str] = frozenset()
    globs: tuple[str, ...] = ()
    excluded: frozenset[str] = frozenset()

    @classmethod
    def only(cls, names: Iterable[str]) -> Self:
        """Select exactly these tables, even if a name looks like a pattern."""
        return cls(frozenset(names))

    @classmethod
    def all_but(cls, names: Iterable[str]) -> Self:
        return cls(globs=("*",), excluded=frozenset(names))

    def __contains__(self, name: str) -> bool:
        if name in self.excluded:
            return False
        return name in self.names or any(fnmatchcase(name, glob) for glob in self.globs)


def selection(patterns: Iterable[str]) -> Selection:
    """Select the tables that match one of a job's names or patterns, or every table if it has none."""
    wanted = frozenset(patterns) or frozenset("*")
    globs = sorted(pattern for pattern in wanted if set(pattern) & set("*?["))
    return Selection(wanted, tuple(globs))
