"""What a type's spelling says of a column, and which type a new column gets."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from connections.catalogue import Column
from connections.stores.portable import Family, Portable
from masking.columns import ColumnKind, ColumnType

LARGEST_SINGLE = 3.4e38
_BITS = {"tinyint": 8, "smallint": 16, "mediumint": 24, "int": 32, "integer": 32, "bigint": 64}
_KINDS = {
    "decimal|numeric|number": ColumnKind.DECIMAL,
    "float|double|real|binary_float|binary_double": ColumnKind.FLOAT,
    "bool|boolean": ColumnKind.BOOLEAN,
    "uuid|uniqueidentifier": ColumnKind.UUID,
    r"date|timestamp|\w*datetime\w*": ColumnKind.DATE,
    r"\w*(char|text|clob)2?|character|long|sysname": ColumnKind.TEXT,
    "jsonb?": ColumnKind.JSON,
    "xml|xmltype": ColumnKind.DOCUMENT,
    "inet[46]": ColumnKind.IP_ADDRESS,
}


def base_of(spelling: str) -> str:
    return re.split(r"\W", spelling.lower(), maxsplit=1)[0]


def sizes_of(spelling: str) -> list[int]:
    found = re.search(r"\(\s*(\d+)\s*(?:,\s*(-?\d+)|CHAR|BYTE)?\s*\)", spelling)
    return [int(size) for size in found.groups() if size] if found else []


def whole_numbers(limit: float) -> ColumnType:
    return ColumnType(kind=ColumnKind.INTEGER, scale=0, limit=limit)


def column_type(spelling: str, *, fraction: int = 6) -> ColumnType:
    """Read a type as most databases do. `fraction` is the digits of a second in a type that does not state them."""
    base = base_of(spelling)
    sizes = sizes_of(spelling)
    if base in _BITS:
        return whole_numbers(2.0 ** (_BITS[base] - ("unsigned" not in spelling.lower())))
    kind = next((kind for names, kind in _KINDS.items() if re.fullmatch(names, base)), ColumnKind.OTHER)
    if kind == ColumnKind.DECIMAL and sizes:
        digits, scale = (*sizes, 0)[:2]
        return ColumnType(kind=kind, scale=scale, limit=10.0 ** min(digits - scale, 300))
    if base != "date" and (kind == ColumnKind.DATE or base == "time"):
        return ColumnType(kind=kind, scale=sizes[0] if sizes else fraction)
    is_sized = sizes and (kind == ColumnKind.TEXT or base in ("binary", "varbinary", "raw"))
    return ColumnType(kind=kind, max_length=sizes[0] if is_sized else None)


@dataclass(frozen=True)
class TypeMap:
    integers: Mapping[int, str]
    """The integer types, by the size that their values stay under. The last also takes whatever is larger."""
    decimal: str
    most_digits: int
    single: str
    text: str
    longest_text: int
    keyed_text: str
    others: Mapping[Family, str]
    """The widest type of each family."""
    keyed_binary: str = ""
    most_scale: int = 30

    def type_for(self, column: Column, *, is_keyed: bool) -> str:
        shape = Portable.of(column)
        if shape.family == Family.INTEGER:
            fitting = (name for limit, name in self.integers.items() if (shape.limit or 2**63) <= limit)
            return next(fitting, [*self.integers.values()][-1])
        if shape.family == Family.DECIMAL and shape.digits is not None and shape.scale is not None:
            scale = max(shape.scale, 0)
            digits = max(shape.digits, 0) + scale
            if digits <= self.most_digits and scale <= self.most_scale:
                return self.decimal.format(digits, scale)
        if shape.family == Family.FLOAT and shape.digits == 6:
            return self.single
        if shape.family == Family.TEXT and shape.length and shape.length <= self.longest_text:
            return self.text.format(shape.length)
        keyed = {Family.TEXT: self.keyed_text, Family.BINARY: self.keyed_binary}.get(shape.family) if is_keyed else ""
        return keyed or self.others[shape.family]
