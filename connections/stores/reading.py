"""The interface through which every source's rows are read."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar

import polars as pl
from pydantic import BaseModel

from connections.catalogue import Catalogue, Column, Table, TableCheck

BATCH_BYTES = 8 * 2**20
JoinToken = dict[str, Any]
"""With which others join a reader or a writer. Empty if they cannot."""


class Piece(BaseModel, frozen=True):
    """Some of a table's rows. By default, all."""

    table: str
    size: int = 0
    """About how many bytes."""
    part: int = 0
    start: int = 0
    stop: int | None = None


class Reader(ABC):
    """One unchanging view of a source."""

    catalogue: Catalogue
    survives_errors: ClassVar[bool] = False
    """After one table has failed, others can still be read."""
    reads_side_by_side: ClassVar[bool] = True
    """One table can be read in the middle of another."""

    @abstractmethod
    def batches(self, table: Table, columns: Sequence[Column]) -> Iterator[pl.DataFrame]:
        """The cells in the store's own text, with frame columns named by position. May be asked again."""

    @property
    def join_token(self) -> JoinToken:
        return {}

    def pieces(self, table: Table) -> list[Piece]:
        """With a join token, these can be read side by side."""
        return [Piece(table=table.name)]

    def batches_of(self, piece: Piece, table: Table, removed: Collection[str] = ()) -> Iterator[pl.DataFrame]:
        """Return the rows for a copy. Other ways of reading may guess at text that is not valid.

        This one does so only in the `removed` columns, from which nothing in the copy comes.
        """
        return self.batches(table, table.stored_columns)

    def widen(self, threads: int) -> None:  # noqa: B027
        """So many are about to read."""

    def sample(self, table: Table, columns: Sequence[Column], most_bytes: int = BATCH_BYTES) -> Iterator[pl.DataFrame]:
        """Batches from all over the table, the same ones each time. A store that can skip rows reads about so much."""
        return self.batches(table, columns)

    @abstractmethod
    def decode(self, cells: pl.Series, column: Column) -> pl.Series:
        """The values in canonical form, which is the same in every store."""

    def code_page(self, table: Table, column: Column) -> str:
        """Return the Python codec of a column that cannot hold all of Unicode, and otherwise nothing."""
        return ""

    def broken_checks(self, table: Table, rows: Mapping[str, pl.Series]) -> list[TableCheck]:
        """Ask the source which of the table's checks one of these rows would break.

        The values are in canonical form. A check that reads a column which is not given is not tried.
        """
        return []

    def is_null(self, cells: pl.Series) -> pl.Series:
        """Which cells another kind of store should get as NULL."""
        return cells.is_null()

    def left_out(self) -> str:
        """Count the lines that were read so far, and taken for neither a header nor a row."""
        return ""

    def type_texts(self) -> dict[str, str]:
        """The definitions that a stream goes on following, by the name of what they define."""
        return {}

    def schema_texts(self) -> dict[str, str]:
        """The definitions that travel with the rows, by the name of what they define."""
        return {}

    @abstractmethod
    def interrupt(self) -> None:
        """From another thread, make a call that is waiting on the source fail soon."""


def positional(cells: Iterable[pl.Series], rows: int) -> pl.DataFrame:
    """Users' column names stay out of frames: Polars reads `^…$` and `*` as patterns."""
    columns = {f"c{number}": column for number, column in enumerate(cells)}
    return pl.DataFrame(columns) if columns else pl.DataFrame(height=rows)
