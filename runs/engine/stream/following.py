"""Keeps a copy current: takes a source's changes, masks them as the copy was masked, and applies them."""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from connections.catalogue import Catalogue, selection
from connections.stores.capabilities import (
    Source,
)
from connections.stores.cdc.changes import (
    HARMLESS,
    Bookmark,
    ChangeChunk,
    Feed,
    Keys,
    Listener,
    SchemaChanged,
    Shapes,
    Sink,
)
from connections.stores.errors import NeedsResync
from governance.errors import Refusal, listing, refuse_if
from rules.applying.batch import MaskingContext
from runs.drift import Drifted, drift
from runs.engine.checks.leak_scan import ScanResults
from runs.engine.copy.copying import CopyCoordinator
from runs.engine.progress import Progress
from runs.engine.stream.backlog import Backlog
from runs.engine.stream.cascades import CascadeReplay
from runs.engine.stream.change_checks import ChangeChecks
from runs.engine.stream.emptied import only
from runs.engine.stream.known_values import StreamValues
from runs.engine.stream.whole_rows import followed_part, whole_rows_of
from runs.plan import Plan

_SCHEMA_CHECK_SECONDS = 2
_RECORD_SECONDS = 0.5


@dataclass
class StreamState:
    """This says what a stream's target holds.

    Only the bookmark is also stored in the target. The rest may lag behind, so the work that it records may be done
    twice.
    """

    bookmark: Bookmark
    shapes: Shapes
    filled: Plan
    """The target's tables were filled under this plan."""
    stale: set[str] = field(default_factory=set)
    scanned: ScanResults | None = None
    """The leak scan has covered this much of the run's changes."""
    lag: float = 0
    measured_at: datetime | None = None
    """The lag was measured at this time."""


