"""Shares a copy's chunks among the threads of one worker, and with other workers."""

from collections import Counter
from collections.abc import Iterator

from pydantic import BaseModel

from connections.names import Place
from connections.stores.reading import JoinToken, Reader
from connections.stores.writing import Loader
from rules.applying.batch import MaskingContext
from rules.applying.known_values import KnownSource
from runs.engine.checks.leak_scan import ScanResults
from runs.engine.copy.chunks import ChunkPieces, PieceCopier, UnchangedCounts
from runs.engine.copy.thread_pool import THREADS
from runs.engine.progress import Progress
from runs.plan import Plan


class JoinTokens(BaseModel, frozen=True):
    """With these tokens, another worker reads the same snapshot and writes to the same unpublished tables."""

    source: JoinToken
    target: JoinToken


class ChunkResult(BaseModel, frozen=True):
    """A helping worker returns this for each chunk: the counts and hits that the checks need."""

    rows: dict[str, int]
    filled: list[tuple[Place, int]]
    missed: list[tuple[Place, int]]
    echoed: list[tuple[Place, int]]
    scanned: ScanResults

    @property
    def unchanged(self) -> UnchangedCounts:
        counts = UnchangedCounts()
        counts.filled.update(dict(self.filled))
        counts.missed.update(dict(self.missed))
        counts.echoed.update(dict(self.echoed))
        return counts


class ChunkQueue:
    """This queue hands out chunks within one worker. A subclass shares them with other workers."""

    most_readers = THREADS

    def post(self, chunks: list[ChunkPieces], tokens: JoinTokens | None) -> None:
        self._waiting = iter(range(len(chunks)))

    def claim(self) -> int | None:
        """Return the number of a free chunk, or None if none is free now."""
        return next(self._waiting, None)

    def finish(self, number: int) -> None:
        """Mark as done a chunk that this worker claimed."""

    def collect(self) -> Iterator[tuple[int, ChunkResult]]:
        """Yield the chunks that other workers have finished since the last call, each with its result."""
        return iter(())

    def leave(self) -> None:
        """Release what the calling thread holds. Each reader thread calls this last."""


def copy_chunk(
    number: int,
    chunk: ChunkPieces,
    plan: Plan,
    masking_context: MaskingContext,
    known: KnownSource,
    reader: Reader,
    loader: Loader,
    progress: Progress,
) -> ChunkResult:
    """Mask and load one chunk of another worker's run."""
    copier = PieceCopier(plan.tables, masking_context, known, reader, progress, THREADS)
    rows = Counter[str]()
    with loader.chunk(number) as into:
        copier.copy(chunk, into, lambda table, count: rows.update({table: count}))
    return ChunkResult(
        rows=rows,
        filled=[*copier.unchanged.filled.items()],
        missed=[*copier.unchanged.missed.items()],
        echoed=[*copier.unchanged.echoed.items()],
        scanned=copier.scan.results(),
    )
