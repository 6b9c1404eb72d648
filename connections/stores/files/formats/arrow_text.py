"""Arrow's types in maskgov's terms, and its arrays to and from canonical text, without loss."""

import json
from itertools import accumulate
from typing import Any, cast

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from connections.catalogue import Column
from connections.stores.files.formats.base import without_last_zeros
from connections.stores.files.formats.json_text import json_of
from connections.stores.portable import Family, Portable
from masking.arrays import evaluate
from masking.columns import ColumnKind

_DECIMALS = {"s": 0, "ms": 3, "us": 6, "ns": 9}


def _is_binary(kind: Any) -> bool:
    return str(kind).startswith(("binary", "large_binary", "fixed_size_binary"))


def _is_text(kind: Any) -> bool:
    return str(kind) in ("string", "large_string", "string_view", "null")


def bare(kind: Any) -> Any:
    """Return an Arrow type without its fields' metadata and its dictionary, either of which can hold originals."""
    if types.is_dictionary(kind):
        return bare(kind.value_type)
    if isinstance(kind, pa.BaseExtensionType) and kind not in (pa.uuid(), pa.json_()):
        return bare(kind.storage_type)
    if types.is_struct(kind):
        return pa.struct([(field.name, bare(field.type)) for field in kind])
    if types.is_map(kind):
        return pa.map_(bare(kind.key_type), bare(kind.item_type))
    return pa.list_(bare(kind.value_type)) if types.is_nested(kind) else kind


def column_of(name: str, kind: Any, *, nullable: bool = True) -> Column:
    spelt = str(kind)
    sizes = dict[str, Any]()
    if types.is_integer(kind):
        is_signed = types.is_signed_integer(kind)
        spelt = f"int{kind.bit_width}" + ("" if is_signed else " unsigned")
        held = ColumnKind.INTEGER
        sizes = {"scale": 0, "limit": 2.0 ** (kind.bit_width - is_signed)}
    elif types.is_decimal(kind):
        spelt = f"decimal({kind.precision},{kind.scale})"
        held = ColumnKind.DECIMAL
        sizes = {"scale": kind.scale, "limit": 10.0 ** (kind.precision - kind.scale)}
    elif types.is_floating(kind):
        spelt = "double" if kind.bit_width == 64 else "real"
        held = ColumnKind.FLOAT
    elif types.is_timestamp(kind):
        zone = " with time zone" if kind.tz else ""
        spelt = f"timestamp({_DECIMALS[kind.unit]})" + zone
        held = ColumnKind.DATE
    elif types.is_date(kind):
        spelt = "date"
        held = ColumnKind.DATE
    elif types.is_time(kind):
        spelt = f"time({_DECIMALS[kind.unit]})"
        held = ColumnKind.OTHER
    elif kind == pa.uuid():
        spelt = "uuid"
        held = ColumnKind.UUID
    elif types.is_nested(kind) or kind == pa.json_():
        held = ColumnKind.JSON  # its type names every field inside it, so a new one stops the run
    elif _is_text(kind):
        spelt = "string"
        held = ColumnKind.TEXT
    else:
        held = ColumnKind.BOOLEAN if types.is_boolean(kind) else ColumnKind.OTHER
    return Column(name=name, type=spelt, kind=held, nullable=nullable, **sizes)


def type_for(column: Column) -> Any:
    """Choose the Arrow type for a column that comes from anywhere but Parquet."""
    portable = Portable.of(column)
    unit = "ns" if (portable.scale or 0) > 6 else "us"
    if portable.family == Family.INTEGER:
        limit = portable.limit or 2**63
        return pa.int32() if limit <= 2**31 else pa.uint64() if limit > 2**63 else pa.int64()
    if portable.family == Family.DECIMAL:
        scale = 18 if portable.scale is None else min(max(portable.scale, 0), 38)
        digits = 38 if portable.digits is None else min(max(portable.digits, 0) + scale, 76)
        return (pa.decimal128 if digits <= 38 else pa.decimal256)(max(digits, 1), scale)
    return {
        Family.FLOAT: pa.float32() if portable.digits == 6 else pa.float64(),
        Family.BOOLEAN: pa.bool_(),
        Family.DATE: pa.date32(),
        Family.TIME: pa.time64(unit),
        Family.TIMESTAMP: pa.timestamp(unit),
        Family.INSTANT: pa.timestamp(unit, "UTC"),
        Family.BINARY: pa.binary(),
    }.get(portable.family, pa.string())


def _series(array: Any) -> pl.Series:
    return cast(pl.Series, pl.from_arrow(array))


