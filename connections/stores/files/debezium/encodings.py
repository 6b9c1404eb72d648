"""Debezium's encodings of values, and the canonical form of each."""

import json
import re
from base64 import b64decode
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import partial
from typing import Any
from uuid import UUID

from connections.catalogue import Column
from masking.columns import ColumnKind

_EPOCH = datetime(1970, 1, 1)  # noqa: DTZ001
_MOST_DIGITS = 1000
# PostgreSQL's infinities come as its JDBC driver's constants, or as what is left of them in a count of days.
_ENDLESS_MOMENTS = {9223372036825200000: "infinity", -9223372036832400000: "-infinity"}
_ENDLESS_DAYS = {-2147472692: "infinity", -2147472691: "-infinity"}


class Number(str):
    """A JSON number, as it is spelt."""

    __slots__ = ()


class Whole(Number):
    __slots__ = ()


@dataclass(frozen=True)
class Encoding:
    type: str
    kind: ColumnKind
    decode: Callable[[Any], str] = field(compare=False)
    """Gives a value's canonical form, or raises ValueError, TypeError, LookupError or ArithmeticError."""
    max_length: int | None = None
    scale: int | None = None
    limit: float | None = None

    def column(self, name: str) -> Column:
        sizes: dict[str, Any] = {"max_length": self.max_length, "scale": self.scale, "limit": self.limit}
        return Column(name=name, type=self.type, kind=self.kind, **sizes)


def _text(value: Any) -> str:
    return str.__str__(value)


def _whole(value: Any) -> str:
    return str(value if isinstance(value, Whole) else int(_plain(Decimal(_text(value)))))


def _plain(number: Decimal) -> str:
    if not number.is_finite() or abs(number.adjusted()) > _MOST_DIGITS:
        raise ValueError
    spelt = f"{number:f}" if number else "0"
    return spelt.rstrip("0").removesuffix(".") if "." in spelt else spelt


def _decimal(scale: int, value: Any) -> str:
    if isinstance(value, Number):
        return _plain(Decimal(value))
    return _plain(Decimal(f"{int.from_bytes(b64decode(value, validate=True), signed=True)}E{-scale}"))


def _variable(value: Any) -> str:
    return _decimal(int(value["scale"]), value["value"]) if isinstance(value, dict) else _plain(Decimal(value))


def _float(value: Any) -> str:
    spelt = repr(float(_text(value))).removesuffix(".0")
    return {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}.get(spelt, spelt)


def _truth(value: Any) -> str:
    return {True: "t", False: "f"}[value]


def _date(value: Any) -> str:
    if int(value) in _ENDLESS_DAYS:
        return _ENDLESS_DAYS[int(value)]
    return (_EPOCH + timedelta(days=int(value))).date().isoformat()


def _moment(digits: int, value: Any) -> str:
    if int(value) in _ENDLESS_MOMENTS:
        return _ENDLESS_MOMENTS[int(value)]
    seconds, part = divmod(int(value), 10**digits)
    return (_EPOCH + timedelta(seconds=seconds)).isoformat(" ") + f".{part:0{digits}}".rstrip("0").rstrip(".")


def _clock(digits: int, value: Any) -> str:
    hours, rest = divmod(int(value), 3600 * 10**digits)
    if hours < 0:
        raise ValueError
    return f"{hours:02}{_moment(digits, rest)[13:]}"


def _instant(value: Any) -> str:
    if value in _ENDLESS_MOMENTS.values():
        return _text(value)
    if not (found := re.fullmatch(r"(.{16}(?::\d\d)?)(\.\d+)?(Z|[+-][\d:]+)", value)):
        raise ValueError
    moment = datetime.fromisoformat(found[1] + found[3]).astimezone(UTC).replace(tzinfo=None)
    return moment.isoformat(" ") + (found[2] or "").rstrip("0").rstrip(".") + "+00"


def _json(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_json(name)}: {_json(inner)}" for name, inner in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_json, value)) + "]"
    return str(value) if isinstance(value, Number) else json.dumps(value, ensure_ascii=False)


