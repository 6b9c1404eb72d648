"""Works out which rows a subset has: those that are excluded, chosen, whole and needed, in that order."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from connections.stores.reading import TableScan
from governance.errors import Refusal
from masking.keys import KeyMaterial
from rules.references import Reference
from runs.engine.subset.finder import RowFinder
from runs.engine.subset.key_set import KeySet
from runs.engine.subset.rows import Rows
from runs.subset.graph import SubsetGraph
from runs.subset.settings import Start

# At either limit, choosing the rows takes about 1 GB, since sorting the keys copies them.
MOST_KEYS = 20_000_000
MOST_KEY_BYTES = 450 * 2**20
_Waiting = dict[Reference, KeySet]
"""For each reference, the keys whose rows at its other end are still to be found."""


class RowSelection:
    """A row is copied if it is `listed`, or is of a whole table's rows and not `excluded`."""

    def __init__(self, graph: SubsetGraph, finder: RowFinder, key: KeyMaterial) -> None:
        self.graph = graph
        self.finder = finder
        self.excluded: dict[str, KeySet] = {name: KeySet() for name in graph.tables}
        self.listed: dict[str, KeySet] = {name: KeySet() for name in graph.tables}
        self._sampling_key = key.derive("subset")
        self._needed: _Waiting = defaultdict(KeySet)
        self._keys_held = 0
        self._bytes_held = 0

    def select(self) -> None:
        self._exclude()
        self._choose()
        for name in self.graph.tables:
            if self.graph.is_whole(name) and any(map(self._may_lack_parent, self.graph.to_parents[name])):
                for rows in self.whole_rows(name):
                    self._need_parents_of(rows)
        while self._needed:
            reference, keys = _take_first(self._needed)
            for rows in self.finder.parents(reference, keys):
                self._need_parents_of(self._list(rows))
        self.finder.drop_indexes()

    def whole_rows(self, name: str, scan: TableScan | None = None) -> Iterator[Rows]:
        """Yield the rows that a whole table gives without being asked for them."""
        for rows in self.finder.find(name, where=self.graph.subset.filter.get(name), scan=scan):
            yield self.among_whole_rows(rows)

    def among_whole_rows(self, rows: Rows) -> Rows:
        """Narrow rows that meet their table's filter to those that it gives as a whole table."""
        for condition in self.graph.whole_except(rows.table.name):
            rows = rows.where(~self.finder.meet(rows, condition))
        return self._without_excluded(rows)

    def _without_excluded(self, rows: Rows) -> Rows:
        excluded = self.excluded[rows.table.name]
        return rows.where(~excluded.contains(self.finder.ids(rows))) if excluded else rows

    def _exclude(self) -> None:
        waiting: _Waiting = defaultdict(KeySet)

        def exclude(found: Iterable[Rows]) -> None:
            for rows in found:
                new = self._add(self.excluded, rows)
                for reference in self.graph.from_children[rows.table.name]:
                    if reference.table in self.graph.consulted:
                        _await(waiting, reference, self.finder.referred_keys(new, reference))

        for name, condition in self.graph.subset.exclude.items():
            if name in self.graph.consulted:
                exclude(self.finder.find(name, where=condition))
        while waiting:
            exclude(self.finder.children(*_take_first(waiting)))

    def _choose(self) -> None:
        graph = self.graph
        waiting: _Waiting = defaultdict(KeySet)
        followed = {reference for reference in graph.references if graph.brings_children(reference)}

        def choose(found: Iterable[Rows], by: Reference | None = None) -> None:
            for rows in found:
                new = self._list(rows)
                self._need_parents_of(new, known=by)
                for reference in graph.from_children[rows.table.name]:
                    if reference in followed:
                        _await(waiting, reference, self.finder.referred_keys(new, reference))

        for name, start in graph.subset.start.items():
            if name not in graph.consulted:
                continue
            found = map(self._without_excluded, self.finder.find(name, where=start.where))
            choose(self._sample(found, start) if start.is_sample else found)
        while waiting:
            reference, keys = _take_first(waiting)
            choose(self.finder.children(reference, keys, graph.subset.filter.get(reference.table)), by=reference)

    def _sample(self, found: Iterable[Rows], start: Start) -> Iterator[Rows]:
        """Yield the rows with the lowest keyed hashes, so that a larger sample holds each smaller one."""
        share = (start.percent or 100) / 100
        lowest: Rows | None = None
        is_any_taken = False
        for rows in found:
            if not len(rows):
                continue
            ranks = self._sampling_key.digest(self.finder.identifying_texts(rows))[:, 0] / np.float64(2**64)
            is_taken = pl.Series(ranks <= share)
            if start.rows is None and is_taken.any():
                is_any_taken = True
                yield rows.where(is_taken)
                continue
            ranked = rows.cells.with_columns(rank=ranks)
            both = pl.concat([lowest.cells, ranked]) if lowest else ranked
            lowest = replace(rows, cells=both.bottom_k(start.rows or 1, by="rank").rechunk())
        if lowest and not is_any_taken:
            rank = lowest.cells["rank"]
            yield lowest.where((rank <= share) | (rank == rank.min()))

    def _list(self, rows: Rows) -> Rows:
        """List the rows that are not excluded, and return those that were not listed yet."""
        return self._add(self.listed, self._without_excluded(rows))

    def _add(self, sets: dict[str, KeySet], rows: Rows) -> Rows:
        name = rows.table.name
        size_before = sets[name].size
        new = rows.where(sets[name].add(self.finder.ids(rows)))
        self._keys_held += len(new)
        self._bytes_held += sets[name].size - size_before
        if self._keys_held > MOST_KEYS or self._bytes_held > MOST_KEY_BYTES:
            raise Refusal(
                f"The subset chooses or excludes more than {MOST_KEYS:,} rows, or their keys take more than "
                f"{MOST_KEY_BYTES // 2**20:,} MB. It got there in {name}. Narrow its start, give large tables a "
                "filter, or copy them whole."
            )
        return new

    def _may_lack_parent(self, reference: Reference) -> bool:
        parent = reference.parent
        return not self.graph.tables[parent].empty and not self.graph.is_whole_without_conditions(parent)

    def _need_parents_of(self, rows: Rows, known: Reference | None = None) -> None:
        """`known` is the reference by which the rows were chosen, so their parents by it are listed already."""
        if self.graph.tables[rows.table.name].empty:
            return
        for reference in self.graph.to_parents[rows.table.name]:
            if self._may_lack_parent(reference) and not (reference == known and self._has_one_parent(reference)):
                _await(self._needed, reference, self.finder.referring_keys(rows, reference))

    def _has_one_parent(self, reference: Reference) -> bool:
        if self.finder.links[reference].parent.is_respelt:
            return False
        keys = self.graph.tables[reference.parent].table.unique_keys
        return any(
            not key.partial and key.columns and set(key.columns) <= set(reference.parent_columns) for key in keys
        )


def _await(waiting: _Waiting, reference: Reference, keys: pl.Series) -> None:
    if len(present := keys.drop_nulls()):
        waiting[reference].add(present)


def _take_first(waiting: _Waiting) -> tuple[Reference, KeySet]:
    reference = next(iter(waiting))
    return reference, waiting.pop(reference)
