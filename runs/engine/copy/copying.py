"""Fills a target's tables, chunk by chunk, and checks their rows."""

import threading
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait

from connections.stores.reading import Reader, TablePiece
from connections.stores.writing import Loader
from governance.errors import counted, refuse_if
from rules.applying.batch import MaskingContext
from rules.applying.known_values import KnownSource
from rules.treatment import TreatedTable
from runs.engine.checks.leak_scan import may_need_known_values, needs_known_values
from runs.engine.copy.chunks import ChunkPieces, PieceCopier, RowCountMismatch, chunks_of
from runs.engine.copy.sharing import ChunkQueue, JoinTokens
from runs.engine.copy.thread_pool import THREADS
from runs.engine.progress import Check, Progress
from runs.engine.subset.reading import SubsetReading
from runs.plan import Plan

_POLL_SECONDS = 0.1


class CopyCoordinator:
    def __init__(
        self,
        plan: Plan,
        masking_context: MaskingContext,
        known: KnownSource,
        reader: Reader,
        writer: Loader,
        progress: Progress,
        chunk_queue: ChunkQueue | None = None,
    ) -> None:
        self._plan = plan
        self._masking_context = masking_context
        self._known = known
        self._reader = reader
        self._writer = writer
        self._progress = progress
        self._chunk_queue = chunk_queue or ChunkQueue()
        self._lock = threading.Lock()
        self._counters = {table.name: table for table in progress.tables}
        self._is_over = threading.Event()
        self._subset: SubsetReading | None = None

    def fill(self, tables: Sequence[TreatedTable], definitions: dict[str, str]) -> None:
        """Load these tables, and check their rows and the definitions that go with them."""
        progress = self._progress
        for treated in tables:
            self._counters[treated.name].rows = 0
            self._counters[treated.name].done = False
        if subset := self._plan.subset:
            self._subset = SubsetReading(self._plan, subset, self._reader, self._masking_context.key, progress)
        try:
            copier = self._load(tables, definitions)
        except RowCountMismatch as mismatch:
            self._record("Row counts", "", mismatch.problems)
        scanned = copier.scan.conclude(progress)  # after a leak, no more rows were written
        total = sum(self._counters[treated.name].rows for treated in tables)
        rows = "the 1 row that was" if total == 1 else f"all {total:,} rows that were"
        self._record("Row counts", f"The target holds {rows} read, table by table.", [])
        columns = sum(treatment.masks for treated in tables for _, treatment in treated.columns)
        detail = (
            f"Compared {counted(copier.unchanged.filled.total(), 'value')} of {counted(columns, 'masked column')} "
            f"with their originals. Unchanged: {copier.unchanged.missed.total():,}."
        )
        self._record("Masking", detail, list(copier.unchanged.problems().values()))
        progress.record(scanned)
        if self._subset:
            self._subset.conclude(progress)

    def _gather_ahead(self, tables: Sequence[TreatedTable]) -> None:
        """Gather the known values now if they will be needed, rather than in the middle of reading a table."""
        known = self._known
        reader = self._reader
        tick = self._progress.raise_if_stopped
        if self._plan.follow:
            is_needed = may_need_known_values(self._plan, known)
        else:
            is_alone = known.tables and not reader.reads_side_by_side
            read = self._subset.read_ahead if self._subset else None
            is_needed = bool(is_alone) and needs_known_values(tables, known, reader, self._masking_context, tick, read)
        if is_needed:
            self._progress.enter("Gathering the values to look for")
            known.gather(reader, self._masking_context.key, tick)

    def _load(self, tables: Sequence[TreatedTable], definitions: dict[str, str]) -> PieceCopier:
        reader = self._reader
        writer = self._writer
        is_shared = bool(reader.join_token and writer.join_token)
        self._chunks = (
            chunks_of(tables, self._subset or reader)
            if is_shared
            else [[TablePiece(table=treated.name) for treated in tables]]
        )
        self._tables = {treated.name: treated.table for treated in tables}
        self._left = Counter(piece.table for chunk in self._chunks for piece in chunk)
        reader_threads = min(len(self._chunks), self._chunk_queue.most_readers, THREADS)
        reader.widen(reader_threads + bool(self._known.tables))
        self._gather_ahead(tables)
        copier = PieceCopier(
            self._plan.tables,
            self._masking_context,
            self._known,
            reader,
            self._progress,
            THREADS // reader_threads,
            self._subset,
        )
        files = [treated.name for treated in tables] if reader.catalogue.has_files else []
        copier.scan.observe_definitions(definitions, files)
        # Unique substitutions and a subset's keys are in one worker's memory.
        may_be_helped = len(self._chunks) > 1 and not self._plan.storages and not self._subset
        tokens = JoinTokens(source=reader.join_token, target=writer.join_token) if may_be_helped else None
        self._chunk_queue.post(self._chunks, tokens)
        self._progress.enter("Waiting for a turn to read the source")
        if not is_shared:  # some drivers serve only the thread that opened them
            self._work(copier)
            return copier
        with ThreadPoolExecutor(reader_threads, thread_name_prefix="reader") as threads:
            working = [threads.submit(self._reader_thread, copier) for _ in range(reader_threads)]
            first, others = wait(working, return_when=FIRST_EXCEPTION)
            self._is_over.set()
            while others:  # one has failed, and its error is the cause of any other
                reader.interrupt()
                writer.interrupt()
                others = wait(others, _POLL_SECONDS).not_done
        for future in first:
            future.result()
        return copier

    def _reader_thread(self, copier: PieceCopier) -> None:
        try:
            self._work(copier)
        finally:
            self._chunk_queue.leave()

    def _work(self, copier: PieceCopier) -> None:
        while not self._is_over.is_set():
            self._progress.raise_if_stopped()
            with self._lock:
                others = list(self._chunk_queue.collect())
                number = self._chunk_queue.claim()
            for done, result in others:
                copier.scan.merge(result.scanned)
                copier.unchanged.add(result.unchanged)
                for table, rows in result.rows.items():
                    self._count(table, rows)
                self._finished(self._chunks[done])
            if number is not None:
                self._copy_chunk(number, copier)
            elif not others:
                self._is_over.wait(_POLL_SECONDS)

    def _copy_chunk(self, number: int, copier: PieceCopier) -> None:
        with self._writer.chunk(number) as loader:
            copier.copy(self._chunks[number], loader, self._count, self._loaded)
        self._chunk_queue.finish(number)
        self._finished(self._chunks[number])

    def _loaded(self, piece: TablePiece) -> None:
        self._counters[piece.table].done = self._left[piece.table] == 1

    def _count(self, table: str, rows: int) -> None:
        with self._lock:
            self._counters[table].rows += rows

    def _finished(self, chunk: ChunkPieces) -> None:
        with self._lock:
            for piece in chunk:
                self._left[piece.table] -= 1
                if not self._left[piece.table]:
                    del self._left[piece.table]
                    self._counters[piece.table].done = True
                    self._writer.loaded(self._tables[piece.table])
            if not self._left:
                self._is_over.set()

    def _record(self, name: str, detail: str, problems: list[str]) -> None:
        self._progress.record(Check(name, not problems, " ".join(problems) or detail))
        refuse_if(problems)
