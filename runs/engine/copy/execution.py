"""Takes one run from the source's snapshot to the last check."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager

from connections.catalogue import Catalogue
from connections.stores.capabilities import (
    Target,
)
from connections.stores.errors import BrokenConstraint
from connections.stores.loading import Load
from connections.stores.reading import Reader
from connections.stores.writing import Writer
from governance.errors import Refusal, counted, listing, refuse_if
from rules.applying.batch import MaskingContext
from rules.applying.known_values import KnownSource
from runs.drift import drift, refuse_drift
from runs.engine.copy.copying import CopyCoordinator
from runs.engine.copy.sharing import ChunkQueue
from runs.engine.progress import Check, Progress
from runs.plan import Plan

_CONSTRAINTS = "Keys and constraints"


@contextmanager
def staged(
    plan: Plan,
    reading: AbstractContextManager[Reader],
    target: Target,
    masking_context: MaskingContext,
    known: KnownSource,
    progress: Progress,
    chunk_queue: ChunkQueue | None = None,
    before_swap: Callable[[], None] = lambda: None,
    replica_sources: tuple[str, ...] = (),
) -> Iterator[Writer]:
    """Yield the writer of a copy that has passed its checks.

    The source is closed by then. The copy is discarded unless the caller publishes it.
    """
    progress.enter("Opening the source")
    with ExitStack() as held:
        with reading as reader:
            progress.interruptions.append(reader.interrupt)
            _compare(plan, reader.catalogue)
            progress.enter("Preparing the target")
            loading = plan.loading.model_copy(update={"replica_sources": replica_sources})
            writer = held.enter_context(target.write(reader, loading))
            if new := sorted(set(writer.findings.triggers) - set(plan.target_triggers)):
                raise Refusal(
                    f"The target has new triggers since the plan was made: {listing(new)}. Request a new run."
                )
            progress.interruptions.append(writer.interrupt)
            try:
                copying = CopyCoordinator(plan, masking_context, known, reader, writer, progress, chunk_queue)
                copying.fill(plan.tables, writer.copied_texts(reader))
                _record_remarks(reader, writer, progress)
                _finish(plan, writer, progress, before_swap)
            except BrokenConstraint as broken:
                progress.record(Check(_CONSTRAINTS, False, str(broken)))
                raise
            progress.interruptions.remove(reader.interrupt)
        yield writer


def _record_remarks(reader: Reader, writer: Writer, progress: Progress) -> None:
    for name, detail in (("Lines left out", reader.left_out()), ("Formulas", writer.formulas())):
        if detail:
            progress.record(Check(name, True, detail))


def _finish(plan: Plan, writer: Writer, progress: Progress, before_swap: Callable[[], None]) -> None:
    if plan.after_load or plan.load == Load.UPDATE:  # either may leave the target without some of them
        total = sum(table.rows for table in progress.tables)
        rows = "The 1 row that was read was" if total == 1 else f"All {total:,} rows that were read were"
        progress.record(Check("Row counts", True, f"{rows} staged, table by table."))
    progress.enter("Building keys and indexes")
    held = writer.complete()
    before_swap()
    progress.enter("Putting the copy in place")
    if held := writer.swap() or held:
        progress.record(Check(_CONSTRAINTS, True, held))
    if plan.after_load:
        progress.enter("Running after_load")
        ran = f"Statements that ran on the new data: {writer.after_load()}. No check has read what they wrote."
        progress.record(Check("after_load", True, f"{ran} {_rows_published(plan, writer, progress)}"))


def _rows_published(plan: Plan, writer: Writer, progress: Progress) -> str:
    read = {table.name: table.rows for table in progress.tables}
    total = 0
    differing = []
    for treated in plan.tables:
        progress.raise_if_stopped()
        name = writer.findings.targets[treated.name]
        rows = writer.rows_in(name)
        total += rows or 0
        if rows is None:
            differing.append(f"{name} is gone or cannot be read, and is not counted.")
        elif rows != read[treated.name]:
            differing.append(f"{name} holds {rows:,}, where {read[treated.name]:,} were read.")
    return " ".join([f"The copy's tables were then published with {counted(total, 'row')}.", *differing])


def _compare(plan: Plan, catalogue: Catalogue) -> None:
    refuse_drift(drift(plan, catalogue.tables, catalogue.objects))
    refuse_if(catalogue.unreadable[t.name] for t in plan.tables if t.name in catalogue.unreadable and not t.empty)
