"""One run, from the snapshot to the last check."""

from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager

import polars as pl

from connections.catalogue import Catalogue
from connections.names import Place
from connections.stores.base import BrokenConstraint, Loader, Reader, Store, Writer
from governance.errors import Refusal, listing, refuse_if
from rules.treatment import TreatedTable
from runs.drift import drift
from runs.engine.batch import Means
from runs.engine.leak_scan import LeakScan
from runs.engine.masker import MaskedBatch, Masker
from runs.engine.pipeline import in_parallel, without_small_end
from runs.engine.progress import Check, Progress, TableProgress
from runs.plan import Plan

# A permutation leaves about one value in a million where it was.
_MOST_UNCHANGED = 0.01
_CONSTRAINTS = "Keys and constraints"


@contextmanager
def staged(
    plan: Plan, reading: AbstractContextManager[Reader], target: Store, means: Means, progress: Progress
) -> Iterator[Writer]:
    """A copy that has passed its checks. The source is let go, and the copy is discarded unless it is published."""
    progress.enter("Opening the source")
    with ExitStack() as held:
        with reading as reader:
            progress.interruptions.append(reader.interrupt)
            _compare(plan, reader.catalogue)
            progress.enter("Preparing the target")
            writer = held.enter_context(target.write(reader, plan.loading))
            if new := sorted(set(writer.findings.triggers) - set(plan.target_triggers)):
                raise Refusal(
                    f"The target has new triggers since the plan was made: {listing(new)}. Request a new run."
                )
            progress.interruptions.append(writer.interrupt)
            try:
                Copying(plan, means, reader, writer, progress).fill(plan.tables, reader.schema_texts())
                _finish(plan, writer, progress)
            except BrokenConstraint as broken:
                progress.record(Check(_CONSTRAINTS, False, str(broken)))
                raise
            progress.interruptions.remove(reader.interrupt)
        yield writer


def _finish(plan: Plan, writer: Writer, progress: Progress) -> None:
    progress.enter("Building keys and indexes")
    if held := writer.complete():
        progress.record(Check(_CONSTRAINTS, True, held))
    if plan.after_load:
        progress.enter("Running after_load")
        progress.record(Check("after_load", True, f"Statements that ran on the new data: {writer.after_load()}."))


def _compare(plan: Plan, catalogue: Catalogue) -> None:
    if changes := list(drift(plan, catalogue.tables, catalogue.objects)):
        raise Refusal(
            f"The source has changed since the plan was made: {listing(changes, 30)}. "
            "Review the rules and request a new run."
        )
    refuse_if(catalogue.unreadable[t.name] for t in plan.tables if t.name in catalogue.unreadable and not t.empty)


class Unchanged:
    """Counts the values that masking left as they were."""

    def __init__(self) -> None:
        self.filled: Counter[Place] = Counter()
        self.missed: Counter[Place] = Counter()

    def add(self, masked: MaskedBatch) -> None:
        self.filled += masked.filled
        self.missed += masked.missed

    def problems(self, *, by_chance: int = 0) -> dict[Place, str]:
        return {
            place: f"{place}: {count:,} of {self.filled[place]:,} values came through unchanged. "
            "Choose another technique."
            for place, count in self.missed.items()
            if count > by_chance + _MOST_UNCHANGED * self.filled[place]
        }


class Copying:
    def __init__(self, plan: Plan, means: Means, reader: Reader, writer: Loader, progress: Progress) -> None:
        self._plan, self._means, self._reader, self._writer, self._progress = plan, means, reader, writer, progress
        self._scan, self._unchanged = LeakScan(plan, means), Unchanged()

    def fill(self, tables: Sequence[TreatedTable], definitions: dict[str, str]) -> None:
        """Loads these tables, and checks their rows and the definitions that go with them."""
        progress, miscounted, total = self._progress, [], 0
        counters = {counted.name: counted for counted in progress.tables}
        for treated in tables:
            progress.enter(f"Masking {treated.name}")
            counted = counters[treated.name]
            counted.rows, counted.done = 0, False
            with closing(self._masked_batches(treated, counted)) as batches:
                written = self._writer.load(treated.table, batches)
            counted.done, total = True, total + counted.rows
            if written != counted.rows:
                miscounted.append(f"{treated.name}: {counted.rows:,} rows were read, but the target holds {written:,}.")
        self._record("Row counts", f"The target holds all {total:,} rows that were read, table by table.", miscounted)
        columns = sum(treatment.masks for treated in tables for _, treatment in treated.columns)
        detail = (
            f"Compared {self._unchanged.filled.total():,} values of {columns} masked columns with their originals. "
            f"Unchanged: {self._unchanged.missed.total():,}."
        )
        self._record("Masking", detail, list(self._unchanged.problems().values()))
        progress.enter("Scanning for leaks")
        progress.record(self._scan.conclude(self._reader, progress, definitions))

    def _masked_batches(self, treated: TreatedTable, counted: TableProgress) -> Generator[pl.DataFrame, None, None]:
        if treated.empty:
            return
        masker = Masker(treated, self._means, self._reader, self._writer, self._scan)
        batches = without_small_end(self._reader.batches(treated.table, treated.table.stored_columns))
        with closing(in_parallel(masker.mask, batches, self._reader.interrupt)) as results:
            for masked in results:
                self._progress.raise_if_stopped()
                counted.rows += masked.rows_read
                self._unchanged.add(masked)
                yield masked.cells

    def _record(self, name: str, detail: str, problems: list[str]) -> None:
        self._progress.record(Check(name, not problems, " ".join(problems) or detail))
        refuse_if(problems)
