"""Holds a table's keys in memory, for a reference that is followed many times over."""

from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from runs.engine.subset.key_set import KeySet
from runs.engine.subset.links import KeyColumns
from runs.engine.subset.rows import Rows

_KEYS_AT_ONCE = 100_000


class RowIndex:
    """With it, a chain of any depth costs one scan of its table, rather than one for each step."""

    def __init__(self, batches: list[Rows], by: KeyColumns) -> None:
        self._rows = None
        self._keys = pl.Series(dtype=pl.String)
        if batches:
            rows = replace(batches[0], cells=pl.concat([batch.cells for batch in batches], rechunk=True))
            keys = by.keys(rows)
            order = keys.arg_sort(nulls_last=True).head(keys.count())
            self._keys = keys.gather(order)
            self._rows = replace(rows, cells=rows.cells[order])

    def find(self, keys: KeySet) -> Iterator[Rows]:
        if self._rows is None:
            return
        for some in keys.in_batches(_KEYS_AT_ONCE):
            ranges = pl.int_ranges(self._keys.search_sorted(some, "left"), self._keys.search_sorted(some, "right"))
            places = pl.select(ranges).to_series().explode(empty_as_null=False)
            if len(places):
                yield replace(self._rows, cells=self._rows.cells[places])
