"""Joins short columns, of small tables or of a wide one. A call costs more than a few thousand values do."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from contextlib import suppress
from typing import NamedTuple

import polars as pl

from connections.catalogue import Column
from connections.names import Place
from governance.errors import Refusal
from masking.arrays import once_for_each
from masking.context import MaskingStats
from rules.applying.batch import Batch
from rules.treatment import Treatment

_MOST_ROWS = 8192
_MOST_BYTES = 2**16


class BatchColumn(NamedTuple):
    batch: Batch
    column: Column
    treatment: Treatment

    @property
    def place(self) -> Place:
        return Place(self.batch.treated.name, self.column.name)

    @property
    def cells(self) -> pl.Series:
        return self.batch.cells[self.column.name]

    @property
    def is_short(self) -> bool:
        return len(self.cells) <= _MOST_ROWS and self.cells.estimated_size() <= _MOST_BYTES

    @property
    def type_key(self) -> Hashable:
        """Columns with the same key are decoded in the same way, and have the same room."""
        column = self.column
        return column.type, column.kind, column.is_array, column.max_length, column.scale, column.limit


def columns_of(batches: Iterable[Batch]) -> list[BatchColumn]:
    return [BatchColumn(batch, column, treatment) for batch in batches for column, treatment in batch.treated.columns]


def joined_cells(columns: Iterable[BatchColumn]) -> pl.Series:
    return pl.concat([one.cells for one in columns], rechunk=True)


def mask_short_columns(batches: Iterable[Batch]) -> None:
    """Mask in one call the short columns that have the same rule and type. The batches keep the results."""
    groups = defaultdict(list)
    for one in columns_of(batches):
        how = one.treatment
        if how.masks and _depends_on_value_alone(one) and one.is_short:
            rule = (how.technique, repr(how.options), how.width)
            groups[rule, one.type_key, one.batch.code_page(one.column.name)].append(one)
    for alike in groups.values():
        if len(alike) > 1:
            with suppress(Refusal):  # each is then masked alone, and the refusal names the right one
                _mask_together(alike)


def _depends_on_value_alone(one: BatchColumn) -> bool:
    how = one.treatment
    technique = how.declaration
    reads_row = how.subject or how.columns_read or technique.finds
    has_parts = technique.has_parts or technique.is_scanned or one.column.is_array or one.column.is_binary
    return not (reads_row or has_parts or how.options.get("unique"))


def _mask_together(alike: list[BatchColumn]) -> None:
    batch, column, treatment = alike[0]
    joint_stats = MaskingStats()
    originals = batch.decode(joined_cells(alike), column.name)
    masked = once_for_each(originals, lambda values: batch.apply(column.name, values, joint_stats))
    if joint_stats.missed:  # the checks need to know in which column
        return
    is_filled = treatment.is_filled(originals, column.kind)
    start = 0
    for one in alike:
        rows = len(one.cells)
        stats = MaskingStats(filled=int(is_filled.slice(start, rows).sum()))
        one.batch.keep_result(one.column.name, masked.slice(start, rows), stats)
        start += rows
