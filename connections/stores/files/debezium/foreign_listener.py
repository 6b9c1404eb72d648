"""Follows another tool's trail, a whole transaction at a time."""

import time
from collections.abc import Generator

from connections.stores.cdc.changes import ChangeChunk, Operation, PlannedFollow, SchemaChanged
from connections.stores.files.debezium import events
from connections.stores.files.debezium.envelope import BEGIN, END, Envelope, Fields, Unreadable
from connections.stores.files.debezium.events import Trail, TrailCatalogue, TrailEvent, TrailListener
from connections.stores.files.debezium.sequence import FileSequence, LinePosition, order_of, refusal_at
from connections.stores.files.places.base import FilePlace
from connections.stores.reading import BATCH_BYTES
from governance.errors import Refusal, listing

QUIET_SECONDS = 5.0
"""Without an END, the trail's last transaction counts as whole when nothing has come for so long."""


class ForeignListener(TrailListener):
    def __init__(
        self,
        trail: Trail,
        catalogue: TrailCatalogue,
        place: FilePlace,
        follow: PlannedFollow,
        since: LinePosition,
        until: str | None,
    ) -> None:
        super().__init__(trail, catalogue)
        self._place = place
        self._needed = follow.needed
        self._until = LinePosition.of(until) if until else None
        self._tables = {table.name: table for table in catalogue.tables}
        self._met, self._known, _, self._marks = catalogue.seen
        self._schemas: dict[str, Fields | None] = {}
        self._spot = since
        self._boundary: LinePosition | None = since
        """The position after the last whole transaction. It is None once a part of the next has been handed over."""
        self._events = list[TrailEvent]()
        self._whole = 0
        self._size = 0
        self._transaction: object = None
        self._awaits_end = False
        self._chunks = self._read()

    def take(self) -> ChangeChunk:
        return next(self._chunks)

    def close(self) -> None:
        self._chunks.close()

    def _read(self) -> Generator[ChangeChunk, None, None]:
        earlier = None
        heard_at = time.monotonic()
        while self._spot != self._until:
            began = time.monotonic()
            sequence = FileSequence(self._place)
            next_look = time.monotonic() + max(events.MOMENT, 4 * (time.monotonic() - began))
            if not earlier or sequence.files != earlier.files:
                self._check_order(earlier, sequence)
                earlier = sequence
                yield from self._read_on(earlier)
                heard_at = time.monotonic()
            if self._until:
                if self._spot != self._until:
                    raise Refusal("The trail's files have changed since the stream read them. Put them back.")
                break
            if time.monotonic() > heard_at + QUIET_SECONDS and not self._awaits_end and not earlier.is_cut:
                self._settle()
            yield self._hand_over()
            while (wait := next_look - time.monotonic()) > 0:
                time.sleep(min(wait, events.MOMENT))
                yield self._hand_over()
        self._settle()
        yield self._hand_over()

    def _check_order(self, earlier: FileSequence | None, now: FileSequence) -> None:
        """Refuse files that turn up or grow behind the stream, whose changes would be skipped."""
        spot = self._spot
        changed = [
            n for n, e in now.files.items() if earlier and (n not in earlier.files or earlier.files[n].size != e.size)
        ]
        late = [name for name in changed if order_of(name) < order_of(spot.file)]
        if late or (not earlier and now.count_before(spot.file) > spot.files_before):
            raise Refusal(
                f"{listing(late) or 'A file'} came or grew after {spot.file} had been read, but its name comes before. "
                "A trail is one run of files, in the order of their names. Give what is new a later name, and resume."
            )

    def _read_on(self, sequence: FileSequence) -> Generator[ChangeChunk, None, None]:
        deadline = time.monotonic() + 5 * events.MOMENT
        for found, spot in sequence.after(self._spot):
            try:
                self._meet(found, spot)
            except Unreadable as fault:
                raise refusal_at(spot, fault) from None
            if self._until and spot.file == self._until.file and spot.offset >= self._until.offset:
                self._spot = self._until
                return
            is_full = len(self._events) >= events.MOST_CHANGES or self._size >= 4 * BATCH_BYTES
            # A delete waits for the insert that may go with it.
            if (is_full or time.monotonic() > deadline) and not (self._is_deleting() and len(self._events) == 1):
                yield self._hand_over(must=is_full)
                deadline = time.monotonic() + 5 * events.MOMENT

    def _is_deleting(self) -> bool:
        return len(self._events) > self._whole and self._events[-1].operation == Operation.DELETE

    def _meet(self, found: Envelope | str | None, spot: LinePosition) -> None:
        if isinstance(found, Envelope):
            self._check_known(found)
            event = self._event_of(found) if found.table in self._tables else None
            is_same = self._awaits_end or (found.transaction and found.transaction == self._transaction)
            if event and event.unsent and event.operation == Operation.INSERT:
                self._join_with_delete(event, is_repeat=self._marks.setdefault(found.mark, spot[:2]) != spot[:2])
            elif not is_same:
                self._settle()
            self._events += [event] if event else []
            self._transaction = found.transaction
        elif found == BEGIN and not self._awaits_end:
            self._settle()
        self._size += spot.offset - (self._spot.offset if spot.file == self._spot.file else 0)
        self._spot = spot
        self._awaits_end = found == BEGIN or (self._awaits_end and found != END)
        if found == END or not (self._awaits_end or self._transaction or self._is_deleting()):
            self._settle()

    def _settle(self) -> None:
        self._boundary = self._spot
        self._whole = len(self._events)
        self._transaction = None

    def _hand_over(self, *, must: bool = False) -> ChangeChunk:
        count = self._whole
        if must and not count:  # the transaction is itself large
            count = len(self._events) - self._is_deleting()
            self._boundary = None
        some = self._events[:count]
        self._events = self._events[count:]
        self._whole = 0
        self._size = 0 if count or not self._events else self._size
        self.last = events.changes_of(some, self._tables, may_repeat=True)
        return ChangeChunk(self.last, self._boundary.position if self._boundary else None, events.time_of(some))

    def _check_known(self, found: Envelope) -> None:
        if found.table not in self._known:
            raise SchemaChanged
        if found.table in self._tables and not (found.schema and self._schemas.get(found.table) is found.schema):
            self._schemas[found.table] = found.schema
            for name, encoding in found.fields():
                if (found.table, name, encoding and encoding.type) not in self._met and (
                    encoding or all(column.name != name for column in self._tables[found.table].columns)
                ):
                    raise SchemaChanged

    def _event_of(self, found: Envelope) -> TrailEvent:
        table = self._tables[found.table]
        operation = found.operation
        before = found.decoded(found.before)
        after = found.decoded(found.after)
        unsent = found.after.keys() - after.keys()
        if operation == Operation.UPDATE:
            after |= {name: before[name] for name in unsent if before.get(name) is not None}
            unsent -= after.keys()
            if not found.schema:
                unsent |= {column.name for column in table.columns} - after.keys() - before.keys()
            before |= {name: after.get(name) for name in table.primary_key if before.get(name) is None}
        images = {Operation.INSERT: [after], Operation.UPDATE: [before, after], Operation.DELETE: [before]}
        for row in images.get(operation, []):
            if lacking := [name for name in table.primary_key if row.get(name) is None]:
                raise Unreadable(
                    f"has no value for {table.name}.{lacking[0]}, by which its row is found. Have the source log "
                    "that column, or name others in match_on"
                )
        if lacking := sorted(unsent.intersection(self._needed.get(table.name, ()))):
            raise Unreadable(
                f"leaves out {table.name}.{lacking[0]}, which a rule needs in every change. Have the source log "
                "whole rows, or change the rule"
            )
        return TrailEvent(table.name, operation, before, after, unsent, found.milliseconds)

    def _join_with_delete(self, event: TrailEvent, *, is_repeat: bool) -> None:
        """Debezium sends a change of key as a delete and an insert, which may lack the row's long values."""
        if not self._is_deleting() or self._events[-1].table != event.table:
            raise Unreadable(
                f"has a new row without its value of {event.table}.{min(event.unsent)}. Have Debezium capture that "
                "(lob.enabled), or leave the column out of the trail"
            )
        # The second time, the values have moved already.
        event.operation = Operation.UPDATE
        event.before = event.after if is_repeat else self._events.pop().before
