"""Encodes and inserts masked rows, for a writer and for a sink."""

from collections.abc import Iterable

import polars as pl

from connections.catalogue import Column, Table
from connections.stores.mapping import Mapped, MappedLoader
from connections.stores.sql.dialect import Dialect
from connections.stores.sql.errors import Cause, refusal


class TableLoader(MappedLoader):
    _dialect: Dialect

    def encode(self, values: pl.Series, originals: pl.Series, table: Table, column: Column) -> pl.Series:
        one = self._mapped[table.name]
        if not (target := one.pairs.get(column.name)):
            return values
        with one.fitting(column):
            if self.passes(table, column):
                return self._dialect.encode(values, target, originals)
            fitted = self._dialect.fit(one.fit(values, column), target)
            return self._dialect.encode(fitted, target)

    def _cells(self, one: Mapped, batch: pl.DataFrame) -> pl.DataFrame:
        """Return the columns of a batch that are loaded."""
        cells = batch[:, one.positions]
        if not self._dialect.checks_nulls:
            for column, series in zip(one.pairs.values(), cells.iter_columns(), strict=True):
                if not column.nullable and series.has_nulls():
                    raise refusal(Cause.NULL, f"Writing {one.name}", f"column {column.name}")
        return cells

    def _fill(self, one: Mapped, into: str, batches: Iterable[pl.DataFrame], *, is_new: bool) -> int:
        """Load an empty table, and return the number of rows that the database says it has."""
        cells = (self._cells(one, batch) for batch in batches)
        with self._dialect.explaining(f"Writing {one.name}", one.columns):
            return self._dialect.fill(into, list(one.pairs.values()), cells, is_new=is_new)

    def interrupt(self) -> None:
        self._dialect.interrupt()
