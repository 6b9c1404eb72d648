"""Reads dates as people write them, and writes other dates the same way."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from masking import date_forms
from masking.arrays import Array, evaluate, scattered, where
from masking.columns import NUMBERS, ColumnKind
from masking.context import Context
from masking.date_forms import DateForm
from masking.errors import Unmaskable
from masking.keys import KeyMaterial
from masking.shapes import scramble

DateOrder = Literal["day_first", "month_first"]
DateChange = Callable[[pl.Series, Array], pl.Series]

_TIME = r"(?P<time>(?:(?:T|,? +)[0-9]{1,2}:[0-9]{2}[0-9:.,]*(?: ?[AaPp][Mm])?(?: ?(?:Z|UTC|GMT|[+-][0-9:]+))?)?)"
_CLOCK = r"([T ])[0-9]{1,2}:[0-9]{2}[0-9:.,]*"
_YEAR = "(?P<year>[0-9]{4})"
_SHORT_YEAR = "(?P<year>[0-9]{4}|[0-9]{2})"
_MONTH = "(?P<month>[0-9]{1,2})"
_DAY = "(?P<day>[0-9]{1,2})"
_MONTH_NAME = "(?P<month>[A-Za-z]{3,9})"
_MONTHS = ["january", "february", "march", "april", "may", "june", "july", "august"]
_MONTHS += ["september", "october", "november", "december"]
_MONTH_NUMBERS = {name: number for number, month in enumerate(_MONTHS, 1) for name in (month, month[:3])}


@dataclass(frozen=True)
class DateFormat:
    """This is one way of writing a date as text."""

    pattern: str
    """The pattern's named groups make up the whole value, in order."""
    month_is_named: bool = False

    def read(self, values: pl.Series) -> pl.Series:
        """Parse the values as dates, with NULL for any date that does not exist."""
        parts = values.str.extract_groups(self.pattern).struct.unnest()
        month = parts["month"].str.to_lowercase()
        month = month.replace_strict(_MONTH_NUMBERS, default=0) if self.month_is_named else month.cast(pl.Int64)
        year = parts["year"].cast(pl.Int64).to_numpy()
        months = month.to_numpy()
        days = parts["day"].cast(pl.Int64).to_numpy()
        year = np.where((parts["year"].str.len_bytes() == 2).to_numpy(), year + np.where(year < 69, 2000, 1900), year)
        if "era" in parts.columns:
            year = np.where((parts["era"] != "").to_numpy(), 1 - year, year)
        first = ((year - 1970) * 12 + months - 1).astype("datetime64[M]")
        dates = first.astype("datetime64[D]") + (days - 1)
        exists = (months >= 1) & (months <= 12) & (dates.astype("datetime64[M]") == first)
        return pl.Series(dates).set(pl.Series(~exists), None)

    def write(self, dates: pl.Series, like: pl.Series) -> pl.Series:
        parts = like.str.extract_groups(self.pattern).struct.unnest()
        date = pl.lit(dates)
        month = pl.col("month")
        width = pl.min_horizontal(pl.col("day", "month").str.len_bytes().clip(1, 2))
        if self.month_is_named and parts.columns.index("month") < parts.columns.index("day"):
            width = pl.col("day").str.starts_with("0").cast(pl.UInt32) + 1
        year = (
            pl.when(date.dt.year() > 0).then(date.dt.year()).otherwise(1 - date.dt.year()).cast(pl.String).str.zfill(4)
        )
        name = (date.dt.month() - 1).replace_strict(dict(enumerate(_MONTHS)), return_dtype=pl.String)
        name = pl.when(month.str.len_bytes() == 3).then(name.str.head(3)).otherwise(name)
        name = (
            pl.when(month == month.str.to_uppercase()).then(name.str.to_uppercase()).otherwise(name.str.to_titlecase())
        )
        written = {
            "year": pl.when(pl.col("year").str.len_bytes() == 2).then(year.str.tail(2)).otherwise(year),
            "month": name if self.month_is_named else date.dt.month().cast(pl.String).str.zfill(width),
            "day": date.dt.day().cast(pl.String).str.zfill(width),
            "era": pl.when(date.dt.year() > 0).then(pl.lit("")).otherwise(pl.lit(" BC")),
        }
        return parts.select(pl.concat_str(written.get(part, pl.col(part)) for part in parts.columns)).to_series()


class SerialNumber(DateFormat):
    """This format counts days since 30 December 1899, as a spreadsheet does for a date that has lost its format."""

    _UNIX_EPOCH = 25569

    def read(self, values: pl.Series) -> pl.Series:
        return (values.str.head(5).cast(pl.Int32) - self._UNIX_EPOCH).cast(pl.Date)

    def write(self, dates: pl.Series, like: pl.Series) -> pl.Series:
        return (dates.to_physical() + self._UNIX_EPOCH).cast(pl.String) + like.str.slice(5)


def _date_pattern(*parts: str, separator: str) -> str:
    return f"^{parts[0]}(?P<a>{separator}){parts[1]}(?P<b>{separator}){parts[2]}{_TIME}$"