_TEXT = Encoding("text", ColumnKind.TEXT, _text)
_UUID = Encoding("uuid", ColumnKind.UUID, lambda value: str(UUID(_text(value))))
_JSON = Encoding("json", ColumnKind.JSON, _json)
_BOOLEAN = Encoding("boolean", ColumnKind.BOOLEAN, _truth)
_VARIABLE = Encoding("decimal", ColumnKind.DECIMAL, _variable)
_BY_TYPE = {
    **{f"int{n}": Encoding(f"int{n}", ColumnKind.INTEGER, _whole, limit=2 ** (n - 1)) for n in (8, 16, 32, 64)},
    **dict.fromkeys(["float", "float32"], Encoding("real", ColumnKind.FLOAT, _float)),
    **dict.fromkeys(["double", "float64"], Encoding("double", ColumnKind.FLOAT, _float)),
    **dict.fromkeys(["struct", "array", "map"], _JSON),
    "boolean": _BOOLEAN,
    "string": _TEXT,
    "bytes": Encoding("binary", ColumnKind.OTHER, lambda value: "\\x" + b64decode(value, validate=True).hex()),
}
_UNITS = {
    "org.apache.kafka.connect.data.": 3,
    "io.debezium.time.": 3,
    "io.debezium.time.Micro": 6,
    "io.debezium.time.Nano": 9,
}
_BY_NAME = {
    **{
        f"{unit}Timestamp": Encoding(f"timestamp({n})", ColumnKind.DATE, partial(_moment, n))
        for unit, n in _UNITS.items()
    },
    **{f"{unit}Time": Encoding(f"time({n})", ColumnKind.OTHER, partial(_clock, n)) for unit, n in _UNITS.items()},
    **{f"{unit}Date": Encoding("date", ColumnKind.DATE, _date) for unit, n in _UNITS.items() if n == 3},
    "io.debezium.time.ZonedTimestamp": Encoding("timestamp(9) with time zone", ColumnKind.DATE, _instant),
    "io.debezium.time.Year": _BY_TYPE["int32"],
    "io.debezium.time.MicroDuration": _BY_TYPE["int64"],
    "io.debezium.data.VariableScaleDecimal": _VARIABLE,
    "io.debezium.data.Uuid": _UUID,
    "io.debezium.data.Json": Encoding("json", ColumnKind.JSON, _text),
    "io.debezium.data.Xml": Encoding("xml", ColumnKind.DOCUMENT, _text),
}

BARE_STRING = Encoding("string without a schema", ColumnKind.TEXT, _text)
BARE_WHOLE = Encoding("whole number without a schema", ColumnKind.INTEGER, _whole)
BARE_NUMBER = Encoding("number without a schema", ColumnKind.DECIMAL, _variable)
_BARE = {str: BARE_STRING, Whole: BARE_WHOLE, Number: BARE_NUMBER, bool: _BOOLEAN, dict: _JSON, list: _JSON}


def declared(schema: Mapping[str, Any]) -> Encoding | None:
    """Return the encoding that a field of Kafka Connect's schema declares, or None if it is not known."""
    name = schema.get("name") or ""
    given = schema.get("parameters") or {}
    if name == "org.apache.kafka.connect.data.Decimal":
        scale = int(given["scale"])
        digits = int(given.get("connect.decimal.precision", 0))
        if not 0 <= scale <= digits <= 300 or not digits:
            return Encoding(f"decimal of scale {scale}", ColumnKind.DECIMAL, partial(_decimal, scale))
        limit = 10.0 ** (digits - scale)
        return Encoding(f"decimal({digits},{scale})", ColumnKind.DECIMAL, partial(_decimal, scale), None, scale, limit)
    if name in _BY_NAME or (name and schema["type"].startswith("int")):
        return _BY_NAME.get(name)
    native, length = (given.get(f"__debezium.source.column.{what}", "") for what in ("type", "length"))
    if schema["type"] == "string" and native.upper() == "UNIQUEIDENTIFIER":
        return _UUID
    if schema["type"] == "string" and re.fullmatch("(?i)(N?(VAR)?|BP)CHAR2?", native) and 0 < int(length or 0) < 2**30:
        decode = _text if "VAR" in native.upper() else lambda value: _text(value).rstrip(" ")
        return Encoding(f"{native.lower()}({length})", ColumnKind.TEXT, decode, int(length))
    return _BY_TYPE.get(schema["type"])


def shown_by(value: Any) -> Encoding | None:
    """Return the encoding that a value without a schema shows by itself. A null shows none."""
    if isinstance(value, dict) and value.keys() == {"scale", "value"} and isinstance(value["scale"], Whole):
        return BARE_NUMBER
    return _BARE.get(type(value))


def widest(earlier: Encoding | None, later: Encoding | None) -> Encoding | None:
    """Return a column's encoding once both have been seen. Of two declared ones, the later wins."""
    bare = [None, BARE_WHOLE, BARE_NUMBER, BARE_STRING]
    return max(earlier, later, key=bare.index) if earlier in bare and later in bare else later or earlier
