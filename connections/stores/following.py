"""How a source's changes are read and a target is kept current. Every store's go down one path."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum

import polars as pl
from pydantic import BaseModel

from connections.catalogue import Catalogue, Column, Selection, Table
from connections.stores.base import Findings, Loader, Reader

Keys = Mapping[str, tuple[str, ...]]
"""By table, the columns that tell its rows apart. With none, the whole row does."""
Shapes = dict[str, list[str]]
"""By table, marks that differ whenever its rows may have changed without a change being sent."""
HARMLESS = "+"
"""Starts a mark whose appearance leaves the table's rows as they were."""


class Operation(StrEnum):
    """In Debezium's letters."""

    INSERT = "c"
    UPDATE = "u"
    DELETE = "d"
    TRUNCATE = "t"


class Outdated(Exception):
    """The source's tables are not as the listener knows them. Those named must be copied again."""

    def __init__(self, *tables: str) -> None:
        self.tables = set(tables)


@dataclass(frozen=True)
class Changes:
    """One table's, in order. The frames have the table's stored columns, by position."""

    table: Table
    operations: Sequence[Operation]
    before: pl.DataFrame
    """A row for each update and delete. Only its key need be filled in."""
    after: pl.DataFrame
    """A row for each insert and update."""
    unsent: Mapping[int, Sequence[int]] = field(default_factory=dict)
    """By column, the rows of `after` whose cell has not changed, and is null here."""
    order: Sequence[int] = ()
    """Each change's place among those of all tables in its chunk."""
    may_repeat: bool = False
    """An insert may find its row there already, and an update or a delete may find none."""


@dataclass(frozen=True)
class Chunk:
    changes: Sequence[Changes]
    position: str | None
    """From where to go on after it. None if it ends inside a transaction."""
    happened_at: datetime | None = None
    """When its last transaction committed."""
    has_definitions: bool = False
    """It shows that a table's definition may have changed."""


class Bookmark(BaseModel, frozen=True):
    """Committed in the target together with the changes up to it."""

    position: str
    commits: int = 0
    counts: dict[str, int] = {}


@dataclass(frozen=True)
class Snapshot:
    reader: Reader
    position: str
    """Of the first change that the reader does not see."""
    shapes: Shapes


class Listener(Reader):
    """As a reader, it shows the rows of its last chunk."""

    last: Sequence[Changes] = ()

    @abstractmethod
    def take(self) -> Chunk:
        """Returns within a moment, with a few megabytes at most. Raises `Outdated`."""

    @abstractmethod
    def acknowledge(self, position: str) -> None:
        """The source may forget what came before."""

    def batches(self, table: Table, columns: Sequence[Column]) -> Iterator[pl.DataFrame]:
        places = [table.stored_columns.index(column) for column in columns]
        return (changes.after[:, places] for changes in self.last if changes.table.name == table.name)


class Feed(ABC):
    """One stream's hold on a source."""

    @abstractmethod
    def assess(self, catalogue: Catalogue, whole_rows: Mapping[str, str]) -> Findings:
        """`whole_rows` says why a table's rules need each old row whole. `matched_on` gets every table's `Keys`."""

    @abstractmethod
    def snapshot(self, selected: Selection, *, is_first: bool) -> AbstractContextManager[Snapshot]:
        """From the first on, the source keeps its changes."""

    @abstractmethod
    def shapes(self, selected: Selection) -> Shapes: ...

    @abstractmethod
    def listen(
        self, catalogue: Catalogue, keys: Keys, since: str, until: str | None = None
    ) -> AbstractContextManager[Listener]:
        """To the catalogue's tables. With `until`, the last chunk has just that position."""

    @abstractmethod
    def retained(self) -> int:
        """How many bytes the source keeps for this stream."""

    @abstractmethod
    def release(self) -> None:
        """May be asked again."""

    @abstractmethod
    def interrupt(self) -> None:
        """From another thread, make a call that is waiting on the source fail soon."""


class Sink(Loader):
    """Nobody sees what it does before `commit`. One sink of a stream is open at a time."""

    @abstractmethod
    def bookmark(self) -> Bookmark | None:
        """None if nothing has been committed since the first copy."""

    @abstractmethod
    def prepare(self, catalogue: Catalogue) -> None:
        """Finds the tables in the target."""

    @abstractmethod
    def reshape(self, reader: Reader, emptied: Sequence[Table], before: Mapping[str, Table]) -> None:
        """Empties these tables and gives them the reader's columns, ready for `load`. Also does `prepare`."""

    @abstractmethod
    def apply(self, chunk: Chunk, keys: Keys) -> None:
        """Its changes are masked and encoded."""

    @abstractmethod
    def commit(self, bookmark: Bookmark) -> None: ...

    @abstractmethod
    def discard(self) -> None: ...