@dataclass
class ChangeFollower:
    plan: Plan
    masking_context: MaskingContext
    known: StreamValues
    source: Source
    feed: Feed
    sink: Sink
    state: StreamState
    progress: Progress
    report: Callable[[], None]
    """This is called after each chunk, and may raise to stop the stream."""

    def run(self) -> None:
        """Follow the source until an exception ends it, as when the run is stopped or paused."""
        state = self.state
        self._selected = selection(self.plan.selection)
        found = self.sink.bookmark() or state.bookmark.model_copy(update={"commits": 0})
        if found.commits < state.bookmark.commits:
            raise Refusal(
                "The target has lost changes that it had committed, as after a restore. "
                "Cancel the run, and request it again with replace."
            )
        if found.commits > state.bookmark.commits:
            self.known.complete_at = ""  # the answer to its commit was lost
        state.bookmark = found
        if not self.known.values or found.commits > (self.known.commits or 0):
            self.known.commits = None  # another worker has had the stream, or its first copy had no rows
        self._checks = ChangeChecks(
            self.plan, self.masking_context, self.known, self.source, self.progress, state.scanned
        )
        self._recorded: ScanResults | None = None
        self._next_record = 0.0
        try:
            self._follow()
        finally:
            self._record_scan()
            self._checks.finish_learning()

    def _follow(self) -> None:
        state = self.state
        must_resync = bool(state.stale) or state.filled.digest != self.plan.digest
        while True:
            try:
                if must_resync:
                    self._resync()
                else:
                    self._listen()
                must_resync = False
            except SchemaChanged as changed:
                self.sink.discard()
                state.stale = state.stale | changed.tables
                must_resync = True
            except NeedsResync as refusal:
                state.stale |= refusal.tables
                raise

    def _keys(self, catalogue: Catalogue) -> Keys:
        if changes := list(drift(self.plan, catalogue.tables, self.plan.objects)):
            raise Drifted(f"The source has changed since the plan was made: {listing(changes, 30)}.")
        findings = self.feed.assess(followed_part(self.plan, catalogue), whole_rows_of(self.plan))
        refuse_if([*catalogue.problems, *findings.problems])
        return findings.matched_on

    def _check_schema(self) -> None:
        if self.feed.shapes(self._selected) != self.state.shapes:
            raise SchemaChanged

    def _listen(self) -> None:
        catalogue = self.source.catalogue(self._selected)
        keys = self._keys(catalogue)
        followed = self._listened_part(catalogue)
        if self._lacks_values():
            self._checks.gather()
            self.known.complete_at = self.feed.head()
            self._read_ahead(followed, keys, self.known.complete_at)
            if self.state.stale:
                raise SchemaChanged
        self.sink.prepare(catalogue)
        if self.known.complete_at:
            self._apply_backlog(followed, keys)
        while True:
            last = self._apply_as_they_come(followed, keys)
            end = last.position or ""
            self._commit(end, self._catch_up(followed, keys, self.state.bookmark.position, end))
            self._measure_lag(last.happened_at)

    def _listened_part(self, catalogue: Catalogue) -> Catalogue:
        """Return the tables that are copied, and those that are only watched for their values."""
        followed = followed_part(self.plan, catalogue)
        if not self._checks.needs_values:
            return followed
        watched = self._checks.emptied.watch(catalogue, self.feed)
        return only(catalogue, {table.name for table in (*followed.tables, *watched.tables)})

    def _apply_backlog(self, followed: Catalogue, keys: Keys) -> None:
        """Go to where the values were gathered in one transaction, so that the target shows what a fresh copy would.

        A row on the way may quote a value that was gone from the source by then.
        """
        self.progress.enter("Catching up")
        self._check_schema()
        began = datetime.now(UTC)
        if counts := self._catch_up(followed, keys, self.state.bookmark.position, self.known.complete_at):
            self._check_schema()
            self._commit(self.known.complete_at, counts)
            self._measure_lag(began)
        self.known.complete_at = ""

    def _apply_as_they_come(self, followed: Catalogue, keys: Keys) -> ChangeChunk:
        """Apply changes until one transaction fills several chunks, and return the chunk that ends it.

        That transaction is not applied; only its values are learnt. Its first row may hold a value that only its last
        row makes known.
        """
        with self.feed.listen(followed, keys, self.state.bookmark.position) as listener:
            self.progress.enter("Following changes")
            counts = Counter[str]()
            next_schema_check = 0.0
            while True:
                chunk = listener.take()
                if chunk.has_definitions or time.monotonic() > next_schema_check:
                    self._check_schema()
                    self.sink.follow_sequences(self.feed)
                    next_schema_check = time.monotonic() + _SCHEMA_CHECK_SECONDS
                if chunk.changes and not chunk.position and self._checks.needs_values:
                    self._checks.learn(chunk.changes, listener, keys)
                    last = self._learn_until(listener, keys, bool)
                    self._check_schema()
                    return last
                counts += self._apply(chunk, listener, keys)
                if chunk.position:
                    if counts or chunk.is_milestone:
                        self._commit(chunk.position, counts)
                    listener.acknowledge(chunk.position)
                    self._measure_lag(chunk.happened_at if counts else None)
                    counts = Counter()
                self._report()

    def _measure_lag(self, happened_at: datetime | None) -> None:
        now = datetime.now(UTC)
        self.state.lag = max((now - (happened_at or now)).total_seconds(), 0)
        self.state.measured_at = now

    def _report(self) -> None:
        if time.monotonic() > self._next_record:
            self._record_scan()
        self.report()

    def _record_scan(self) -> None:
        scanned = self.state.scanned
        if scanned and scanned is not self._recorded and not self._checks.has_leaks:
            self._checks.record(scanned)
            self._recorded = scanned
            self._next_record = time.monotonic() + _RECORD_SECONDS

    def _lacks_values(self) -> bool:
        return self._checks.needs_values and self.known.commits is None

    def _read_ahead(self, listened: Catalogue, keys: Keys, until: str) -> None:
        """Learn the values in the waiting changes, which may be gone from the source's tables by now.

        Tables become stale if the target would show rows of theirs that may quote a value which is gone for good.
        """
        self.progress.enter("Reading ahead for the values to look for")
        bookmark = self.state.bookmark
        is_newly_gathered = self._lacks_values() or bool(self.known.complete_at)
        backlog = Backlog(self.plan, self.known) if self.sink.keeps_history and is_newly_gathered else None
        unreadable = set[str]()
        while until:
            followed = only(listened, {table.name for table in listened.tables} - unreadable)
            try:
                with self.feed.listen(followed, keys, bookmark.position, until) as listener:
                    self._learn_until(listener, keys, lambda position: position == until, backlog)
                break
            except SchemaChanged as changed:  # those tables' changes have other columns, or are not in the log
                if changed.tables <= unreadable:
                    break
                unreadable |= changed.tables
        if backlog:
            backlog.note_unseen(unreadable | self._checks.emptied.unsent | self._rewritten_tables())
            self.state.stale = self.state.stale | backlog.unsafe_tables()
        self._checks.finish_learning()
        self.known.commits = bookmark.commits

    def _rewritten_tables(self) -> set[str]:
        """Return the tables whose rows may have changed without a change being sent."""
        shapes = self.feed.shapes(self._selected)
        moved = {name for name, marks in self.state.shapes.items() if _has_changed_shape(marks, shapes.get(name, []))}
        return moved | self.state.stale

    def _learn_until(
        self, listener: Listener, keys: Keys, is_end: Callable[[str | None], bool], backlog: Backlog | None = None
    ) -> ChangeChunk:
        while True:
            self.progress.raise_if_stopped()
            chunk = listener.take()
            self._checks.learn(chunk.changes, listener, keys)
            if backlog:
                backlog.note(chunk, keys)
            self._report()
            if is_end(chunk.position):
                return chunk

    def _apply(self, chunk: ChangeChunk, listener: Listener, keys: Keys) -> Counter[str]:
        self.progress.raise_if_stopped()
        masked = self._checks.masked(chunk.changes, listener, self.sink, keys)
        if chunk.cascades:
            cascading = CascadeReplay(
                self.plan, self._checks.masking_context, listener, self.sink, keys, replace(chunk, changes=masked)
            )
            cascading.apply(self.progress.raise_if_stopped)
        elif masked:
            self.sink.apply(replace(chunk, changes=masked), keys)
        return Counter(operation.name.lower() for changes in masked for operation in changes.operations)

    def _commit(self, position: str, counts: Counter[str]) -> None:
        self.sink.follow_sequences(self.feed)
        old = self.state.bookmark
        new = Bookmark(position=position, commits=old.commits + 1, counts=Counter(old.counts) + counts)
        self.known.commits = new.commits  # first, since the commit's answer may be lost
        self.sink.commit(new)
        self.known.complete_at = ""
        self.state.bookmark = new
        if counts:
            self.state.scanned = self._checks.results()

    def _resync(self) -> None:
        """Copy again the tables that changed, and bring the others up to the same moment, in one transaction."""
        state = self.state
        plan = self.plan
        self.progress.enter("Comparing the source with the plan")
        self._keys(self.source.catalogue(self._selected))  # a snapshot may have to wait for long transactions
        if self._lacks_values():
            self._checks.gather()
        began = datetime.now(UTC)
        with self.feed.snapshot(self._selected, is_first=False) as snapshot:
            self.progress.interruptions.append(snapshot.reader.interrupt)
            catalogue = snapshot.reader.catalogue
            shapes = snapshot.shapes
            keys = self._keys(catalogue)
            if self._checks.needs_values:
                self._read_ahead(self._listened_part(catalogue), keys, snapshot.position)
                self._checks.emptied.read_all(snapshot.reader)  # their rows may have changed unsent
            before = {treated.name: treated for treated in state.filled.tables}
            recopied = [
                treated
                for treated in plan.tables
                if (treated.name in state.stale and not treated.empty)
                or treated != before.get(treated.name)
                or _masks_differently(state.filled, plan)
                or _has_changed_shape(state.shapes.get(treated.name, []), shapes.get(treated.name, []))
            ]
            refuse_if(catalogue.unreadable[t.name] for t in recopied if t.name in catalogue.unreadable and not t.empty)
            start = self.feed.rewind(state.bookmark.position) if recopied else None
            self._checks.check_definitions(snapshot.reader.type_texts())
            self.sink.reshape(snapshot.reader, [t.table for t in recopied], {n: t.table for n, t in before.items()})
            if recopied:
                copying = CopyCoordinator(
                    plan, self.masking_context, self.known, snapshot.reader, self.sink, self.progress
                )
                copying.fill(recopied, self.sink.copied_texts(snapshot.reader))
            self.progress.interruptions.remove(snapshot.reader.interrupt)
        self.progress.enter("Catching up")
        others = followed_part(plan, catalogue, but_not={treated.name for treated in recopied})
        goal = snapshot.position or state.bookmark.position
        if start:
            self._catch_up(followed_part(plan, catalogue, but_not={t.name for t in others.tables}), keys, start, goal)
        self._commit(goal, self._catch_up(others, keys, state.bookmark.position, goal))
        state.shapes = shapes
        state.filled = plan
        state.stale = set()
        self._measure_lag(began)
        self._report()

    def _catch_up(self, catalogue: Catalogue, keys: Keys, since: str, until: str) -> Counter[str]:
        counts = Counter[str]()
        with self.feed.listen(catalogue, keys, since, until) as listener:
            while True:
                chunk = listener.take()
                counts += self._apply(chunk, listener, keys)
                self._report()
                if chunk.position == until:
                    return counts


def _masks_differently(before: Plan, now: Plan) -> bool:
    """Tell whether the key, the name model, or a dictionary or template that both plans use has changed."""
    old, new = (one.model_dump(include={"dictionaries", "templates"}) for one in (before, now))
    is_repinned = any(
        old[kind][name] != new[kind][name] for kind in old for name in old[kind].keys() & new[kind].keys()
    )
    return is_repinned or (before.key_id, before.name_model) != (now.key_id, now.name_model)


def _has_changed_shape(before: list[str], now: list[str]) -> bool:
    return bool(set(before) - set(now)) or not all(mark.startswith(HARMLESS) for mark in set(now) - set(before))