NO_DATE = r"^(?:-?infinity$|(?:0000-00-00|0001-01-01|9999-12-31)(?:$|[T ][0-9:.+Z-]+$))"
_ISO = rf"^[1-8][0-9]{{3}}-[0-9]{{2}}-[0-9]{{2}}{_TIME}$"
_DAY_FIRST = DateFormat(_date_pattern(_DAY, _MONTH, _SHORT_YEAR, separator="[/-]"))
_MONTH_FIRST = DateFormat(_date_pattern(_MONTH, _DAY, _SHORT_YEAR, separator="[/-]"))
_UNAMBIGUOUS = [
    DateFormat(
        f"^(?P<year>[0-9]{{4,5}})(?P<a>-)(?P<month>[0-9]{{2}})(?P<b>-)(?P<day>[0-9]{{2}}){_TIME}(?P<era>(?: BC)?)$"
    ),
    DateFormat(_date_pattern(_YEAR, _MONTH, _DAY, separator="[/.-]")),
    DateFormat(_date_pattern("(?P<year>(?:19|20)[0-9]{2})", "(?P<month>[0-9]{2})", "(?P<day>[0-9]{2})", separator="")),
    DateFormat(_date_pattern(_DAY, _MONTH_NAME, _SHORT_YEAR, separator=r"\.?[ -]?"), month_is_named=True),
    DateFormat(_date_pattern(_MONTH_NAME, _DAY, _YEAR, separator="[.,]? "), month_is_named=True),
    SerialNumber(r"^[1-5][0-9]{4}(?:\.[0-9]+)?$"),
]


def _formats_to_try(values: pl.Series, order: DateOrder | None) -> list[DateFormat]:
    """Return the date formats to try on these values, in order. Refuse dates whose day and month are ambiguous."""
    dotted = (_MONTH, _DAY) if order == "month_first" else (_DAY, _MONTH)
    known = [*_UNAMBIGUOUS, DateFormat(_date_pattern(*dotted, _SHORT_YEAR, separator=r"\."))]
    if order:
        return [*known, _DAY_FIRST if order == "day_first" else _MONTH_FIRST]
    if values.str.contains(_DAY_FIRST.pattern).any():
        raise Unmaskable(
            "holds dates written like 01/02/2024, which can be read two ways. "
            "Set the rule's order to day_first or month_first."
        )
    return known


def map_dates(
    values: pl.Series,
    change: DateChange,
    context: Context,
    order: DateOrder | None,
    form: DateForm | None = None,
    *,
    keep_time: bool,
) -> pl.Series:
    """Replace each date with what `change` returns for it, written in the same format.

    `change` gets the dates and their positions. Placeholders stay, and a value that is no date is scrambled.
    """
    if form is None:
        whole = _without_zero_parts(values) if context.kind == ColumnKind.DATE else values
        return _map_written(whole, change, context.key, order, keep_time=keep_time)

    def map_some(texts: pl.Series, rows: Array) -> pl.Series:
        whole = _without_zero_parts(texts.gather(rows))
        return _map_written(whole, lambda dates, at: change(dates, rows[at]), context.key, order, keep_time=keep_time)

    iso = date_forms.to_iso(values, form)
    is_filled = ~values.str.contains(date_forms.PLACEHOLDER).to_numpy()
    is_read = iso.is_not_null().to_numpy()
    read = np.flatnonzero(is_filled & is_read)
    unread = np.flatnonzero(is_filled & ~is_read)
    changes = []
    if len(read):
        numbers = date_forms.from_iso(map_some(iso, read), values.gather(read), form, context.type, keep_time=keep_time)
        changes.append((read, numbers))
    if len(unread) and context.kind in NUMBERS:
        # With a 1 in front, a number fits wherever another of its length does.
        scrambled = scramble(values.gather(unread), context.key)
        changes.append((unread, scrambled.str.replace("^(-?)[0-9]([0-9])", "${1}1${2}")))
    elif len(unread):
        changes.append((unread, map_some(values, unread)))
    return scattered(values, changes)


def _without_zero_parts(values: pl.Series) -> pl.Series:
    """Replace a month or day of 00, which MariaDB writes when it is not known, with 01."""

    def fill(dates: pl.Series) -> pl.Series:
        with_month = dates.str.replace("^([1-9][0-9]{3})-00-", "${1}-01-")
        return with_month.str.replace("^([1-9][0-9]{3}-[0-9]{2})-00", "${1}-01")

    return where(values, values.str.contains("-00", literal=True), fill)


def _map_written(
    values: pl.Series, change: DateChange, key: KeyMaterial, order: DateOrder | None, *, keep_time: bool
) -> pl.Series:
    if not keep_time:
        values = where(
            values,
            values.str.len_bytes() > 10,
            lambda some: some.str.replace(_CLOCK, "${1}00:00:00").str.replace(r"(?i)00:00:00 ?[ap]m", "00:00:00"),
        )
        values = where(values, values.str.contains(r"^[0-9]{5}\."), lambda serials: serials.str.head(5))
    # ISO dates are nearly all that databases hold, so they skip the slower general reader.
    text = pl.first()
    dates = evaluate(
        values, pl.when(text.str.contains(_ISO)).then(text.str.head(10).str.to_date("%F", strict=False, cache=False))
    )
    rows = np.flatnonzero(dates.is_not_null().to_numpy())
    left = np.flatnonzero(dates.is_null().to_numpy())
    changes = []
    if len(rows):
        times = values.gather(rows).str.slice(10)
        changes.append((rows, change(dates.drop_nulls(), rows).cast(pl.String) + times))
    if not len(left):
        return changes[0][1]
    left = left[~values.gather(left).str.contains(NO_DATE).to_numpy()]
    for spelling in _formats_to_try(values.gather(left), order):
        rows = left[values.gather(left).str.contains(spelling.pattern).to_numpy()]
        if len(rows):
            dates = spelling.read(values.gather(rows))
            rows = rows[dates.is_not_null().to_numpy()]
            if len(rows):
                changes.append((rows, spelling.write(change(dates.drop_nulls(), rows), values.gather(rows))))
                left = np.setdiff1d(left, rows, assume_unique=True)
    if len(left):
        changes.append((left, scramble(values.gather(left), key)))
    return scattered(values, changes)
