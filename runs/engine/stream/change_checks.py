"""Masks a stream's changes, and checks them before they are applied."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from connections.catalogue import selection
from connections.stores.capabilities import (
    Source,
)
from connections.stores.cdc.changes import Changes, Keys, Listener, SchemaChanged, Sink
from connections.stores.errors import NeedsResync
from masking.known.index import KnownValues
from rules.applying.batch import Batch, MaskingContext
from rules.applying.known_values import KnownSource, columns_needed, learn
from rules.applying.leaks import Hit
from rules.treatment import TreatedTable
from runs.drift import drift
from runs.engine.checks.leak_scan import LeakScan, ScanResults, may_need_known_values
from runs.engine.copy.chunks import UnchangedCounts
from runs.engine.masker import Masker
from runs.engine.progress import Check, Progress
from runs.engine.stream.emptied import EmptiedTables
from runs.engine.stream.known_values import StreamValues
from runs.plan import Plan

_SCAN = "Leak scan of changes"
_MASKING = "Masking of changes"
_MOST_WAITING_FRAMES = 200
_MOST_WAITING_BYTES = 8 * 2**20


class _ValueCollector:
    """This adds the values of changed rows to the known values.

    Adding costs as much for ten rows as for thousands, so rows wait until a text is about to be searched.
    """

    def __init__(self, known: KnownSource, masking_context: MaskingContext) -> None:
        self._known = known
        self._masking_context = masking_context
        self._tables = {treated.name: treated for treated in known.tables}
        self._needed = {name: columns_needed(treated) for name, treated in self._tables.items()}
        self._waiting = defaultdict[tuple[str, Listener], list[pl.DataFrame]](list)
        self._frames = 0
        self._bytes = 0.0

    def note(self, chunk: Sequence[Changes], listener: Listener, keys: Keys) -> None:
        for changes in chunk:
            name = changes.table.name
            if self._known.values is None or name not in self._tables:
                continue
            treated = self._tables[name]
            places = [treated.table.stored_columns.index(column) for column in self._needed[name]]
            for rows in (changes.after, _complete_old_rows(treated, changes.before, keys.get(name, ()))):
                if rows.height:
                    frame = rows[:, places]
                    self._waiting[name, listener].append(frame)
                    self._frames += 1
                    self._bytes += rows.estimated_size()
        if self._frames > _MOST_WAITING_FRAMES or self._bytes > _MOST_WAITING_BYTES:
            self.values()

    def values(self) -> KnownValues | None:
        """Return the known values, with those of every row that was noted."""
        known = self._known.values
        while self._waiting and known is not None:
            (name, listener), frames = self._waiting.popitem()
            names = [column.name for column in self._needed[name]]
            cells = dict(zip(names, pl.concat(frames, rechunk=True), strict=True))
            learn(known, Batch(self._tables[name], cells, listener, self._masking_context))
        self._frames = 0
        self._bytes = 0
        return known


def _complete_old_rows(treated: TreatedTable, before: pl.DataFrame, key: Sequence[str]) -> pl.DataFrame:
    """Leave out the old rows that hold only their key, since they cannot show which of a rule's conditions they met."""
    if not before.height or not key or not any(how.columns_read for _, how in treated.columns):
        return before
    others = [place for place, column in enumerate(treated.table.stored_columns) if column.name not in key]
    return before.filter(pl.any_horizontal(pl.nth(others).is_not_null())) if others else before


