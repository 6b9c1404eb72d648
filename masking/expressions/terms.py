"""Defines a compiled part of an expression, and how its value is converted to another type."""

from dataclasses import dataclass
from enum import IntEnum

import polars as pl

from masking.columns import NUMBERS, ColumnKind

EXACT = pl.Decimal(38, 10)
_ENDS_OF_TIME = {"infinity": "9999-12-31", "-infinity": "0001-01-01"}
_TRUTHS = dict.fromkeys(["t", "true", "y", "yes", "1"], True) | dict.fromkeys(["f", "false", "n", "no", "0"], False)


class Type(IntEnum):
    """When two types meet, the later one wins: a CSV cell that is compared with a number is read as a number."""

    NULL = 0
    TEXT = 1
    NUMBER = 2
    DATE = 3
    BOOLEAN = 4


def type_of(kind: ColumnKind) -> Type:
    if kind in NUMBERS:
        return Type.NUMBER
    return {ColumnKind.DATE: Type.DATE, ColumnKind.BOOLEAN: Type.BOOLEAN}.get(kind, Type.TEXT)


@dataclass(frozen=True)
class Term:
    value: pl.Expr
    type: Type
    words: str
    reveals_original: bool = False
    """This is true if data from the original row can appear in the value."""
    is_written: bool = False
    """This is true while `value` is still the unconverted text of a column or a literal."""

    def to(self, wanted: Type) -> pl.Expr:
        """Convert the value to a type.

        Text that is not of that type fails. As NULL, it could send a row to a branch that keeps the original.
        """
        if self.type == wanted and not self.is_written:
            return self.value
        if (self.type, wanted) == (Type.BOOLEAN, Type.NUMBER):
            return self.to(Type.BOOLEAN).cast(pl.Int8).cast(EXACT)
        text = self._text()
        bare = text.str.strip_chars().replace("", None)
        if wanted == Type.NUMBER:
            return bare.cast(EXACT)
        if wanted == Type.DATE:
            bare = bare.replace(_ENDS_OF_TIME)
            time = bare.str.slice(11, 8)
            whole = bare.str.head(10) + " " + time + pl.lit("00:00:00").str.slice(time.str.len_bytes())
            return whole.str.to_datetime("%F %T", cache=False)
        if wanted == Type.BOOLEAN:
            return bare.str.to_lowercase().replace_strict(_TRUTHS, return_dtype=pl.Boolean)
        return text

    def _text(self) -> pl.Expr:
        if self.is_written or self.type <= Type.TEXT:
            return self.value
        if self.type == Type.DATE:
            return self.value.dt.to_string("%F %T").str.strip_suffix(" 00:00:00")
        text = self.value.cast(pl.String)
        return text.str.strip_chars_end("0").str.strip_suffix(".") if self.type == Type.NUMBER else text
