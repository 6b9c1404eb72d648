"""Finds the change in a line that another tool wrote."""

import json
from base64 import b64encode
from dataclasses import dataclass
from typing import Any

from connections.stores.cdc.changes import Operation
from connections.stores.files.debezium.encodings import Encoding, Number, Whole, declared, shown_by
from connections.stores.files.debezium.events import OPERATIONS, UNAVAILABLE, Row

PLACEHOLDERS = (UNAVAILABLE, b64encode(UNAVAILABLE.encode()).decode(), [UNAVAILABLE])
BEGIN = "BEGIN"
END = "END"
Fields = dict[str, Encoding | None]
_MOST_COLUMNS = 5000
_loads = json.JSONDecoder(
    parse_float=Number, parse_int=lambda spelt: Whole(spelt) if len(spelt) < 19 else Number(spelt), parse_constant=str
).decode


class Unreadable(Exception):
    """A line cannot be read. The message goes after the line's name, and never quotes a value."""


class NoJson(Unreadable):
    pass


@dataclass(slots=True)
class Envelope:
    table: str
    operation: Operation
    before: dict[str, Any]
    after: dict[str, Any]
    schema: Fields | None
    key: tuple[str, ...]
    transaction: object
    milliseconds: str | None
    mark: int | None
    """A hash of an insert that lacks a long value. It is the same when the event comes again."""

    def fields(self) -> list[tuple[str, Encoding | None]]:
        if self.schema is not None:
            return list(self.schema.items())
        pairs = (*self.after.items(), *self.before.items())
        return [(name, None if value in PLACEHOLDERS else shown_by(value)) for name, value in pairs]

    def decoded(self, image: dict[str, Any]) -> Row:
        """Decode an image of a row, leaving out the values that were not sent."""
        row: Row = {}
        for name, value in image.items():
            if value is None:
                row[name] = None
            elif value not in PLACEHOLDERS and (found := self.schema[name] if self.schema else shown_by(value)):
                try:
                    row[name] = text = found.decode(value)
                    text.encode()  # JSON can spell half a character
                except (ValueError, TypeError, LookupError, ArithmeticError, RecursionError):
                    raise Unreadable(f"has a value in {self.table}.{name} that is no {found.type}") from None
        return row


class Envelopes:
    def __init__(self) -> None:
        self._schemas: dict[str, tuple[object, Fields]] = {}

    def read(self, line: bytes) -> Envelope | str | None:
        """Return the line's change, BEGIN or END. Return None for a tombstone, a heartbeat or a definition."""
        try:
            text = line.decode().lstrip("\ufeff").strip()
            given = _loads(text) if text else None
        except UnicodeDecodeError:
            raise NoJson("is not in UTF-8. Save the trail in that encoding") from None
        except (ValueError, RecursionError):
            raise NoJson("is not JSON. A trail has one whole event on each line") from None
        try:
            return self._opened(given)
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
            raise Unreadable(
                "is no event in Debezium's envelope, with op, source.table, and before or after. "
                "Turn off any transformation that flattens events"
            ) from None

    def _opened(self, given: Any) -> Envelope | str | None:
        key = None
        if given is not None and "key" in given and ("value" in given or "payload" in given):  # a Kafka record
            key = given["key"]
            given = given.get("value", given.get("payload"))
            key = _unwrapped(_loads(key) if isinstance(key, str) and key.startswith("{") else key)[0]
            given = _loads(given) if isinstance(given, str) else given
        event, schema = _unwrapped(given)
        if event is None or event.keys() == {"ts_ms"} or event.get("op") == "m":
            return None
        if "op" not in event:
            if event.keys() == {"maskgov"}:
                raise Unreadable("is from a trail that maskgov signed. Point the connection at that trail's own folder")
            return None if "ddl" in event or "tableChanges" in event else {BEGIN: BEGIN, END: END}[event["status"]]
        source = event["source"]
        operation = OPERATIONS[event["op"]]
        table = (source.get("schema") or source.get("db") or "public") + "." + source["table"]
        before = event.get("before") or {}
        after = event.get("after") or {}
        names = before.keys() | after.keys()
        fields = self._fields(table, schema) if schema else None
        if not {"c": after, "u": after, "d": before or key, "t": True}[operation]:
            raise ValueError
        if len(fields or names) > _MOST_COLUMNS:
            raise Unreadable(f"has more than {_MOST_COLUMNS:,} columns. Leave some out of the trail")
        if fields is not None and not names <= fields.keys():
            raise Unreadable(f"has a field of {table} that its own schema lacks. Correct what wrote it")
        key = key if isinstance(key, dict) else {}
        if operation == Operation.DELETE and not before:
            before = key
        transaction = next(filter(None, map(source.get, ("txId", "commit_lsn", "gtid"))), None)
        at = source.get("ts_ms")
        lacks_value = operation == Operation.INSERT and any(value in PLACEHOLDERS for value in after.values())
        return Envelope(
            table,
            operation,
            before,
            after,
            fields,
            tuple(name for name in key if name in before or name in after),
            transaction or (event.get("transaction") or {}).get("id"),
            at if isinstance(at, Whole) else None,
            hash(repr((source, after))) if lacks_value else None,
        )

    def _fields(self, table: str, schema: dict[str, Any]) -> Fields:
        if table not in self._schemas or self._schemas[table][0] != schema:
            images = {part["field"]: part for part in schema["fields"]}
            parts = (images.get("after") or images["before"])["fields"]
            fields = {part["field"]: declared(part) for part in parts}
            for part in (part for part in parts if not fields[part["field"]]):
                raise Unreadable(
                    f"has {table}.{part['field']} as {part.get('name') or part['type']}, an encoding that maskgov does "
                    "not know. Leave the column out of the trail"
                )
            self._schemas[table] = schema, fields
        return self._schemas[table][1]


def _unwrapped(given: Any) -> tuple[Any, Any]:
    is_wrapped = isinstance(given, dict) and "payload" in given and given.keys() <= {"schema", "payload"}
    return (given["payload"], given.get("schema")) if is_wrapped else (given, None)
