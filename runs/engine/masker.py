"""Masks one table's batches."""

from collections import Counter
from dataclasses import dataclass

import polars as pl

from connections.catalogue import Column
from connections.names import Place
from connections.stores.base import Reader, Writer, positional
from rules.treatment import TreatedTable
from runs.engine.batch import Batch, Means
from runs.engine.leak_scan import LeakScan


@dataclass
class MaskedBatch:
    cells: pl.DataFrame
    rows_read: int
    filled: Counter[Place]
    missed: Counter[Place]


@dataclass(frozen=True)
class Masker:
    treated: TreatedTable
    means: Means
    reader: Reader
    writer: Writer
    scan: LeakScan

    def mask(self, cells: pl.DataFrame) -> MaskedBatch:
        columns = self.treated.columns
        named = {column.name: series for (column, _), series in zip(columns, cells.iter_columns(), strict=True)}
        batch = Batch(self.treated, named, self.reader, self.means)
        written, keys, filled, missed = [], {}, Counter[Place](), Counter[Place]()
        for column, treatment in columns:
            originals, place = named[column.name], Place(self.treated.name, column.name)
            if not treatment.masks:
                passes = self.writer.passes(self.treated.table, column)
                written.append(originals if passes else self._encoded(batch.original(column.name), originals, column))
                continue
            results, ledger = batch.masked(column.name), batch.ledger(column.name)
            filled[place], missed[place] = ledger.filled, ledger.missed
            written.append(self._encoded(results, originals, column))
            if treatment.declaration.hides_order:
                keys[column.name] = results
        self.scan.observe(batch)
        frame = positional(written, cells.height)
        if keys:
            leading = next((name for name in self.treated.table.primary_key if name in keys), next(iter(keys)))
            frame = frame[_order_of(keys[leading])]
        return MaskedBatch(frame, cells.height, filled, missed)

    def _encoded(self, values: pl.Series, cells: pl.Series, column: Column) -> pl.Series:
        if not self.writer.passes(self.treated.table, column):
            values = values.set(self.reader.is_null(cells), None)
        return self.writer.encode(values, cells, self.treated.table, column)


def _order_of(masked_keys: pl.Series) -> pl.Series:
    """Sorting by the masked key forgets the original's order, and gives the same file on every run."""
    numbers = masked_keys.cast(pl.Int64, strict=False)
    return (numbers if numbers.null_count() == masked_keys.null_count() else masked_keys).arg_sort()
