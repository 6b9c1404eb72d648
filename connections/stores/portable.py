"""A column's type in terms that every store shares, and whether values fit it."""

import re
from dataclasses import dataclass
from decimal import Decimal
from enum import StrEnum
from math import log10

import polars as pl

from connections.catalogue import Column
from masking.arrays import evaluate, where
from masking.columns import ColumnKind


class Family(StrEnum):
    TEXT = "text"
    INTEGER = "whole number"
    DECIMAL = "decimal number"
    FLOAT = "floating-point number"
    BOOLEAN = "true or false"
    UUID = "UUID"
    DATE = "date"
    TIME = "time of day"
    TIMESTAMP = "date and time"
    INSTANT = "date and time with a zone"
    JSON = "JSON"
    BINARY = "binary value"


_BY_KIND = {
    ColumnKind.INTEGER: Family.INTEGER,
    ColumnKind.DECIMAL: Family.DECIMAL,
    ColumnKind.FLOAT: Family.FLOAT,
    ColumnKind.BOOLEAN: Family.BOOLEAN,
    ColumnKind.UUID: Family.UUID,
    ColumnKind.JSON: Family.JSON,
}
_NUMBERS = {Family.INTEGER, Family.DECIMAL, Family.FLOAT, Family.BOOLEAN}
_UNSIGNED_LIMITS = {2**8, 2**16, 2**24, 2**32, 2**64}
_MOMENTS = {Family.DATE, Family.TIMESTAMP, Family.INSTANT}
_TRUTHS = {**dict.fromkeys(["t", "true", "1", "y", "yes"], "t"), **dict.fromkeys(["f", "false", "0", "n", "no"], "f")}
_MOMENT = (
    r"^(?P<day>[0-9]{4}-[0-9]{2}-[0-9]{2})(?:[T ](?P<clock>[0-9]{2}:[0-9]{2})(?P<seconds>:[0-9]{2})?"
    r"(?:\.(?P<fraction>[0-9]*[1-9])?0*)? ?(?P<zone>Z|UTC|[+-][0-9]{2}(?::?[0-9]{2})?)?)?$"
)


class Misfit(Exception):
    """A value does not fit its column. The message goes after the word "has", and never quotes a value."""


