"""Another tool's trail, whose tables are known only from its events."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from connections.catalogue import Selection, Table, UniqueKey
from connections.stores.cdc.changes import Keys, PlannedFollow
from connections.stores.files.debezium.encodings import BARE_NUMBER, BARE_STRING, BARE_WHOLE, widest
from connections.stores.files.debezium.envelope import Envelope, Fields
from connections.stores.files.debezium.events import LABEL, Row, Trail, TrailCatalogue, TrailListener
from connections.stores.files.debezium.foreign_listener import ForeignListener
from connections.stores.files.debezium.sequence import FileSequence, LinePosition, about
from connections.stores.files.places.base import FilePlace
from governance.errors import Refusal, listing

_BASE64 = re.compile(r"(?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?")


@dataclass
class _Survey:
    """What the events so far have shown of the trail's tables. It holds no value."""

    spot: LinePosition = field(default_factory=LinePosition)
    stamps: dict[str, str] = field(default_factory=dict)
    tables: dict[str, Fields] = field(default_factory=dict)
    keys: dict[str, tuple[str, ...]] = field(default_factory=dict)
    met: set[object] = field(default_factory=set)
    marks: dict[int, tuple[str, int]] = field(default_factory=dict)
    """By an insert's mark, the file and line in which it first came."""
    plain: set[tuple[str, str]] = field(default_factory=set)
    """Columns without a schema that have had a string which is not Base64."""

    def read_on(self, sequence: FileSequence) -> None:
        schemas: dict[str, Fields | None] = {}
        for found, spot in sequence.after(self.spot):
            self.spot = spot
            if isinstance(found, Envelope):
                if not found.schema or schemas.get(found.table) is not found.schema:
                    self._note(found)
                schemas[found.table] = found.schema
                if found.mark:
                    self.marks.setdefault(found.mark, spot[:2])
                if found.key:
                    self.keys[found.table] = found.key
        self.stamps = {name: entry.stamp for name, entry in sequence.files.items() if name != self.spot.file}

    def _note(self, event: Envelope) -> None:
        fields = self.tables.setdefault(event.table, {})
        for name, encoding in event.fields():
            if (fact := (event.table, name, encoding and encoding.type)) not in self.met:
                self.met.add(fact)
                fields[name] = widest(fields.get(name), encoding)
            is_in_doubt = encoding is BARE_STRING and fact[:2] not in self.plain
            value = event.after.get(name)
            if is_in_doubt and isinstance(value, str) and not _BASE64.fullmatch(value):
                self.plain.add(fact[:2])

    def holds_for(self, sequence: FileSequence) -> bool:
        stamps = [(name, entry.stamp) for name, entry in sequence.files.items()]
        return stamps[: len(self.stamps)] == list(self.stamps.items()) and self.spot.file in sequence.files


class ForeignTrail(Trail):
    def __init__(self, place: FilePlace) -> None:
        self._place = place
        self._survey = _Survey()
        self.follow = PlannedFollow()

    def catalogue(self, selected: Selection) -> TrailCatalogue:
        sequence = FileSequence(self._place)
        survey = self._survey if self._survey.holds_for(sequence) else _Survey()
        self._survey = _Survey()  # so that a survey which fails half way is not used again
        survey.read_on(sequence)
        self._survey = survey
        tables = [_table(name, fields) for name, fields in sorted(survey.tables.items()) if name in selected and fields]
        tables = [with_key(t, self.follow.keys.get(t.name) or survey.keys.get(t.name, ())) for t in tables]
        bare = {BARE_STRING.type, BARE_WHOLE.type, BARE_NUMBER.type}
        warnings = []
        if without := [table.name for table in tables if any(column.type in bare for column in table.columns)]:
            warnings.append(
                f"The events of {listing(without)} have no schema, so each value is taken as the number or string "
                "that it is. Debezium writes dates as numbers, and decimals and binary values as Base64."
            )
        if sequence.others:
            warnings.append(f"Only .json, .jsonl and .ndjson files are read. Not read: {listing(sequence.others)}.")
        strings = {(t.name, column.name) for t in tables for column in t.columns if column.type == BARE_STRING.type}
        return TrailCatalogue(
            tables=tuple(tables),
            store=LABEL,
            has_schemas=True,
            ignores_case=True,
            warnings=tuple(warnings),
            seen=(frozenset(survey.met), frozenset(survey.tables), survey.spot, dict(survey.marks)),
            maybe_encoded=frozenset(strings - survey.plain),
        )

    def rows(self, catalogue: TrailCatalogue, table: str) -> Iterator[Row]:
        for found, spot in FileSequence(self._place).after(LinePosition()):
            if isinstance(found, Envelope) and found.table == table and found.after:
                with about(spot):
                    row = found.decoded(found.after)
                yield row
            if spot == catalogue.seen[2]:
                return

    def keys(self, catalogue: TrailCatalogue) -> dict[str, tuple[str, ...]]:
        return {table.name: table.primary_key for table in catalogue.tables if table.primary_key}

    def end(self, catalogue: TrailCatalogue) -> str:
        return ""

    def check_whole(self, position: str) -> None:
        spot = LinePosition.of(position)
        if FileSequence(self._place).count_before(spot.file) < spot.files_before:
            raise Refusal(
                "Tables must be filled anew from the trail's start, but some of its files have been removed. "
                "Put them back, or cancel the run and request it with replace once the trail has a new snapshot."
            )

    def listener(self, catalogue: TrailCatalogue, keys: Keys, since: str, until: str | None) -> TrailListener:
        return ForeignListener(self, catalogue, self._place, self.follow, LinePosition.of(since), until)


def _table(name: str, fields: Fields) -> Table:
    return Table(name=name, columns=tuple((found or BARE_STRING).column(column) for column, found in fields.items()))


def with_key(table: Table, key: tuple[str, ...]) -> Table:
    if not key or not set(key) <= {column.name for column in table.columns}:
        return table
    columns = tuple(column.model_copy(update={"nullable": column.name not in key}) for column in table.columns)
    return Table(name=table.name, columns=columns, unique_keys=(UniqueKey(columns=key, primary=True),))
