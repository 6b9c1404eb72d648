"""Thins a table's rows to a sample in which even a column that is mostly empty has values."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl

from connections.catalogue import Table
from connections.stores.base import Reader

ROWS, _ROWS_FOR_A_COLUMN, _LONGEST_CELL, _MOST_CELLS = 1000, 100, 50_000, 2_000_000


@dataclass(frozen=True)
class Sample:
    table: Table
    columns: dict[str, pl.Series]
    """Row by row, in canonical form. An empty cell is NULL."""

    @property
    def size(self) -> float:
        return sum(values.estimated_size() for values in self.columns.values())


def sample_of(reader: Reader, table: Table, tick: Callable[[], None]) -> Sample:
    """Each row draws a lot, and the lowest lots stay: overall, and among those that fill each column."""
    columns, chance = table.stored_columns, np.random.default_rng(0)
    kept = pl.DataFrame(schema={**{f"c{number}": pl.String for number in range(len(columns))}, "lot": pl.Float64})
    for batch in reader.sample(table, columns) if columns else ():
        tick()
        rows = pl.concat([kept, batch.with_columns(lot=chance.random(batch.height))])
        if rows.height > ROWS:
            order = rows["lot"].arg_sort().to_numpy()
            is_filled = rows.select((pl.exclude("lot").str.strip_chars('" ') != "").fill_null(False)).to_numpy()
            most = max(min(_ROWS_FOR_A_COLUMN, _MOST_CELLS // len(columns) ** 2), 1)
            sparse = np.flatnonzero(is_filled[order[:ROWS]].sum(axis=0) < most)
            rows = rows[np.unique(np.concatenate([order[:ROWS], *(order[is_filled[order, n]][:most] for n in sparse)]))]
        # Joined again, since a cell would otherwise keep its whole batch alive.
        kept = rows.with_columns(pl.exclude("lot").str.head(_LONGEST_CELL) + "")
    cells = kept.sort("lot").drop("lot").iter_columns()
    decoded = {column.name: reader.decode(series, column) for column, series in zip(columns, cells, strict=True)}
    stripped = {name: values.str.strip_chars() for name, values in decoded.items()}
    return Sample(table, {name: values.set((values == "").fill_null(False), None) for name, values in stripped.items()})