@dataclass(frozen=True)
class Portable:
    family: Family
    length: int | None = None
    digits: int | None = None
    """Digits before the point. For a float, the significant digits that it is sure to hold."""
    scale: int | None = None
    """Digits after the point, of a number or of seconds."""
    limit: float | None = None
    is_unsigned: bool = False

    @classmethod
    def of(cls, column: Column) -> "Portable":
        spelt = column.type.lower()
        stated = int(found[1]) if (found := re.search(r"\((\d)\)", spelt)) else None
        if column.is_array:
            return cls(Family.TEXT)
        if column.kind == ColumnKind.DATE:
            is_zoned = re.search(r"with (local )?time zone|timestamptz|offset|time_zone='", spelt)
            family = Family.INSTANT if is_zoned else Family.TIMESTAMP if "time" in spelt else Family.DATE
            return cls(family, scale=column.scale if column.scale is not None else 6 if stated is None else stated)
        if column.is_binary:
            return cls(Family.BINARY, column.max_length)
        if column.kind == ColumnKind.OTHER and re.fullmatch(r"time(\(\d\))?( without time zone)?", spelt):
            return cls(Family.TIME, scale=column.scale if column.scale is not None else 6 if stated is None else stated)
        if column.kind == ColumnKind.FLOAT:
            return cls(Family.FLOAT, digits=6 if column.limit or column.type == "real" else 15)
        digits = round(log10(column.limit)) if column.kind == ColumnKind.DECIMAL and column.limit else None
        family = _BY_KIND.get(column.kind, Family.TEXT)
        is_unsigned = "unsigned" in spelt or (family == Family.INTEGER and column.limit in _UNSIGNED_LIMITS)
        return cls(family, column.max_length, digits, column.scale, column.limit, is_unsigned)

    def can_take(self, other: "Portable") -> bool:
        """Tell whether any value of the other type could fit."""
        families = {self.family, other.family}
        return len(families) == 1 or Family.TEXT in families or families <= _NUMBERS or families <= _MOMENTS

    def holds_all(self, other: "Portable") -> bool:
        if self.family == Family.TEXT and self.length is None:
            return True
        sizes = [(getattr(self, size), getattr(other, size)) for size in ("length", "digits", "scale", "limit")]
        is_as_large = all(mine is None or (theirs is not None and theirs <= mine) for mine, theirs in sizes)
        return self.family == other.family and is_as_large and self.is_unsigned <= other.is_unsigned

    def fit(self, values: pl.Series) -> pl.Series:
        """Return the values in canonical form. Raise Misfit where a store would cut or round one, or guess at it."""
        if self.family not in (Family.TEXT, Family.BINARY):
            values = evaluate(values, pl.first().str.strip_chars().replace("", None))
        if self.family == Family.BOOLEAN:
            return _all_of(values.str.to_lowercase().replace_strict(_TRUTHS, default=None), values, self.family)
        if self.family in _NUMBERS:
            return self._number(values)
        if self.family in _MOMENTS:
            return self._moment(values)
        if self.family == Family.BINARY:
            is_hex = values.str.contains(r"^\\x(?:[0-9a-fA-F]{2})*$")
            values = where(values, ~is_hex, lambda texts: "\\x" + texts.str.encode("hex"))
            _refuse(
                values.str.len_bytes() > 2 * (self.length or 2**30) + 2, f"a value of more than {self.length} bytes"
            )
        elif self.family == Family.UUID:
            _refuse(
                ~values.str.contains(r"^(?i)[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}$"), "a value that is no UUID"
            )
        elif self.family == Family.TIME:
            _refuse(values.str.contains(rf"\.[0-9]{{{self.scale}}}0*[1-9]"), "a time that would be rounded")
        elif self.length:
            _refuse(values.str.len_chars() > self.length, f"a value of more than {self.length:,} characters")
        return values

    def _number(self, values: pl.Series) -> pl.Series:
        if self.family == Family.INTEGER:
            whole = values.cast(pl.Int128, strict=False)
            if whole.count() == values.count():
                return self._in_range(whole)
        values = values.replace({"t": "1", "f": "0", "true": "1", "false": "0"})
        is_plain = values.str.contains(r"^[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]{1,3})?$")
        is_special = values.str.contains("^(?:NaN|-?Infinity)$") & (self.family != Family.INTEGER)
        _refuse(~is_plain & ~is_special, "a value that is no number. Write numbers like -1234.5")
        if self.family == Family.FLOAT:
            significant = (
                values.str.replace("[eE].*", "").str.replace_all("[^0-9]", "").str.strip_chars("0").str.len_bytes()
            )
            long = values.filter(significant > (self.digits or 15))
            if len(long):
                held = long.cast(pl.Float32 if self.digits == 6 else pl.Float64).cast(pl.String)
                pairs = zip(long.filter(held != long), held.filter(held != long), strict=True)
                if any(Decimal(given) != Decimal(kept) for given, kept in pairs):
                    raise Misfit("a number that would be rounded")
            return values
        values = where(values, values.str.contains("[eE]"), lambda some: pl.Series([f"{Decimal(n):f}" for n in some]))
        parts = values.str.extract_groups(r"^[+-]?0*(?P<whole>[0-9]*)(?:\.(?P<part>[0-9]*[1-9])?0*)?$").struct.unnest()
        scale = 0 if self.family == Family.INTEGER else self.scale
        if scale is not None:
            _refuse(
                parts["part"].str.len_bytes() > max(scale, 0),
                f"a number with more than {scale} decimals, which would be rounded",
            )
        if self.family == Family.INTEGER:
            _refuse(parts["whole"].str.len_bytes() > 37, "a number that is too large")
            return self._in_range(values.str.replace(r"\..*", "").str.replace("^[+-]?$", "0").cast(pl.Int128))
        _refuse(
            parts["whole"].str.len_bytes() > (2**20 if self.digits is None else self.digits),
            "a number that is too large",
        )
        return values

    def _in_range(self, numbers: pl.Series) -> pl.Series:
        if self.limit and numbers.count():
            lowest = 0 if self.is_unsigned else -int(self.limit)
            highest = int(self.limit) - 1
            if numbers.min() < lowest or numbers.max() > highest:  # type: ignore[operator]
                raise Misfit(f"a number outside {lowest:,} to {highest:,}")
        return numbers.cast(pl.String)

    def _moment(self, values: pl.Series) -> pl.Series:
        def in_iso_order(others: pl.Series) -> pl.Series:
            turned = others.str.replace(r"^([0-9]{2})\.([0-9]{2})\.([0-9]{4})", "${3}-${2}-${1}")
            return turned.str.replace("^([0-9]{4})/([0-9]{2})/", "${1}-${2}-")

        values = where(values, ~values.str.contains("^[0-9]{4}-"), in_iso_order)
        parts = values.str.extract_groups(_MOMENT).struct.unnest()
        _all_of(parts["day"].str.to_date("%Y-%m-%d", strict=False), values, "date. Write dates like 2024-03-17")
        clock = parts["clock"].fill_null("00:00") + parts["seconds"].fill_null(":00")
        zone = parts["zone"].str.replace("^(?:Z|UTC|[+-]00(?::?00)?)$", "").fill_null("")
        if self.family == Family.DATE:
            _refuse((clock != "00:00:00") | parts["fraction"].is_not_null(), "a time of day, which would be cut off")
            return parts["day"]
        _refuse(parts["fraction"].str.len_bytes() > (self.scale or 0), "a time that would be rounded")
        moment = parts["day"] + " " + clock
        if (zone != "").any():
            _refuse((zone != "") & (self.family != Family.INSTANT), "a time zone, which would be lost")
            zoned = (moment + zone.replace("", "+00")).str.to_datetime("%Y-%m-%d %H:%M:%S%#z", strict=False)
            moment = _all_of(zoned, values, self.family).dt.strftime("%Y-%m-%d %H:%M:%S")
        return moment + ("." + parts["fraction"]).fill_null("") + ("+00" if self.family == Family.INSTANT else "")


def _refuse(is_wrong: pl.Series, what: str) -> None:
    if is_wrong.any():
        raise Misfit(what)


def _all_of(read: pl.Series, values: pl.Series, what: str) -> pl.Series:
    if read.count() != values.count():
        raise Misfit(f"a value that is no {what}")
    return read
