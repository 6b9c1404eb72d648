"""Reads the rows of a subset for a copy, sets cut references to NULL, and checks what was read."""

import threading
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime

import polars as pl

from connections.catalogue import Table
from connections.stores.reading import BATCH_BYTES, Reader, TablePiece, TableScan
from governance.errors import refuse_if
from masking.keys import KeyMaterial
from rules.references import Reference
from runs.engine.progress import Check, Progress
from runs.engine.subset.finder import RowFinder
from runs.engine.subset.key_set import KeySet
from runs.engine.subset.rows import Rows
from runs.engine.subset.selection import RowSelection
from runs.plan import Plan
from runs.subset.graph import SubsetGraph
from runs.subset.settings import Subset

SUBSET_CHECK = "Subset"


class SubsetReading:
    """Several threads may read with it. Its keys stay in this worker's memory, so no other worker can help."""

    def __init__(self, plan: Plan, subset: Subset, reader: Reader, key: KeyMaterial, progress: Progress) -> None:
        self._graph = SubsetGraph(subset, plan.tables, plan.references)
        self._reader = reader
        self._today = datetime.now(UTC).date()
        self._finder = RowFinder(self._graph, reader, key, plan.parameters, self._today, progress.raise_if_stopped)
        self._selection = RowSelection(self._graph, self._finder, key)
        self._lock = threading.Lock()
        self._referred_to: dict[Reference, KeySet] = defaultdict(KeySet)
        self._listed_read: Counter[str] = Counter()
        self._excluded_read: Counter[str] = Counter()
        self._cut_cells = 0
        self._broken: Counter[Reference] = Counter()
        progress.enter("Choosing the subset's rows")
        self._selection.select()
        self._cuts: dict[str, list[tuple[Reference, KeySet]]] = defaultdict(list)
        for alike in self._cut_references():
            self._cuts[alike[0].table].append((alike[0], self._keys_with_parents(alike)))
        self._to_check: dict[str, list[Reference]] = defaultdict(list)
        self._excluded_parents: dict[Reference, KeySet] = {}
        for reference in self._references_to_check():
            self._to_check[reference.table].append(reference)
            is_exact = self._finder.links[reference].parent.is_exact
            if is_exact and self._graph.is_whole_without_conditions(reference.parent):
                self._excluded_parents[reference] = self._excluded_keys(reference)

    def _is_complete(self, name: str) -> bool:
        return self._graph.is_whole_without_conditions(name) and not self._selection.excluded[name]

    def _references_to_check(self) -> list[Reference]:
        """A reference holds by itself if all of its parent table is copied. One into an empty table has a rule."""
        tables = self._graph.tables
        return [
            reference
            for reference in self._graph.references
            if not (tables[reference.table].empty or tables[reference.parent].empty)
            and not self._is_complete(reference.parent)
        ]

    def _is_read_as_it_is(self, name: str) -> bool:
        return self._is_complete(name) and not self._to_check[name] and not self._cuts[name]

    def _cut_references(self) -> Iterable[list[Reference]]:
        """Those to a table and to its heirs go together, since a parent in any of them will do."""
        tables = self._graph.tables
        groups = defaultdict(list)
        for one in self._graph.cut:
            if not (tables[one.table].empty or tables[one.parent].empty):
                groups[one.table, self._graph.origin_of[one]].append(one)
        return groups.values()

    def _excluded_keys(self, reference: Reference) -> KeySet:
        excluded = self._selection.excluded[reference.parent]
        if self._finder.refers_by_id(reference):
            return excluded
        keys = KeySet()
        for rows in self._finder.with_ids(reference.parent, excluded):
            keys.add(self._finder.referred_keys(rows, reference).drop_nulls())
        return keys

    def _keys_with_parents(self, alike: list[Reference]) -> KeySet:
        """Return the keys, as the copied rows spell them, whose parent rows are copied too."""
        first = alike[0]
        wanted = KeySet()
        for rows in self._rows_of(first.table):
            wanted.add(self._finder.referring_keys(rows, first).drop_nulls())
        found = KeySet()
        for reference in alike:
            for rows in self._copied_parents(reference, wanted):
                found.add(self._finder.referred_keys(rows, reference).drop_nulls())
        if found and not self._finder.links[first].child.is_exact:
            # The source may hold two spellings equal, as nl and NL.
            children = self._finder.children(first, found)
            spellings = [self._finder.referring_keys(rows, first).drop_nulls().unique() for rows in children]
            for keys in spellings:
                found.add(keys)
        return found

    def _copied_parents(self, reference: Reference, keys: KeySet) -> Iterator[Rows]:
        if not keys:
            return
        name = reference.parent
        listed = self._selection.listed[name]
        if listed:
            for rows in self._finder.parents(reference, keys):
                yield rows.where(listed.contains(self._finder.ids(rows)))
        if self._graph.is_whole(name):
            found = self._finder.parents(reference, keys, self._graph.subset.filter.get(name))
            yield from map(self._selection.among_whole_rows, found)

    def _table(self, name: str) -> Table:
        return self._graph.tables[name].table

    def pieces(self, table: Table) -> list[TablePiece]:
        """A table is cut into pieces only if it is read from end to end, once."""
        name = table.name
        listed = self._selection.listed[name]
        pieces = self._reader.pieces(table)
        if self._graph.is_whole_without_conditions(name):
            return pieces
        if self._graph.is_whole(name):
            return [TablePiece(table=name, size=sum(piece.size for piece in pieces))]
        if listed and not self._finder.looks_ids_up(name, listed):
            return pieces
        share = min(len(listed) / max(self._reader.catalogue.row_estimates.get(name, 0), 1), 1)
        return [TablePiece(table=name, size=int(share * sum(piece.size for piece in pieces)))]

    def read(self, scan: TableScan) -> Iterator[pl.DataFrame]:
        """Yield the table's rows for the copy. Each row must be read in this way just once, since it is counted."""
        if self._is_read_as_it_is(scan.table.name):
            return self._reader.read(scan)
        return _in_full_batches(self._checked_cells(scan))

    def read_ahead(self, scan: TableScan) -> Iterator[pl.DataFrame]:
        """Yield the same rows as `read`, without counting them or cutting their references."""
        for rows in self._rows_of(scan.table.name, scan):
            if len(rows):
                yield rows.cells.select(pl.nth(range(len(scan.columns))))

    def _checked_cells(self, scan: TableScan) -> Iterator[pl.DataFrame]:
        for rows in self._rows_of(scan.table.name, scan):
            if len(rows):
                self._count(rows)
                rows = self._with_cuts(rows)
                self._note_references(rows)
                yield rows.cells.select(pl.nth(range(len(scan.columns))))

    def _rows_of(self, name: str, scan: TableScan | None = None) -> Iterator[Rows]:
        listed = self._selection.listed[name]
        if self._graph.is_whole_without_conditions(name):
            yield from self._selection.whole_rows(name, scan)
            return
        if self._graph.is_whole(name):
            for rows in self._selection.whole_rows(name, scan):
                yield rows.where(~listed.contains(self._finder.ids(rows))) if listed else rows
        yield from self._finder.with_ids(name, listed, scan)

    def _count(self, rows: Rows) -> None:
        name = rows.table.name
        listed = self._selection.listed[name]
        excluded = self._selection.excluded[name]
        if listed or excluded:
            ids = self._finder.ids(rows)
            listed_here = int(listed.contains(ids).sum())
            excluded_here = int(excluded.contains(ids).sum())
            with self._lock:
                self._listed_read[name] += listed_here
                self._excluded_read[name] += excluded_here

    def _with_cuts(self, rows: Rows) -> Rows:
        cuts = []
        for reference, uncut in self._cuts[rows.table.name]:
            keys = self._finder.referring_keys(rows, reference)
            cuts.append((self._graph.cut_columns(reference), keys.is_not_null() & ~uncut.contains(keys)))
        for names, lacks_parent in cuts:
            rows = rows.with_nulls(names, lacks_parent)
            with self._lock:
                self._cut_cells += int(lacks_parent.sum())
        return rows

    def _note_references(self, rows: Rows) -> None:
        for reference in self._to_check[rows.table.name]:
            keys = self._finder.referring_keys(rows, reference).drop_nulls()
            if self._finder.refers_by_id(reference):  # that each listed row is read is checked by their count
                keys = keys.filter(~self._selection.listed[reference.parent].contains(keys))
            with self._lock:
                if reference in self._excluded_parents:
                    self._broken[reference] += int(self._excluded_parents[reference].contains(keys).sum())
                else:
                    self._referred_to[reference].add(keys)

    def conclude(self, progress: Progress) -> None:
        """Record the check of the rows that were read, and refuse if it failed."""
        progress.enter("Checking the subset's references")
        for reference, keys in self._referred_to.items():
            self._broken[reference] += self._parents_left_behind(reference, keys)
        problems = list(self._problems())
        progress.record(Check(SUBSET_CHECK, not problems, " ".join(problems) or self._summary()))
        refuse_if(problems)

    def _parents_left_behind(self, reference: Reference, keys: KeySet) -> int:
        """Count the keys whose parent the source has and the copy lacks. One without a parent there does not count."""
        copied = KeySet()
        for rows in self._copied_parents(reference, keys):
            copied.add(self._finder.referred_keys(rows, reference))
        doubtful = KeySet()
        for some in keys.in_batches(2**20):
            doubtful.add(some.filter(~copied.contains(some)))
        found = self._finder.parents(reference, doubtful) if doubtful else ()
        return sum(int((~copied.contains(self._finder.referred_keys(rows, reference))).sum()) for rows in found)

    def _problems(self) -> Iterator[str]:
        for name, treated in self._graph.tables.items():
            listed = len(self._selection.listed[name])
            read = self._listed_read[name]
            is_counted = not treated.empty and not self._is_read_as_it_is(name)
            if is_counted and (read != listed if self._finder.row_keys[name] else read < listed):
                yield f"{name}: the subset has {listed:,} of its rows, but {read:,} were found again by their keys."
            if self._excluded_read[name]:
                yield f"{name}: {self._excluded_read[name]:,} excluded rows were read."
        for reference, count in self._broken.items():
            if count:
                yield (
                    f"{reference.child_in_words} refers to rows of {reference.parent} that the subset leaves out. "
                    "Give both columns one type, collation and spelling in the source, or cut the reference."
                )

    def _summary(self) -> str:
        excluded = sum(map(len, self._selection.excluded.values()))
        said = [f"References checked: {len(self._references_to_check()):,}. Each leads to a row that was copied."]
        if self._graph.subset.exclude:
            said.append(f"Excluded rows: {excluded:,}. None of them was copied.")
        if self._graph.cut:
            said.append(f"Cut references that became NULL: {self._cut_cells:,}.")
        if any("CURRENT_DATE" in condition.upper() for *_, condition in self._graph.subset.conditions()):
            said.append(f"CURRENT_DATE was {self._today}.")
        return " ".join(said)


def _in_full_batches(batches: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Rows are reordered only within a batch, so small batches would show the order of the original keys."""
    held = []
    size = 0
    for batch in batches:
        held.append(batch)
        size += int(batch.estimated_size()) + batch.height * batch.width
        if size >= BATCH_BYTES // 2:
            yield pl.concat(held, rechunk=True)
            held = []
            size = 0
    if held:
        yield pl.concat(held, rechunk=True)
