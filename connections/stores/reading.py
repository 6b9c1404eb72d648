"""The interface through which every source's rows are read."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar

import polars as pl
from pydantic import BaseModel
from sqlglot import exp

from connections.catalogue import Catalogue, Column, Table, TableCheck

BATCH_BYTES = 8 * 2**20
JoinToken = dict[str, Any]
"""What another worker needs in order to join a reader or a writer. It is empty if nobody can."""


class TablePiece(BaseModel, frozen=True):
    """A part of a table that can be read by itself. By default, it is the whole table."""

    table: str
    size: int = 0
    """About how many bytes it has."""
    part: int = 0
    start: int = 0
    stop: int | None = None


@dataclass(frozen=True)
class RowSample:
    """Rows from all over a table, the same ones each time. A store that cannot skip rows gives them all."""

    most_bytes: int = BATCH_BYTES


@dataclass(frozen=True)
class RowFilter:
    """The rows that meet all of the conditions, and whose values in `key_columns` are a row of `keys`.

    A reader is given only what its `can_test` and `can_look_up` allow, and at most `most_keys` keys.
    """

    conditions: Sequence[exp.Expr] = ()
    key_columns: Sequence[Column] = ()
    keys: pl.DataFrame | None = None
    """The values are in canonical form, and none is NULL."""


@dataclass(frozen=True)
class TableScan:
    """Says what to read of one table."""

    table: Table
    columns: Sequence[Column]
    rows: RowSample | RowFilter | None = None
    """Which rows are wanted. None stands for all."""
    piece: TablePiece | None = None
    """One of those that `Reader.pieces` gave. None stands for the whole table."""
    exact: Collection[str] = ()
    """The columns in which text that is not valid must be refused. In the others, the store may guess at it."""


class NativeSchema:
    """A source's definitions in its own terms, as of a reader's snapshot. Only a target of its kind can use them."""


Native = TypeVar("Native", bound=NativeSchema)


class Reader(ABC):
    """One unchanging view of a source."""

    catalogue: Catalogue
    survives_errors: ClassVar[bool] = False
    """Whether other tables can still be read after one has failed."""
    reads_side_by_side: ClassVar[bool] = True
    """Whether one table can be read in the middle of another."""
    most_keys: int = 0
    """How many keys one `RowFilter` may have."""
    _native_schema: NativeSchema | None = None

    @abstractmethod
    def read(self, scan: TableScan) -> Iterator[pl.DataFrame]:
        """Return batches of cells in the store's own text, with columns named by position. A scan may be repeated."""

    def can_test(self, table: Table, condition: exp.Expr) -> bool:
        """Tell whether the source itself can find the rows that meet a condition in the language of `case`."""
        return False

    def can_look_up(self, column: Column) -> bool:
        """Tell whether the source itself can find rows by their values in this column."""
        return False

    def native_schema(self, kind: type[Native]) -> Native | None:
        """Return the source's own definitions, if they are of the kind that the caller understands."""
        return self._native_schema if isinstance(self._native_schema, kind) else None

    @property
    def join_token(self) -> JoinToken:
        return {}

    def pieces(self, table: Table) -> list[TablePiece]:
        """Cut the table into pieces. A reader that has a join token can read them side by side."""
        return [TablePiece(table=table.name)]

    def widen(self, threads: int) -> None:  # noqa: B027
        """Open one connection for each of `threads` readers."""

    @abstractmethod
    def decode(self, cells: pl.Series, column: Column) -> pl.Series:
        """Return the cells' values in canonical form, which is the same in every store."""

    def code_page(self, table: Table, column: Column) -> str:
        """Return the Python codec of a column that cannot hold all of Unicode, and otherwise nothing."""
        return ""

    def broken_checks(self, table: Table, rows: Mapping[str, pl.Series]) -> list[TableCheck]:
        """Ask the source which of the table's checks one of these rows would break.

        The values are in canonical form. A check that reads a column which is not given is not tried.
        """
        return []

    def is_null(self, cells: pl.Series) -> pl.Series:
        """Tell which cells another kind of store should get as NULL."""
        return cells.is_null()

    def null_cell(self, column: Column) -> str | None:
        """Return the cell that stands for NULL in this column."""
        return None

    def left_out(self) -> str:
        """Count the lines that were read so far, and taken for neither a header nor a row."""
        return ""

    def type_texts(self) -> dict[str, str]:
        """Return the definitions that a stream goes on following, by the name of what they define."""
        return {}

    def schema_texts(self) -> dict[str, str]:
        """Return the definitions that travel with the rows, by the name of what they define."""
        return {}

    @abstractmethod
    def interrupt(self) -> None:
        """From another thread, make a call that is waiting on the source fail soon."""


def positional(cells: Iterable[pl.Series], rows: int) -> pl.DataFrame:
    """Make a frame whose columns are named by position: Polars would read a name like `^…$` or `*` as a pattern."""
    columns = {f"c{number}": column for number, column in enumerate(cells)}
    return pl.DataFrame(columns) if columns else pl.DataFrame(height=rows)


def joined_batches(sized: Iterable[tuple[pl.DataFrame, int]]) -> Iterator[pl.DataFrame]:
    """Join small frames, each given with its size in bytes, into batches of about `BATCH_BYTES`."""
    held = []
    total = 0
    for frame, size in sized:
        held.append(frame)
        total += size
        if total >= BATCH_BYTES:
            yield pl.concat(held, rechunk=True)
            held = []
            total = 0
    if held:
        yield pl.concat(held, rechunk=True)
