"""Masks one table's batches."""

from collections import Counter
from dataclasses import dataclass
from functools import cache

import polars as pl

from connections.names import Place
from connections.stores.base import Reader, Writer, positional
from governance.errors import Refusal
from masking.keys import MaskingKey
from masking.technique import Context, Unmaskable
from rules.treatment import TreatedTable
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
    key: MaskingKey
    reader: Reader
    writer: Writer
    scan: LeakScan

    def mask(self, batch: pl.DataFrame) -> MaskedBatch:
        columns = self.treated.columns
        cells = {
            column.name: (column, series) for (column, _), series in zip(columns, batch.iter_columns(), strict=True)
        }

        @cache
        def values_of(name: str) -> pl.Series:
            return self.reader.decode(cells[name][1], cells[name][0])

        written, keys, filled, missed = [], {}, Counter[Place](), Counter[Place]()
        for column, treatment in columns:
            originals, place = cells[column.name][1], Place(self.treated.name, column.name)
            if not treatment.masks:
                written.append(originals)
                continue
            technique, values = treatment.declaration, values_of(column.name)
            subjects = _subjects([values_of(name) for name in treatment.subject])
            try:
                results = technique.apply(
                    values,
                    technique.options(**treatment.options),
                    Context(self.key, column.kind, treatment.width, subjects, column.max_length),
                )
            except Unmaskable as error:
                raise Refusal(f"{place} {error}") from None
            filled[place] = int((values != "").sum())
            missed[place] = technique.count_missed(values, results, column.kind)
            written.append(self.writer.encode(results, originals, self.treated.table, column))
            if technique.hides_order:
                keys[column.name] = results
        self.scan.observe(self.treated, {name: series for name, (_, series) in cells.items()}, values_of)
        frame = positional(written, batch.height)
        if keys:
            leading = next((name for name in self.treated.table.primary_key if name in keys), next(iter(keys)))
            frame = frame[_order_of(keys[leading])]
        return MaskedBatch(frame, batch.height, filled, missed)


def _subjects(parts: list[pl.Series]) -> pl.Series | None:
    """NULL for a row that names no subject."""
    if not parts:
        return None
    joined = pl.concat_str([pl.lit(part).str.strip_chars().str.to_lowercase() for part in parts], separator="\x1f")
    return pl.select(pl.when(joined != "").then(joined)).to_series()


def _order_of(masked_keys: pl.Series) -> pl.Series:
    """Sorting by the masked key forgets the original's order, and gives the same file on every run."""
    numbers = masked_keys.cast(pl.Int64, strict=False)
    return (numbers if numbers.null_count() == masked_keys.null_count() else masked_keys).arg_sort()
