"""Cuts a copy into chunks, and masks and loads the pieces of a chunk."""

import threading
from collections import Counter
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from functools import partial

import polars as pl

from connections.names import Place
from connections.stores.reading import Reader, TablePiece, TableScan
from connections.stores.writing import Loader
from governance.errors import Refusal
from rules.applying.batch import MaskingContext
from rules.applying.known_values import KnownSource
from rules.treatment import TreatedTable
from runs.engine.checks.leak_scan import LeakScan
from runs.engine.copy.thread_pool import in_parallel, merge_small_last_batch
from runs.engine.masker import MaskedBatch, Masker
from runs.engine.progress import Progress
from runs.engine.subset.reading import SubsetReading

ChunkPieces = list[TablePiece]
# A permutation leaves about one value in a million where it was.
_MOST_UNCHANGED = 0.01
_SMALL = 8 * 2**20
_MOST_PIECES = 100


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
            place: f"{place}: {count:,} of {self.filled[place]:,} values came through unchanged. "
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

    def copy(self, piece: TablePiece, loader: Loader, count: Callable[[str, int], None]) -> None:
        treated = self._tables[piece.table]
        read = 0

        def batches() -> Generator[pl.DataFrame, None, None]:
            nonlocal read
            if treated.empty:
                return
            mask = partial(Masker(treated, self._masking_context, self._reader, loader).mask, scan=self.scan)
            columns = treated.table.stored_columns
            exact = {column.name for column in columns}.difference(_removed(treated))
            cells = merge_small_last_batch(self._rows.read(TableScan(treated.table, columns, piece=piece, exact=exact)))
            with closing(in_parallel(mask, cells, self._reader.interrupt, self._threads)) as results:
                for masked in results:
                    self._progress.raise_if_stopped()
                    if self.scan.has_leaks:  # nothing more is written, but the scan goes on, to name every leak
                        continue
                    read += masked.rows_read
                    count(treated.name, masked.rows_read)
                    self.unchanged.add(masked)
                    yield masked.cells

        with closing(batches()) as masked:
            written = loader.load(treated.table, masked)
        if written != read:
            raise RowCountMismatch(f"{treated.name}: {read:,} rows were read, but the target holds {written:,}.")
