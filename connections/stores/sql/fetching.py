"""Reads a table's rows in batches, as text."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar

import polars as pl

from connections.catalogue import Column
from connections.stores.reading import positional
from connections.stores.sql.alchemy import AlchemyConnection
from connections.stores.sql.cells import Rows, canonical, in_batches, texts_of
from connections.stores.sql.row_filters import FilterSql


class Fetching(AlchemyConnection):
    """The part of a session that reads rows."""

    sampling: ClassVar[str] = ""
    """The clause after a table's name that reads a `percent` of its rows."""
    filter_sql: ClassVar[FilterSql | None] = None
    """Without it, a subset reads whole tables and picks their rows itself."""

    @abstractmethod
    def take_snapshot(self) -> str | None:
        """Start reading as of one moment. Return a warning if that is not possible, or costs the source something."""

    def selected(self, column: Column) -> str:
        """Return an expression for the column whose value loses nothing as text."""
        return self.quote(column.name)

    def sampling_clause(self, percent: float) -> str:
        return self.sampling.format(percent=f"{max(percent, 0.00001):f}") if percent < 99 else ""

    def query(self, name: str, selected: Sequence[str], some_rows: str = "") -> str:
        return f"SELECT {', '.join(selected) or 'NULL'} FROM {self.table(name)} {some_rows}".strip()

    def cursor(self) -> Any:
        """Return a cursor that does not hold the whole result in memory."""
        return self.driver.cursor()

    def stream(self, cursor: Any, query: str, frame_of: Callable[[Rows], pl.DataFrame]) -> Iterator[pl.DataFrame]:
        self.end_stream()
        self._streaming = cursor
        cursor.execute(query)
        for batch in in_batches(cursor.fetchmany, frame_of):
            yield batch
            if self._streaming is not cursor:
                raise RuntimeError("Another query has cut this one short.")

    def batches(self, name: str, columns: Sequence[Column], some_rows: str = "") -> Iterator[pl.DataFrame]:
        def frame_of(rows: Rows) -> pl.DataFrame:
            return positional(map(self.cells_of, zip(*rows, strict=True)) if columns else (), len(rows))

        return self.stream(self.cursor(), self.query(name, [*map(self.selected, columns)], some_rows), frame_of)

    def cells_of(self, values: Sequence[Any]) -> pl.Series:
        return texts_of(values)

    def decode(self, cells: pl.Series, column: Column) -> pl.Series:
        return canonical(cells, column)

    def finds_row(self, name: str, columns: Sequence[Column], given: pl.DataFrame, condition: str) -> bool:
        """Return whether a given row, of canonical values in these columns of the table, meets the condition.

        Only a dialect whose `schema` has the tables' statements is asked.
        """
        raise NotImplementedError
