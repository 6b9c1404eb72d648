"""Thins a table's rows to a sample in which even a column that is mostly empty, and each key, has values."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl

from connections.catalogue import Column, Table
from connections.stores.reading import Reader, RowSample, TableScan, positional
from masking.arrays import Array, evaluate
from masking.binary import texts_in
from masking.distinctive import name_parts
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
_IS_FILLED = (pl.all().str.strip_chars('" ') != "").fill_null(False)
_COPIED = pl.exclude("random").str.head(_LONGEST_CELL) + ""
"""Each cell is joined again, since it would otherwise keep its whole batch alive."""


@dataclass(frozen=True)
class TableSample:
    table: Table
    columns: dict[str, pl.Series]
    """The columns are aligned row by row, and are in canonical form. An empty cell is NULL."""
    is_whole: bool = False
    """If this is true, the sample has all the table's rows."""
    _name_parts: dict[str, list[pl.Series]] = field(default_factory=dict, init=False)

    @cached_property
    def texts(self) -> dict[str, pl.Series]:
        """Return the columns, with each binary cell replaced by the text that it holds."""
        texts = dict(self.columns)
        for column in self.table.stored_columns:
            if column.is_binary and not column.is_array:
                texts[column.name] = evaluate(texts_in(texts[column.name]), _WITHOUT_BLANKS)
        return texts

    def name_parts(self, column: str) -> list[pl.Series]:
        """Return the first and the last words of a column of names."""
        if column not in self._name_parts:
            self._name_parts[column] = name_parts(self.texts[column])
        return self._name_parts[column]


class Sampler:
    """This samples one table.

    Each row draws a random number, and the lowest stay: overall, among those that fill each column, and for each key.
    """

    def __init__(self, reader: Reader, table: Table) -> None:
        self.table = table
        self._reader = reader
        self._chance = np.random.default_rng(0)
        names = [f"c{number}" for number in range(len(table.stored_columns))]
        self._kept = pl.DataFrame(schema={**dict.fromkeys(names, pl.String), "random": pl.Float64})
        self._last_batch: pl.DataFrame | None = None
        self._rows_read = 0

    def read(self, tick: Callable[[], None]) -> None:
        """Read the table. Its last batch, which is often its only one, is left for `finish` to thin."""
        columns = self.table.stored_columns
        for batch in self._reader.read(TableScan(self.table, columns, RowSample())) if columns else ():
            tick()
            self._thin()
            self._last_batch = batch
            self._rows_read += batch.height

    def finish(self) -> TableSample:
        """Return the sample. This does not read the source, so another thread may call it."""
        self._thin()
        columns = self.table.stored_columns
        cells = zip(columns, self._kept.get_columns()[:-1], strict=True)
        decoded = positional((self._reader.decode(series, column) for column, series in cells), self._kept.height)
        values = decoded.select(_WITHOUT_BLANKS).iter_columns()
        estimate = self._reader.catalogue.row_estimates.get(self.table.name, 0)
        is_whole = self._kept.height == self._rows_read and estimate <= max(2 * self._rows_read, ROWS)
        return TableSample(self.table, dict(zip((column.name for column in columns), values, strict=True)), is_whole)

    def _thin(self) -> None:
        if self._last_batch is None:
            return
        rows = self._last_batch.hstack([pl.Series("random", self._chance.random(self._last_batch.height))])
        self._last_batch = None
        if self._kept.height:
            rows = pl.concat([self._kept, rows])
        rows = rows.sort("random")
        if rows.height > ROWS:
            needed = [*_for_columns(rows), *_for_keys(rows, self.table)]
            rows = rows[np.unique(np.concatenate([np.arange(ROWS), *needed]))] if needed else rows.head(ROWS)
        self._kept = _within_room(rows.with_columns(_COPIED), self._reader)


def _for_columns(rows: pl.DataFrame) -> list[Array]:
    cells = rows.drop("random")
    most = max(min(_ROWS_FOR_A_COLUMN, _MOST_CELLS // cells.width**2), 1)
    for height in (most, ROWS):  # most columns are full, which their first rows show
        is_filled = cells.head(height).select(_IS_FILLED)
        sparse = [filled.name for filled in is_filled.iter_columns() if filled.sum() < most]
        if not sparse:
            return []
        cells = cells.select(sparse)
    return [filled.arg_true().head(most).to_numpy() for filled in cells.select(_IS_FILLED).iter_columns()]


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
    if rows.estimated_size() <= room:
        return rows
    sizes = rows.select(pl.sum_horizontal(pl.exclude("random").str.len_bytes().cast(pl.Int64)).cum_sum()).to_series()
    return rows.head(max(int((sizes <= room).sum()), _FEWEST_ROWS))
