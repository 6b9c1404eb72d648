"""How a source's changes are read and a target is kept current. Every store's go down one path."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import ClassVar

import polars as pl
from pydantic import BaseModel

from connections.catalogue import Catalogue, SchemaObject, Selection, Table
from connections.stores.findings import Findings
from connections.stores.loading import Follow
from connections.stores.reading import Reader, TableScan
from connections.stores.writing import Loader

Keys = Mapping[str, tuple[str, ...]]
"""By table, the columns that tell its rows apart. With none, the whole row does."""
Shapes = dict[str, list[str]]
"""By table, marks that differ whenever its rows may have changed without a change being sent."""
HARMLESS = "+"
"""Starts a mark whose appearance leaves the table's rows as they were."""
SIGNATURE = "signature"
"""The kind of object that a source has if it is masked already."""


def signature_in(objects: Iterable[SchemaObject]) -> str:
    return next((found.name for found in objects if found.kind == SIGNATURE), "")


class PlannedFollow(Follow, frozen=True):
    """A job's `follow`, with what a plan settles for a source that cannot say it."""

    keys: dict[str, tuple[str, ...]] = {}
    needed: dict[str, tuple[str, ...]] = {}
    """By table, the columns that no change may leave out."""


class Operation(StrEnum):
    """The kinds of change, spelt with Debezium's letters."""

    INSERT = "c"
    UPDATE = "u"
    DELETE = "d"
    TRUNCATE = "t"


class SchemaChanged(Exception):
    """The source's tables are not as the listener knows them. Those named must be copied again."""

    def __init__(self, *tables: str) -> None:
        self.tables = set(tables)


@dataclass(frozen=True)
class Changes:
    """One table's changes, in order. The frames have the table's stored columns, by position."""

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
    """Whether changes may come twice, so that an insert may find its row, and an update or a delete may find none."""
    lacks_old_rows: bool = False
    """Whether a row of `before` may be less than the whole old row."""


class Action(StrEnum):
    CASCADE = "CASCADE"
    SET_NULL = "SET NULL"


@dataclass(frozen=True)
class CascadingKey:
    """A foreign key through which the source changes rows without sending those changes."""

    child: str
    columns: tuple[str, ...]
    parent: str
    parent_columns: tuple[str, ...]
    on_delete: Action | None
    on_update: Action | None
    is_exact: bool
    """Whether the key's values match only if they are spelt the same."""


def onward(references: Sequence[CascadingKey], first: CascadingKey) -> list[CascadingKey]:
    """Return the first foreign key, and all those that it may set off."""
    found = [first]
    for reference in found:
        found += [other for other in references if other.parent == reference.child and other not in found]
    return found


@dataclass(frozen=True)
class Cascade:
    """Parents that were deleted or, with `new`, got other keys. The frames have the reference's columns."""

    reference: CascadingKey
    order: Sequence[int]
    """The places of the parents' own changes in their chunk."""
    old: pl.DataFrame
    new: pl.DataFrame | None = None


@dataclass(frozen=True)
class ChangeChunk:
    changes: Sequence[Changes]
    position: str | None
    """The position from which to go on afterwards. It is None if the chunk ends inside a transaction."""
    happened_at: datetime | None = None
    """When its last transaction committed."""
    has_definitions: bool = False
    """Whether the chunk shows that a table's definition may have changed."""
    is_milestone: bool = False
    """Whether the position is worth a commit even without changes, since the source forgets its log unasked."""
    cascades: Sequence[Cascade] = ()
    references: Sequence[CascadingKey] = ()
    """All the cascading foreign keys that lead to the listener's tables."""


class Bookmark(BaseModel, frozen=True):
    """A stream's position, which the target commits together with the changes up to it."""

    position: str
    commits: int = 0
    counts: dict[str, int] = {}


@dataclass(frozen=True)
class Snapshot:
    reader: Reader
    position: str
    """The position of the first change that the reader does not see. It is empty if the stream need not move."""
    shapes: Shapes