class ChangeChecks:
    def __init__(
        self,
        plan: Plan,
        masking_context: MaskingContext,
        known: StreamValues,
        source: Source,
        progress: Progress,
        earlier: ScanResults | None,
    ) -> None:
        """`earlier` is what the scan has covered of the changes that this run has committed."""
        self._plan = plan
        self._known = known
        self._progress = progress
        self._earlier = earlier
        self._source = source
        self._collector = _ValueCollector(known, masking_context)
        self.emptied = EmptiedTables(plan, known, masking_context.key, source, progress)
        resources = replace(masking_context.resources, known_values=self._values_for)
        self.masking_context = replace(masking_context, resources=resources)
        self._tables = {treated.name: treated for treated in plan.tables}
        self._scan = LeakScan(plan.tables, self.masking_context, known)
        self._unchanged = UnchangedCounts()
        self.needs_values = may_need_known_values(plan, known)

    @property
    def has_leaks(self) -> bool:
        return self._scan.has_leaks

    def _values_for(self, texts: pl.Series) -> KnownValues | None:
        if self.emptied.may_have_new_values and self._known.could_match(texts):
            self.emptied.read_unsent()
        return self._collector.values()

    def gather(self) -> None:
        self._progress.enter("Gathering the values to look for")
        with self._source.read(selection(self._plan.selection)) as reader:
            if any(drift(self._plan, reader.catalogue.tables, self._plan.objects)):
                raise SchemaChanged
            self._known.gather(reader, self.masking_context.key, self._progress.raise_if_stopped)

    def learn(self, chunk: Sequence[Changes], listener: Listener, keys: Keys) -> None:
        self._collector.note(chunk, listener, keys)

    def finish_learning(self) -> None:
        """Call it before anything else uses the known values."""
        self._collector.values()

    def check_definitions(self, definitions: dict[str, str]) -> None:
        if definitions:
            self._scan.observe_definitions(definitions)
            if self.has_leaks:
                self.record(self.results())

    def masked(self, chunk: Sequence[Changes], listener: Listener, sink: Sink, keys: Keys) -> list[Changes]:
        """Mask and check a chunk's changes. The values of all its rows are learnt before any row is searched."""
        if not chunk:
            return []
        self.learn(chunk, listener, keys)
        self.emptied.note_changes()
        masked = [self._masked(changes, listener, sink, keys) for changes in chunk if changes.table.name in keys]
        if self.has_leaks:
            self.record(self.results())
        if missed := self._unchanged.problems(by_chance=1):
            self._progress.record(Check(_MASKING, False, " ".join(missed.values())))
            raise NeedsResync(*missed.values(), tables={place.table for place in missed})
        return masked

    def results(self) -> ScanResults:
        """Return what the scan has covered and found in this run, also on other workers."""
        own = self._scan.results()
        earlier = self._earlier
        if not earlier:
            return own
        counts = defaultdict[Hit, int](int)
        for hit in (*earlier.hits, *own.hits):
            counts[hit._replace(values=0)] += hit.values
        return ScanResults(
            cells=earlier.cells + own.cells,
            known=own.known,
            by_chance=earlier.by_chance + own.by_chance,
            hits=[hit._replace(values=count) for hit, count in counts.items()],
            unread=sorted({*earlier.unread, *own.unread}),
        )

    def record(self, results: ScanResults) -> None:
        """Record the scan's results as a check beside those of the first copy. Raise if there are leaks."""
        whole = LeakScan(self._plan.tables, self.masking_context, self._known)
        whole.merge(results)
        scratch = Progress([])
        try:
            scratch.record(whole.conclude(scratch))
        finally:
            for check in scratch.checks:
                self._progress.record(Check(_SCAN, check.passed, f"{check.detail} {self._remarks(check)}".strip()))

    def _remarks(self, check: Check) -> str:
        said = [] if check.passed else ["The stream paused, and did not apply that transaction."]
        if self._known.values:
            said.append(
                f"The known values include those that have left the source since {self._known.since:%Y-%m-%d %H:%M} "
                "UTC. A change is not searched again for values that the source gains later."
            )
        return " ".join(said)

    def _masked(self, changes: Changes, listener: Listener, sink: Sink, keys: Keys) -> Changes:
        masker = Masker(self._tables[changes.table.name], self.masking_context, listener, sink, keeps_order=True)
        after = changes.after
        before = changes.before
        if after.height:
            done = masker.mask(after, self._scan)
            self._unchanged.add(done)
            after = done.cells
        if before.height:
            before = masker.mask_only(before, keys[changes.table.name])
        return replace(changes, after=after, before=before)
