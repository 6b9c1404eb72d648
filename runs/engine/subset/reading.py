"""Reads the rows of a subset for a copy, sets cut references to NULL, and checks what was read."""

import threading
from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime

import polars as pl

from connections.catalogue import Table
from connections.stores.reading import Reader, TablePiece, TableScan
from governance.errors import refuse_if
from masking.columns import ColumnKind
from masking.keys import KeyMaterial
from rules.references import Reference
from runs.engine.progress import Check, Progress
from runs.engine.subset.finder import RowFinder, row_key_of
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
        self._uncut = {reference: self._keys_with_parents(reference) for reference in self._cut_references()}
        self._excluded_parents = {
            reference: self._excluded_keys(reference)
            for reference in self._references_to_check()
            if self._graph.is_whole_without_conditions(reference.parent)
        }
        self._to_check: dict[str, list[Reference]] = defaultdict(list)
        for reference in self._references_to_check():
            self._to_check[reference.table].append(reference)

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

    def _cut_references(self) -> list[Reference]:
        return [reference for reference in self._references_to_check() if reference in self._graph.cut]

    def _excluded_keys(self, reference: Reference) -> KeySet:
        keys = KeySet()
        for rows in self._finder.with_ids(reference.parent, self._selection.excluded[reference.parent]):
            keys.add(rows.keys(reference.parent_columns).drop_nulls())
        return keys

    def _keys_with_parents(self, reference: Reference) -> KeySet:
        """Return the keys, as the copied rows spell them, whose parent rows are copied too."""
        wanted = KeySet()
        for rows in self._rows_of(reference.table):
            wanted.add(self._finder.referring_keys(rows, reference).drop_nulls())
        found = KeySet()
        for rows in self._copied_parents(reference, wanted):
            found.add(rows.keys(reference.parent_columns).drop_nulls())
        columns = [column for column in self._table(reference.table).columns if column.name in reference.columns]
        if found and any(column.kind not in (ColumnKind.INTEGER, ColumnKind.UUID) for column in columns):
            # The source may hold two spellings equal, as nl and NL.
            spellings = [rows.keys(reference.columns).unique() for rows in self._finder.children(reference, found)]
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
        name = scan.table.name
        if self._is_complete(name) and not self._to_check[name]:
            yield from self._reader.read(scan)
            return
        for rows in self._rows_of(name, scan):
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
        for reference, uncut in self._uncut.items():
            if reference.table == rows.table.name:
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
            copied.add(rows.keys(reference.parent_columns))
        doubtful = KeySet()
        for some in keys.in_batches(2**20):
            doubtful.add(some.filter(~copied.contains(some)))
        found = self._finder.parents(reference, doubtful) if doubtful else ()
        return sum(int((~copied.contains(rows.keys(reference.parent_columns))).sum()) for rows in found)

    def _problems(self) -> Iterator[str]:
        for name, treated in self._graph.tables.items():
            listed = len(self._selection.listed[name])
            read = self._listed_read[name]
            is_counted = not treated.empty and not (self._is_complete(name) and not self._to_check[name])
            if is_counted and (read != listed if row_key_of(treated.table) else read < listed):
                yield f"{name}: the subset has {listed:,} of its rows, but {read:,} were found again by their keys."
            if self._excluded_read[name]:
                yield f"{name}: {self._excluded_read[name]:,} excluded rows were read."
        for reference, count in self._broken.items():
            if count:
                yield (
                    f"{reference.child_in_words} refers to rows of {reference.parent} that the subset leaves out. "
                    "Give both columns one type and spelling in the source, or cut the reference."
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