class Listener(Reader):
    """Receives a source's changes. As a reader, it shows the rows of its last chunk."""

    last: Sequence[Changes] = ()

    @abstractmethod
    def take(self) -> ChangeChunk:
        """Return the next changes within a moment, a few megabytes at most, or raise `SchemaChanged`."""

    @abstractmethod
    def acknowledge(self, position: str) -> None:
        """Tell the source that it may forget what came before this position."""

    def read(self, scan: TableScan) -> Iterator[pl.DataFrame]:
        places = [scan.table.stored_columns.index(column) for column in scan.columns]
        return (changes.after[:, places] for changes in self.last if changes.table.name == scan.table.name)


class Feed(ABC):
    """One stream's access to a source's changes, such as a replication slot."""

    @abstractmethod
    def assess(self, catalogue: Catalogue, whole_rows: Mapping[str, str]) -> Findings:
        """Find what stands in the way of following these tables, and put each one's key in `matched_on`.

        `whole_rows` says why a table's rules need each old row whole.
        """

    @abstractmethod
    def unsent(self, catalogue: Catalogue) -> set[str]:
        """Return the tables whose new values a listener would not get, even to watch them."""

    @abstractmethod
    def snapshot(self, selected: Selection, *, is_first: bool) -> AbstractContextManager[Snapshot]:
        """Open a snapshot. From the first one on, the source keeps its changes for this stream."""

    def head(self) -> str:
        """Return the position of the log's end. It is empty if reading the source gives every old value too."""
        return ""

    def rewind(self, position: str) -> str | None:
        """If snapshots have no rows, return the position from which changes fill a table, up to the given one."""
        return None

    @abstractmethod
    def shapes(self, selected: Selection) -> Shapes: ...

    @abstractmethod
    def listen(
        self, catalogue: Catalogue, keys: Keys, since: str, until: str | None = None
    ) -> AbstractContextManager[Listener]:
        """Listen to the catalogue's tables. With `until`, the last chunk has just that position.

        A table that `keys` lacks is only watched: its changes are not applied, so they need no key and no cascades.
        """

    @abstractmethod
    def retained(self) -> int:
        """Return how many bytes of log the source keeps for this stream."""

    def behind(self, position: str) -> int:
        """Return how many bytes of the source's log a stream at this position still needs."""
        return self.retained()

    @abstractmethod
    def release(self) -> None:
        """Let the source drop what it keeps for this stream. This may be called again."""

    @abstractmethod
    def interrupt(self) -> None:
        """From another thread, make a call that is waiting on the source fail soon."""


class Sink(Loader):
    """Applies changes to a target, where nobody sees them before `commit`. A stream has one open at a time."""

    keeps_history: ClassVar[bool] = False
    """Whether readers also get the rows that a later change of the same commit overwrote or removed."""

    @abstractmethod
    def bookmark(self) -> Bookmark | None:
        """Return the last committed bookmark, or None if there has been no commit since the first copy."""

    @abstractmethod
    def prepare(self, catalogue: Catalogue) -> None:
        """Find the catalogue's tables in the target."""

    @abstractmethod
    def reshape(self, reader: Reader, emptied: Sequence[Table], before: Mapping[str, Table]) -> None:
        """Empty these tables and give them the reader's columns, ready for `load`. This includes `prepare`."""

    @abstractmethod
    def apply(self, chunk: ChangeChunk, keys: Keys) -> None:
        """Apply a chunk whose changes have been masked and encoded."""

    def find(self, table: Table, columns: Sequence[str], keys: pl.DataFrame, wanted: Sequence[str]) -> pl.DataFrame:
        """Return, for a cascade, the `wanted` cells of the rows that have one of these keys in these columns."""
        raise SchemaChanged(table.name)

    def overwrite(self, table: Table, columns: Sequence[str], keys: pl.DataFrame, new: pl.DataFrame | None) -> None:
        """Set these columns to the one row of `new` in the rows that have these keys. Without it, delete the rows."""
        raise SchemaChanged(table.name)

    def follow_sequences(self, feed: Feed) -> None:
        """Move on the sequences whose positions no change shows."""
        return

    @abstractmethod
    def commit(self, bookmark: Bookmark) -> None: ...

    @abstractmethod
    def discard(self) -> None: ...
