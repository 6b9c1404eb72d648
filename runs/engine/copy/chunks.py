"""Cuts a copy into chunks, and masks and loads the pieces of a chunk."""

import threading
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple

import polars as pl

from connections.names import Place
from connections.stores.reading import Reader, TablePiece, TableScan
from connections.stores.writing import Loader
from governance.errors import Refusal, counted
from rules.applying.batch import MaskingContext
from rules.applying.known_values import KnownSource
from rules.treatment import TreatedTable
from runs.engine.checks.leak_scan import LeakScan
from runs.engine.copy.thread_pool import in_parallel, merge_small_last_batch
from runs.engine.masker import MaskedBatch, Masker, mask_together
from runs.engine.progress import Progress
from runs.engine.subset.reading import SubsetReading

ChunkPieces = list[TablePiece]
# A permutation leaves about one value in a million where it was.
_MOST_UNCHANGED = 0.01
_SMALL = 8 * 2**20
_MOST_PIECES = 100
_GROUP_BYTES = 3 * 2**20
_MOST_GROUPED = 300


class RowCountMismatch(Refusal):
    """The target holds another number of rows than were read."""


def chunks_of(tables: Sequence[TreatedTable], reader: Reader | SubsetReading) -> list[ChunkPieces]:
    """Cut the tables into chunks. A large table becomes several, and small tables share one."""
    chunks: list[ChunkPieces] = []
    # Those that refer to others go first: their indexes are then built, and only the keys' check is left at the end.
    for treated in sorted(tables, key=lambda treated: not treated.table.foreign_keys):
        for piece in [TablePiece(table=treated.name)] if treated.empty else reader.pieces(treated.table):
            if chunks and len(chunks[-1]) < _MOST_PIECES and sum(p.size for p in (*chunks[-1], piece)) <= _SMALL:
                chunks[-1].append(piece)
            else:
                chunks.append([piece])
    return chunks


def _removed(treated: TreatedTable) -> set[str]:
    """Return the columns that become NULL, and that no other rule reads."""
    read = {name for how in treated.treatments.values() for name in (*how.subject, *how.columns_read.values())}
    return {name for name, how in treated.treatments.items() if how.declaration.gives_null} - read


class _Cells(NamedTuple):
    treated: TreatedTable
    frame: pl.DataFrame


class _End(NamedTuple):
    """This follows the last batch of a piece."""

    table: str
    was_one_batch: bool


def _grouped(items: Iterable[_Cells | _End]) -> Iterator[list[_Cells | _End]]:
    """Gather the batches of small tables, which are masked faster together."""
    group = []
    size = 0.0
    for item in items:
        group.append(item)
        size += item.frame.estimated_size() if isinstance(item, _Cells) else _GROUP_BYTES / _MOST_GROUPED
        if size >= _GROUP_BYTES:
            yield group
            group = []
            size = 0
    if group:
        yield group


class UnchangedCounts:
    """This counts, by column, the values that were masked and those that came through unchanged."""

    def __init__(self) -> None:
        self.filled: Counter[Place] = Counter()
        self.missed: Counter[Place] = Counter()
        self.echoed: Counter[Place] = Counter()
        self._lock = threading.Lock()

    def add(self, other: "MaskedBatch | UnchangedCounts") -> None:
        with self._lock:
            self.filled.update(other.filled)
            self.missed.update(other.missed)
            self.echoed.update(other.echoed)

    def problems(self, *, by_chance: int = 0) -> dict[Place, str]:
        return {
            place: f"{place}: {count:,} of {counted(self.filled[place], 'value')} came through unchanged. "
            "Choose another technique."
            for place, count in self.missed.items()
            if self.echoed[place] or count > by_chance + _MOST_UNCHANGED * self.filled[place]
        }


class PieceCopier:
    """This masks and loads pieces of tables, and keeps the counts for the checks. Several threads may use it."""

    def __init__(
        self,
        tables: Sequence[TreatedTable],
        masking_context: MaskingContext,
        known: KnownSource,
        reader: Reader,
        progress: Progress,
        threads: int,
        subset: SubsetReading | None = None,
    ) -> None:
        self._masking_context = known.serving(masking_context, reader, progress.raise_if_stopped)
        self._reader = reader
        self._rows = subset or reader  # known values still come from the whole source
        self._progress = progress
        self._threads = threads
        self._tables = {treated.name: treated for treated in tables}
        self.scan = LeakScan(tables, self._masking_context, known)
        self.unchanged = UnchangedCounts()

    def copy(
        self,
        chunk: ChunkPieces,
        loader: Loader,
        count: Callable[[str, int], None],
        loaded: Callable[[TablePiece], None] = lambda piece: None,
    ) -> None:
        """Load the pieces in turn, while those that follow are read and masked."""
        groups = _grouped(item for piece in chunk for item in self._read(piece))
        mask = partial(self._mask, loader)
        with in_parallel(mask, groups, self._reader.interrupt, self._threads) as results:
            masked = chain.from_iterable(results)
            for piece in chunk:
                self._progress.enter(f"Masking {piece.table}")
                self._load(self._tables[piece.table], masked, loader, count)
                loaded(piece)

    def _read(self, piece: TablePiece) -> Iterator[_Cells | _End]:
        treated = self._tables[piece.table]
        batches = 0
        if not treated.empty:
            columns = treated.table.stored_columns
            exact = {column.name for column in columns}.difference(_removed(treated))
            scan = TableScan(treated.table, columns, piece=piece, exact=exact)
            for frame in merge_small_last_batch(self._rows.read(scan)):
                batches += 1
                yield _Cells(treated, frame)
        yield _End(treated.name, was_one_batch=batches == 1 and not piece.part)

    def _mask(self, loader: Loader, group: list[_Cells | _End]) -> list[MaskedBatch | _End]:
        work = [
            (Masker(item.treated, self._masking_context, self._reader, loader), item.frame)
            for item in group
            if isinstance(item, _Cells)
        ]
        whole_tables = {item.table for item in group if isinstance(item, _End) and item.was_one_batch}
        masked = iter(mask_together(work, self.scan, whole_tables))
        return [item if isinstance(item, _End) else next(masked) for item in group]

    def _load(
        self,
        treated: TreatedTable,
        results: Iterator[MaskedBatch | _End],
        loader: Loader,
        count: Callable[[str, int], None],
    ) -> None:
        """Load the results up to the end of their piece."""
        read = 0

        def batches() -> Iterator[pl.DataFrame]:
            nonlocal read
            while not isinstance(masked := next(results), _End):
                self._progress.raise_if_stopped()
                if self.scan.has_leaks:  # nothing more is written, but the scan goes on, to name every leak
                    continue
                read += masked.rows_read
                count(treated.name, masked.rows_read)
                self.unchanged.add(masked)
                yield masked.cells

        frames = batches()
        written = loader.load(treated.table, frames)
        deque(frames, maxlen=0)  # rows that the loader left unread must not pass for the next table's
        if written != read:
            rows = "1 row was" if read == 1 else f"{read:,} rows were"
            raise RowCountMismatch(f"{treated.name}: {rows} read, but the target holds {written:,}.")