def to_text(array: Any) -> pl.Series:
    if types.is_dictionary(array.type):
        array = array.dictionary_decode()
    if array.type == pa.uuid():
        digits = _series(array.storage.cast(pa.binary())).bin.encode("hex")
        return digits.str.replace("^(.{8})(.{4})(.{4})(.{4})", "${1}-${2}-${3}-${4}-")
    if isinstance(array, pa.ExtensionArray):
        return to_text(array.storage)
    kind = array.type
    if types.is_nested(kind):
        return _nested_text(array).set(_series(array.is_null()), None)
    if _is_binary(kind):
        return "\\x" + _series(array.cast(pa.large_binary())).bin.encode("hex")
    if types.is_timestamp(kind):
        moments = without_last_zeros(_series(array.cast(pa.timestamp(kind.unit)).cast(pa.string())))
        return moments + "+00" if kind.tz else moments
    if types.is_decimal(kind) and kind.precision <= 38:
        return without_last_zeros(_series(array.cast(pa.decimal128(kind.precision, kind.scale))).cast(pl.String))
    if types.is_decimal(kind):  # Arrow would give small ones an exponent
        return without_last_zeros(pl.Series([n if n is None else f"{n:f}" for n in array.to_pylist()], dtype=pl.String))
    texts = _series((array.cast(pa.int64()) if types.is_duration(kind) else array).cast(pa.large_string()))
    if types.is_floating(kind):
        return texts.replace({"nan": "NaN", "-nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"})
    return texts.str.head(1) if types.is_boolean(kind) else without_last_zeros(texts) if types.is_time(kind) else texts


def _as_json(array: Any) -> pl.Series:
    return json_of(to_text(array), column_of("", bare(array.type)))


def _nested_text(array: Any) -> pl.Series:
    kind = array.type
    if types.is_struct(kind):
        members = [
            pl.lit(json.dumps(field.name, ensure_ascii=False) + ":" + _as_json(child))
            for field, child in zip(kind, array.flatten(), strict=True)
        ]
        return "{" + pl.select(pl.concat_str(members, separator=",")).to_series() + "}"
    if types.is_map(kind):
        array = pa.ListArray.from_arrays(array.offsets, array.values)
        keys, values = array.flatten().flatten()
        items = json_of(to_text(keys), column_of("", pa.string())) + ":" + _as_json(values)
    else:
        items = _as_json(array.flatten())
    ends = np.cumsum(pc.list_value_length(array).fill_null(0).to_numpy())
    lists = _series(pa.LargeListArray.from_arrays(np.append(0, ends), items.to_arrow().cast(pa.large_string())))
    opening, closing = "{}" if types.is_map(kind) else "[]"
    return opening + lists.list.join(",") + closing


def from_text(values: pl.Series, kind: Any) -> Any:
    """Convert values to a type from `bare`. Raise ValueError, or one of Arrow's errors, where one does not fit."""
    if types.is_nested(kind):
        return _nested([None if text is None else _loads(text) for text in values], kind)
    if _is_binary(kind) or kind == pa.uuid():
        digits = evaluate(values, pl.first().str.strip_prefix("\\x").str.replace_all("-", "", literal=True))
        content = digits.str.decode("hex").to_arrow().cast(pa.large_binary())
        return (
            pa.ExtensionArray.from_storage(kind, content.cast(pa.binary(16)))
            if kind == pa.uuid()
            else content.cast(kind)
        )
    if types.is_boolean(kind):
        return values.replace_strict({"t": True, "f": False, "true": True, "false": False}).cast(pl.Boolean).to_arrow()
    if types.is_time(kind):
        return from_text("1970-01-01 " + values, pa.timestamp(kind.unit)).cast(kind)
    if types.is_null(kind) and not values.count():
        return pa.nulls(len(values))
    texts = values.to_arrow().cast(pa.string())
    if types.is_date(kind) or types.is_duration(kind):
        return texts.cast(pa.date32() if types.is_date(kind) else pa.int64()).cast(kind)
    return pa.ExtensionArray.from_storage(kind, texts) if kind == pa.json_() else texts.cast(kind)


def _loads(text: str) -> Any:
    return json.loads(text, parse_int=str, parse_float=str)


def _nested(items: list[Any], kind: Any) -> Any:
    """Build a nested array in Python, since Polars' JSON reader would round numbers and has no maps."""
    if not types.is_nested(kind):
        if any(isinstance(item, list | dict) for item in items):
            raise ValueError
        return from_text(
            pl.Series([str(i).lower() if isinstance(i, bool) else i for i in items], dtype=pl.String), kind
        )
    shape = dict if types.is_struct(kind) or types.is_map(kind) else list
    if not all(item is None or isinstance(item, shape) for item in items):
        raise ValueError
    mask = pa.array([item is None for item in items], pa.bool_())
    filled = [item or shape() for item in items]
    if types.is_struct(kind):
        if not set().union(*filled) <= set(kind.names):
            raise ValueError
        children = [_nested([cast(Any, item).get(field.name) for item in filled], field.type) for field in kind]
        return pa.StructArray.from_arrays(children, fields=list(kind), mask=mask)
    offsets = pa.array([0, *accumulate(map(len, filled))], pa.int32())
    members = [member for item in filled for member in item]
    if types.is_map(kind):
        values = _nested([value for item in filled for value in cast(Any, item).values()], kind.item_type)
        return pa.MapArray.from_arrays(offsets, _nested(members, kind.key_type), values, type=kind, mask=mask)
    return pa.ListArray.from_arrays(offsets, _nested(members, kind.value_type), type=kind, mask=mask)
