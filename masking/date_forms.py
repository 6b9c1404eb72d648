"""Converts dates that are written as one number to and from ISO 8601. Unix times are in UTC."""

from typing import Literal

import polars as pl

from masking.arrays import evaluate
from masking.columns import ColumnKind, ColumnType

DateForm = Literal["unix_seconds", "unix_milliseconds", "yyyymmdd", "yyyymmddhhmmss"]

IN_WORDS: dict[DateForm | None, str] = {
    None: "",
    "unix_seconds": "Numbers are read as seconds since 1970.",
    "unix_milliseconds": "Numbers are read as milliseconds since 1970.",
    "yyyymmdd": "Numbers are read as YYYYMMDD.",
    "yyyymmddhhmmss": "Numbers are read as YYYYMMDDHHMMSS.",
}
PLACEHOLDER = r"^(?:0+|(?:99991231|00010101)(?:[0-9]{6})?|(?:253402300799|253402214400|-62135596800)(?:000|999)?)$"
"""This pattern matches the numbers that stand for no date: zero, and the calendar's first and last days."""
_SMALLEST_LIMIT = {"unix_seconds": 2**31, "unix_milliseconds": 10**13, "yyyymmdd": 10**8, "yyyymmddhhmmss": 10**14}
_MILLISECONDS = {"unix_seconds": 1000, "unix_milliseconds": 1}
_YEAR_1000 = -30_610_224_000_000
_YEAR_9000 = 221_845_392_000_000
_DAY = "^([1-8][0-9]{3})([0-9]{2})([0-9]{2})"
_COMPACT = {
    "yyyymmdd": (_DAY + "$", "${1}-${2}-${3}"),
    "yyyymmddhhmmss": (_DAY + "([0-9]{2})([0-9]{2})([0-9]{2})$", "${1}-${2}-${3} ${4}:${5}:${6}"),
}
_MOMENT = "%Y-%m-%d %H:%M:%S%.f"


def incompatibility(form: DateForm | None, column: ColumnType) -> str | None:
    """Return why dates in such a column cannot be read in this form, or without one."""
    is_number = column.kind in (ColumnKind.INTEGER, ColumnKind.DECIMAL)
    if form is None:
        return f"a date in a number needs a form: {', '.join(_SMALLEST_LIMIT)}" if is_number else None
    if not is_number and column.kind != ColumnKind.TEXT:
        return f"form is not for {column.kind} values"
    if column.limit and column.limit < _SMALLEST_LIMIT[form]:
        return f"the column is too small for {form}"
    return None


def to_iso(values: pl.Series, form: DateForm) -> pl.Series:
    """Convert the values to ISO 8601, with NULL for any not in this form. Fractions of a Unix time are dropped."""
    text = pl.first()
    if form in _COMPACT:
        pattern, iso = _COMPACT[form]
        return evaluate(values, pl.when(text.str.contains(pattern)).then(text.str.replace(pattern, iso)))
    milliseconds = text.str.extract(r"^(-?[0-9]{1,15})(?:\.[0-9]+)?$").cast(pl.Int64) * _MILLISECONDS[form]
    known = pl.when(milliseconds.is_between(_YEAR_1000, _YEAR_9000, closed="left")).then(milliseconds)
    return evaluate(values, known.cast(pl.Datetime("ms")).dt.strftime(_MOMENT))


def from_iso(dates: pl.Series, like: pl.Series, form: DateForm, column: ColumnType, *, keep_time: bool) -> pl.Series:
    """Write the dates as numbers that fit the column. `like` holds the original numbers that they replace."""
    if form in _COMPACT:
        return dates.str.replace_all("[^0-9]", "")
    numbers = dates.str.to_datetime(_MOMENT, time_unit="ms").cast(pl.Int64) // _MILLISECONDS[form]
    parts = like.str.extract_groups(r"^(?P<whole>[^.]*)(?P<fraction>.*)$").struct.unnest()
    if column.limit:
        highest = int(min(column.limit, 2**62)) - 1
        lowest = 0 if column.limit in (2**32, 2**64) else -highest  # these two are unsigned
        if keep_time:
            # A time that would leave the type's range moves the other way.
            mirrored = 2 * parts["whole"].cast(pl.Int64) - numbers
            numbers = numbers.zip_with(numbers.is_between(lowest, highest), mirrored)
        numbers = numbers.clip(lowest, highest)
    return numbers.cast(pl.String) + parts["fraction"] if keep_time else numbers.cast(pl.String)
