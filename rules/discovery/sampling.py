"""Thins a table's rows to a sample in which even a column that is mostly empty, and each key, has values."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from connections.catalogue import Column, Table
from connections.stores.reading import Reader, RowSample, TableScan, positional
from masking.arrays import Array, evaluate
from masking.binary import texts_in
from rules.discovery.key_values import MOST_KEYS, possible_keys

ROWS = 1000
_ROWS_FOR_A_COLUMN = 100
_ROWS_FOR_A_KEY = 60
_FEWEST_ROWS = 20
_LONGEST_CELL = 500_000
_MOST_CELLS = 2_000_000
_ALL_SAMPLES_BYTES = 400 * 2**20
_ONE_SAMPLE_BYTES = 8 * 2**20
_WITHOUT_BLANKS = pl.when(pl.all().str.strip_chars() != "").then(pl.all().str.strip_chars())


@dataclass(frozen=True)
class TableSample:
    table: Table
    columns: dict[str, pl.Series]
    """The columns are aligned row by row, and are in canonical form. An empty cell is NULL."""
    is_whole: bool = False
    """If this is true, the sample has all the table's rows."""

    @cached_property
    def texts(self) -> dict[str, pl.Series]:
        """Return the columns, with each binary cell replaced by the text that it holds."""
        texts = dict(self.columns)
        for column in self.table.stored_columns:
            if column.is_binary and not column.is_array:
                texts[column.name] = evaluate(texts_in(texts[column.name]), _WITHOUT_BLANKS)
        return texts


def sample_of(reader: Reader, table: Table, tick: Callable[[], None]) -> TableSample:
    """Sample a table.

    Each row draws a random number, and the lowest stay: overall, among those that fill each column, and for each key.
    """
    columns = table.stored_columns
    chance = np.random.default_rng(0)
    kept = pl.DataFrame(schema={**{f"c{number}": pl.String for number in range(len(columns))}, "random": pl.Float64})
    read = 0
    for batch in reader.read(TableScan(table, columns, RowSample())) if columns else ():
        tick()
        read += batch.height
        rows = pl.concat([kept, batch.with_columns(random=chance.random(batch.height))]).sort("random")
        if rows.height > ROWS:
            rows = rows[np.unique(np.concatenate([np.arange(ROWS), *_for_columns(rows), *_for_keys(rows, table)]))]
        # Joined again, since a cell would otherwise keep its whole batch alive.
        kept = _within_room(rows.with_columns(pl.exclude("random").str.head(_LONGEST_CELL) + ""), reader)
    cells = zip(columns, kept.drop("random").iter_columns(), strict=True)
    decoded = positional((reader.decode(series, column) for column, series in cells), kept.height)
    values = dict(zip((column.name for column in columns), decoded.select(_WITHOUT_BLANKS).iter_columns(), strict=True))
    is_whole = kept.height == read and reader.catalogue.row_estimates.get(table.name, 0) <= max(2 * read, ROWS)
    return TableSample(table, values, is_whole)


def _for_columns(rows: pl.DataFrame) -> list[Array]:
    cells = rows.drop("random")
    most = max(min(_ROWS_FOR_A_COLUMN, _MOST_CELLS // cells.width**2), 1)
    is_filled = (pl.all().str.strip_chars('" ') != "").fill_null(False)
    counts = cells.head(ROWS).select(is_filled.sum()).row(0, named=True)
    sparse = cells.select(name for name, count in counts.items() if count < most)
    return [filled.arg_true().head(most).to_numpy() for filled in sparse.select(is_filled).iter_columns()]


def _for_keys(rows: pl.DataFrame, table: Table) -> list[Array]:
    columns: list[Column] = table.stored_columns
    found = []
    for keys in {keys for column in columns for keys in possible_keys(table, column)}:
        names = [f"c{columns.index(key)}" for key in keys]
        count = rows.select(names).n_unique()
        if count > 2 * MOST_KEYS:
            continue
        each = max(min(_ROWS_FOR_A_KEY, 10 * ROWS // count), 1)
        is_early = rows.select(pl.int_range(pl.len()).over(names) < each).to_series()
        found.append(np.flatnonzero(is_early.to_numpy())[: 20 * ROWS])
    return found


def _within_room(rows: pl.DataFrame, reader: Reader) -> pl.DataFrame:
    """Cut a sample down to its share of memory, since all samples are held at once for the rehearsal."""
    room = min(_ALL_SAMPLES_BYTES // len(reader.catalogue.tables), _ONE_SAMPLE_BYTES)
    sizes = rows.select(pl.sum_horizontal(pl.exclude("random").str.len_bytes().cast(pl.Int64)).cum_sum()).to_series()
    return rows.head(max(int((sizes <= room).sum()), _FEWEST_ROWS))
