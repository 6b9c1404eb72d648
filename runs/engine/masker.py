"""Masks and scans batches, and encodes them for a target."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from connections.catalogue import Column
from connections.names import Place
from connections.stores.reading import Reader, positional
from connections.stores.writing import Loader
from masking.context import MaskingStats
from rules.applying.batch import Batch, MaskingContext
from rules.applying.short_columns import mask_short_columns
from rules.treatment import TreatedTable
from runs.engine.checks.leak_scan import LeakScan


@dataclass
class MaskedBatch:
    cells: pl.DataFrame
    rows_read: int
    filled: Counter[Place]
    missed: Counter[Place]
    echoed: Counter[Place]


@dataclass(frozen=True)
class Masker:
    treated: TreatedTable
    masking_context: MaskingContext
    reader: Reader
    writer: Loader
    keeps_order: bool = False

    def mask(self, cells: pl.DataFrame, scan: LeakScan) -> MaskedBatch:
        """Mask a batch and scan it. The result may be written only if the scan then has no leaks."""
        return mask_together([(self, cells)], scan)[0]

    def encode(self, batch: Batch, rows: int) -> MaskedBatch:
        """Return the batch's masked values as the target's cells."""
        written = []
        keys = {}
        column_stats: dict[Place, MaskingStats] = {}
        for column, treatment in self.treated.columns:
            written.append(self._written(batch, column))
            if treatment.masks:
                column_stats[Place(self.treated.name, column.name)] = batch.stats(column.name)
            if treatment.declaration.hides_order and not self.keeps_order:
                keys[column.name] = batch.masked(column.name)
        if keys:
            leading = next((name for name in self.treated.table.primary_key if name in keys), next(iter(keys)))
            order = _order_of(keys[leading]).cast(pl.UInt32)
            written = [cells.rechunk()[order] for cells in written]
        return MaskedBatch(
            positional(written, rows),
            rows,
            filled=Counter({place: stats.filled for place, stats in column_stats.items()}),
            missed=Counter({place: stats.missed for place, stats in column_stats.items()}),
            echoed=Counter({place: stats.echoed for place, stats in column_stats.items()}),
        )

    def mask_only(self, cells: pl.DataFrame, names: Collection[str]) -> pl.DataFrame:
        """Mask the named columns, and return NULL in the others. With no names, mask all of them."""
        batch = self.batch_of(cells)
        nothing = pl.Series(dtype=pl.String).clear(cells.height)
        columns = (
            self._written(batch, c) if c.name in names or not names else nothing for c, _ in self.treated.columns
        )
        return positional(columns, cells.height)

    def batch_of(self, cells: pl.DataFrame) -> Batch:
        names = (column.name for column, _ in self.treated.columns)
        columns = cells.rechunk().iter_columns()  # gathering from several chunks takes ten times as long
        return Batch(self.treated, dict(zip(names, columns, strict=True)), self.reader, self.masking_context)

    def _written(self, batch: Batch, column: Column) -> pl.Series:
        cells = batch.cells[column.name]
        passes = self.writer.passes(self.treated.table, column)
        if passes and not self.treated.treatments[column.name].masks:
            return cells
        values = batch.masked(column.name)
        if not passes:
            values = values.set(self.reader.is_null(cells), None)
        return self.writer.encode(values, cells, self.treated.table, column)


def mask_together(
    work: Sequence[tuple[Masker, pl.DataFrame]], scan: LeakScan, whole_tables: Collection[str] = ()
) -> list[MaskedBatch]:
    """Do for several batches what `Masker.mask` does for one, in fewer calls."""
    batches = [masker.batch_of(cells) for masker, cells in work]
    mask_short_columns(batches)
    results = [masker.encode(batch, cells.height) for (masker, cells), batch in zip(work, batches, strict=True)]
    scan.observe(*batches, whole_tables=whole_tables)
    return results


def _order_of(masked_keys: pl.Series) -> pl.Series:
    """Return the row order by masked key, which hides the original order and is the same on every run."""
    numbers = masked_keys.cast(pl.Int64, strict=False)
    if numbers.null_count() != masked_keys.null_count():
        return masked_keys.arg_sort()
    if numbers.has_nulls() or len(numbers) > 2**24:
        return numbers.arg_sort()
    found = numbers.to_numpy()
    if (np.abs(found) >> 38).any():
        return numbers.arg_sort()
    return pl.Series(np.sort(found << 24 | np.arange(len(found))) & (2**24 - 1))  # twice as fast as sorting positions
