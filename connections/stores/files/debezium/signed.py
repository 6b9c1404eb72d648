"""Reads maskgov's own trail, and lets nothing be committed that is not signed and in its place."""

import json
import time
from collections.abc import Collection, Generator, Iterator
from typing import Any

import polars as pl

from connections.catalogue import Column, SchemaObject, Selection
from connections.stores.cdc.changes import SIGNATURE, ChangeChunk, Keys, SchemaChanged
from connections.stores.files.debezium import events
from connections.stores.files.debezium.chain import Description, Seal, TrailChain, broken
from connections.stores.files.debezium.events import Row, Trail, TrailCatalogue, TrailEvent, TrailListener
from connections.stores.files.debezium.values import from_json
from connections.stores.reading import BATCH_BYTES

_parse = json.JSONDecoder(parse_float=str, parse_int=str).decode


def _position_of(seal: Seal) -> str:
    return f"{seal.number}:{seal.signature[:32]}"


class SignedTrail(Trail):
    def __init__(self, chain: TrailChain) -> None:
        self.chain = chain

    def catalogue(self, selected: Selection) -> TrailCatalogue:
        head = self.chain.head() or self.chain.seal(1)
        described = self.chain.description(head)
        return TrailCatalogue(
            tables=tuple(table for table in described.tables if table.name in selected),
            store=events.LABEL,
            has_schemas=described.has_schemas,
            objects=(SchemaObject(kind=SIGNATURE, name=f"by the key {head.public_key} for the plan {described.plan}"),),
            seen=(head, described),
        )

    def rows(self, catalogue: TrailCatalogue, table: str) -> Iterator[Row]:
        head, described = catalogue.seen
        for number in range(described.filled[table], head.number + 1):
            found = self.events(self.chain.seal(number), {table})
            yield from (event.after for event, _ in found if event.after)

    def events(self, seal: Seal, tables: Collection[str]) -> Generator[tuple[TrailEvent, int], None, None]:
        """Return a file's events for these tables, each with its size in bytes."""
        for line in self.chain.lines(seal):
            try:
                event = _event_of(_parse(line.decode()))
            except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
                raise broken(seal.number, "has been altered") from None
            if event.table in tables:
                yield event, len(line)

    def keys(self, catalogue: TrailCatalogue) -> dict[str, tuple[str, ...]]:
        # A catalogue that another process has sent lacks what was seen.
        _, described = catalogue.seen or self.catalogue(Selection.only([])).seen
        return {table.name: described.keys.get(table.name, table.primary_key) for table in catalogue.tables}

    def end(self, catalogue: TrailCatalogue) -> str:
        return _position_of(catalogue.seen[0])

    def check_whole(self, position: str) -> None:
        """Do nothing, since the listener refuses any gap that it meets."""

    def listener(self, catalogue: TrailCatalogue, keys: Keys, since: str, until: str | None) -> TrailListener:
        return _Listener(self, catalogue, since, until)

    def decode(self, cells: pl.Series, column: Column) -> pl.Series:
        return from_json(cells, column)


def _event_of(given: dict[str, Any]) -> TrailEvent:
    source = given["source"]
    unsent = given.get("unsent", ())
    before = given["before"] or {}
    after = given["after"] or {}
    for row in (before, after):
        if True in row.values() or False in row.values():
            row |= {name: "ft"[value] for name, value in row.items() if isinstance(value, bool)}
    after |= dict.fromkeys(unsent)
    table = f"{source['schema']}.{source['table']}" if source["schema"] else source["table"]
    return TrailEvent(table, events.OPERATIONS[given["op"]], before, after, unsent, source["ts_ms"])


class _Listener(TrailListener):
    def __init__(self, trail: SignedTrail, catalogue: TrailCatalogue, since: str, until: str | None) -> None:
        super().__init__(trail, catalogue)
        self._signed = trail
        self._chain = trail.chain
        self._until = until
        self._head: Seal = catalogue.seen[0]
        self._described: Description = catalogue.seen[1]
        self._tables = {table.name: table for table in catalogue.tables}
        self._filled = {name: self._described.filled[name] for name in self._tables}
        self._position = since
        self._chunks = self._read()

    def take(self) -> ChangeChunk:
        chunk = next(self._chunks)
        self.last = chunk.changes
        return chunk

    def close(self) -> None:
        self._chunks.close()

    def _read(self) -> Generator[ChangeChunk, None, None]:
        if self._position == events.START:
            number = min(self._filled.values(), default=self._head.number)
            previous = ""
        else:
            spelt, _, previous = self._position.partition(":")
            number = int(spelt) + 1
        if number > self._head.number + 1:
            raise broken(number - 1, "is missing")
        while True:
            if self._position == self._until or not self._has_come(number):
                time.sleep(0 if self._position == self._until else events.MOMENT)
                yield ChangeChunk([], self._position)
                continue
            seal = self._checked(number, previous)
            yield from self._chunks_of(seal)
            number = number + 1
            previous = seal.signature

    def _has_come(self, number: int) -> bool:
        """Tell whether the file has come. A later one counts too, so that a gap is noticed."""
        chain = self._chain
        return number <= self._head.number or chain.has(number) or chain.has(number + 1) or chain.noted() >= number

    def _checked(self, number: int, previous: str) -> Seal:
        seal = self._chain.seal(number)
        is_ours = (seal.trail, seal.public_key) == (self._head.trail, self._head.public_key)
        if not is_ours or not seal.previous.startswith(previous):
            raise broken(number, "does not follow from the file before it")
        if number > self._head.number and seal.description not in (None, self._described):
            raise SchemaChanged
        return seal

    def _chunks_of(self, seal: Seal) -> Iterator[ChangeChunk]:
        """Read a file. A table's events before it was last written whole may have other columns, and are skipped."""
        current = {name for name, number in self._filled.items() if number <= seal.number}
        gathered = list[TrailEvent]()
        size = 0

        def chunk(position: str | None) -> ChangeChunk:
            changes = events.changes_of(gathered, self._tables, may_repeat=seal.may_repeat)
            return ChangeChunk(changes, position, events.time_of(gathered))

        for event, length in self._signed.events(seal, current) if current else ():
            if len(gathered) >= events.MOST_CHANGES or size >= BATCH_BYTES:
                yield chunk(None)
                gathered = []
                size = 0
            gathered.append(event)
            size += length
        self._position = _position_of(seal)
        yield chunk(self._position if len(current) == len(self._filled) else None)
