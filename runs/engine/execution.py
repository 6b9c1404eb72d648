"""One run, from the snapshot to the last check."""

from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, contextmanager

import polars as pl

from connections.catalogue import Catalogue, selection
from connections.names import Place
from connections.stores.base import BrokenConstraint, Reader, Store, Writer
from governance.errors import Refusal, listing, refuse_if
from rules.treatment import TreatedTable
from runs.drift import drift
from runs.engine.batch import Means
from runs.engine.leak_scan import LeakScan
from runs.engine.masker import Masker
from runs.engine.pipeline import in_parallel, without_small_end
from runs.engine.progress import Check, Progress, TableProgress
from runs.plan import Plan

# A permutation leaves about one value in a million where it was.
_MOST_UNCHANGED = 0.01
_CONSTRAINTS = "Keys and constraints"


@contextmanager
def staged(plan: Plan, source: Store, target: Store, means: Means, progress: Progress) -> Iterator[Writer]:
    """A copy that has passed its checks. The source is let go, and the copy is discarded unless it is published."""
    progress.enter("Opening the source")
    with ExitStack() as held:
        with source.read(selection(plan.selection)) as reader:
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
                _Copy(plan, means, reader, writer, progress).make()
            except BrokenConstraint as broken:
                progress.checks.append(Check(_CONSTRAINTS, False, str(broken)))
                raise
            progress.interruptions.remove(reader.interrupt)
        yield writer


def _compare(plan: Plan, catalogue: Catalogue) -> None:
    if changes := list(drift(plan, catalogue.tables, catalogue.objects)):
        raise Refusal(
            f"The source has changed since the plan was made: {listing(changes, 30)}. "
            "Review the rules and request a new run."
        )
    refuse_if(catalogue.unreadable[t.name] for t in plan.tables if t.name in catalogue.unreadable and not t.empty)


class _Copy:
    def __init__(self, plan: Plan, means: Means, reader: Reader, writer: Writer, progress: Progress) -> None:
        self._plan, self._means, self._reader, self._writer, self._progress = plan, means, reader, writer, progress
        self._scan = LeakScan(plan, means)
        self._filled: Counter[Place] = Counter()
        self._missed: Counter[Place] = Counter()

    def make(self) -> None:
        progress, miscounted = self._progress, []
        for treated, counted in zip(self._plan.tables, progress.tables, strict=True):
            progress.enter(f"Masking {treated.name}")
            with closing(self._masked_batches(treated, counted)) as batches:
                written = self._writer.load(treated.table, batches)
            counted.done = True
            if written != counted.rows:
                miscounted.append(f"{treated.name}: {counted.rows:,} rows were read, but the target holds {written:,}.")
        total = sum(counted.rows for counted in progress.tables)
        self._record("Row counts", f"The target holds all {total:,} rows that were read, table by table.", miscounted)
        self._check_masking()
        progress.enter("Scanning for leaks")
        check, problems = self._scan.conclude(self._reader, progress)
        progress.checks.append(check)
        refuse_if(problems)
        progress.enter("Building keys and indexes")
        if held := self._writer.complete():
            self._record(_CONSTRAINTS, held, [])
        if self._plan.after_load:
            progress.enter("Running after_load")
            self._record("after_load", f"Statements that ran on the new data: {self._writer.after_load()}.", [])

    def _masked_batches(self, treated: TreatedTable, counted: TableProgress) -> Generator[pl.DataFrame, None, None]:
        if treated.empty:
            return
        masker = Masker(treated, self._means, self._reader, self._writer, self._scan)
        batches = without_small_end(self._reader.batches(treated.table, treated.table.stored_columns))
        with closing(in_parallel(masker.mask, batches, self._reader.interrupt)) as results:
            for masked in results:
                self._progress.raise_if_stopped()
                counted.rows += masked.rows_read
                self._filled += masked.filled
                self._missed += masked.missed
                yield masked.cells

    def _check_masking(self) -> None:
        columns = sum(treatment.masks for treated in self._plan.tables for _, treatment in treated.columns)
        problems = [
            f"{place}: {count:,} of {self._filled[place]:,} values came through unchanged. Choose another technique."
            for place, count in self._missed.items()
            if count > _MOST_UNCHANGED * self._filled[place]
        ]
        detail = (
            f"Compared {self._filled.total():,} values of {columns} masked columns with their originals. "
            f"Unchanged: {self._missed.total():,}."
        )
        self._record("Masking", detail, problems)

    def _record(self, name: str, detail: str, problems: list[str]) -> None:
        self._progress.checks.append(Check(name, not problems, " ".join(problems) or detail))
        refuse_if(problems)
