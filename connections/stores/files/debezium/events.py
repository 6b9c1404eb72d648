"""What both kinds of trail are read into."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import islice
from typing import Any

import polars as pl
from pydantic import Field

from connections.catalogue import Catalogue, Column, Selection, Table
from connections.stores.cdc.changes import Changes, Keys, Listener, Operation
from connections.stores.files.options import TRAIL
from connections.stores.reading import Reader, TableScan, positional

LABEL = "Trail"
UNAVAILABLE = "__debezium_unavailable_value"
START = "start"
MOST_CHANGES = 20_000
MOMENT = 0.2
OPERATIONS = {"r": Operation.INSERT} | {operation.value: operation for operation in Operation}
Row = dict[str, str | None]


@dataclass(slots=True)
class TrailEvent:
    table: str
    operation: Operation
    before: Row
    after: Row
    unsent: Collection[str]
    milliseconds: str | None


class TrailCatalogue(Catalogue, frozen=True):
    dialect: str = TRAIL
    seen: Any = Field(default=None, exclude=True)
    """What the trail showed of all its tables when this was made. A listener stops if it meets anything else."""
    maybe_encoded: frozenset[tuple[str, str]] = frozenset()
    """Columns without a schema, all of whose strings could be Base64."""


class Trail(ABC):
    """A trail as a source: either maskgov's own signed one, or another tool's."""

    @abstractmethod
    def catalogue(self, selected: Selection) -> TrailCatalogue: ...

    @abstractmethod
    def rows(self, catalogue: TrailCatalogue, table: str) -> Iterator[Row]:
        """Return every version of every row of the table."""

    @abstractmethod
    def keys(self, catalogue: TrailCatalogue) -> dict[str, tuple[str, ...]]:
        """Return the key of each table whose changes can find their row."""

    @abstractmethod
    def end(self, catalogue: TrailCatalogue) -> str:
        """The position from which the catalogue holds. Empty if it holds at any."""

    @abstractmethod
    def check_whole(self, position: str) -> None:
        """Refuse unless the trail can be read again from its start up to this position."""

    @abstractmethod
    def listener(self, catalogue: TrailCatalogue, keys: Keys, since: str, until: str | None) -> "TrailListener": ...

    def decode(self, cells: pl.Series, column: Column) -> pl.Series:
        return cells


class TrailReader(Reader):
    """Reads a trail's events as rows, for discovery and the leak scan."""

    catalogue: TrailCatalogue

    def __init__(self, trail: Trail, catalogue: TrailCatalogue) -> None:
        self._trail = trail
        self.catalogue = catalogue

    def read(self, scan: TableScan) -> Iterator[pl.DataFrame]:
        rows = self._trail.rows(self.catalogue, scan.table.name)
        while some := list(islice(rows, MOST_CHANGES // 4)):
            yield _frame(some, scan.columns)

    def decode(self, cells: pl.Series, column: Column) -> pl.Series:
        return self._trail.decode(cells, column)

    def interrupt(self) -> None:
        """Reading a file never waits for long."""


class EmptyReader(TrailReader):
    """The tables as they are before the trail's first event."""

    def read(self, scan: TableScan) -> Iterator[pl.DataFrame]:
        return iter(())


class TrailListener(Listener, TrailReader):
    @abstractmethod
    def close(self) -> None: ...

    def acknowledge(self, position: str) -> None:
        """Do nothing: a source is never written, so its files stay."""


def changes_of(events: Iterable[TrailEvent], tables: Mapping[str, Table], *, may_repeat: bool) -> list[Changes]:
    by_table = defaultdict[str, dict[int, TrailEvent]](dict)
    found = []
    for order, event in enumerate(events):
        by_table[event.table][order] = event
    for name, some in by_table.items():
        columns = tables[name].stored_columns
        unsent = defaultdict(list)
        places = {column.name: place for place, column in enumerate(columns)}
        old = [event.before for event in some.values() if event.operation in "ud"]
        new = [event for event in some.values() if event.operation in "cu"]
        for row, event in enumerate(new):
            for column in event.unsent:
                unsent[places[column]].append(row)
        operations = [event.operation for event in some.values()]
        after = _frame([e.after for e in new], columns)
        found.append(Changes(tables[name], operations, _frame(old, columns), after, unsent, list(some), may_repeat))
    return found


def time_of(events: Sequence[TrailEvent]) -> datetime | None:
    spelt = events[-1].milliseconds if events else None
    return datetime.fromtimestamp(int(spelt) / 1000, UTC) if spelt and spelt.isdecimal() and len(spelt) < 15 else None


def _frame(rows: Sequence[Row], columns: Sequence[Column]) -> pl.DataFrame:
    names = [column.name for column in columns]
    return positional((pl.Series([row.get(name) for row in rows], dtype=pl.String) for name in names), len(rows))
