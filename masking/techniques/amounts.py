"""Declares `noise`, `range` and `generalize`, for numbers and dates that need not stay distinct."""

from collections.abc import Iterator
from datetime import date
from typing import Any, Literal, Self

import numpy as np
import polars as pl
from pydantic import Field, model_validator

from masking import date_forms
from masking.arrays import Array, evaluate, where
from masking.columns import NUMBERS, ColumnKind, ColumnType
from masking.context import Context
from masking.date_forms import DateForm
from masking.dates import DateOrder, map_dates
from masking.number_formats import decimals_in, fractions, map_numbers
from masking.options import BaseOptions, KeyedOptions
from masking.shapes import scramble
from masking.technique import Residue, Technique

_AMOUNTS = NUMBERS | {ColumnKind.TEXT}
_ORDER = Field(default=None, description="How to read text dates such as 01/02/2024.")
_DECIMALS = Field(default=None, ge=0, le=9, description="By default the column's, else the original's.")


def _too_fine(column: ColumnType, *numbers: object) -> Iterator[str]:
    if column.scale is not None and decimals_in(*numbers) > max(column.scale, 0):
        yield "its options have more decimals than the column"


class NoiseOptions(KeyedOptions, frozen=True):
    higher_hides_more = ("amount", "percent")

    amount: float | None = Field(default=None, gt=0, le=1e18, description="The most that a number moves, either way.")
    percent: float | None = Field(
        default=None, gt=0, le=100, description="The same, as a share of the number. 10 if neither is given."
    )
    min: float | None = Field(default=None, description="No result is lower.")
    max: float | None = Field(default=None, description="No result is higher.")
    decimals: int | None = _DECIMALS

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.amount and self.percent:
            raise ValueError("Give amount or percent, not both.")
        if self.min is not None and self.max is not None and self.min >= self.max:
            raise ValueError("min must be below max.")
        return self

    def in_words(self) -> str:
        reach = f"{self.amount:,g}" if self.amount else f"{self.percent or 10:g}%"
        return f"By up to {reach}, either way."

    def traits(self) -> dict[str, Any]:
        return {} if self.amount else {"unchanged_pattern": r"^[^1-9\p{L}]*$"}

    def incompatibilities(self, column: ColumnType) -> Iterator[str]:
        return _too_fine(column, self.amount, self.min, self.max)


@np.errstate(over="ignore")  # a number written with a huge exponent ends at the bound
def mask_noise(values: pl.Series, options: NoiseOptions, context: Context) -> pl.Series:
    def blur(numbers: Array, steps: Array, seeds: Array) -> Array:
        reach = (
            np.full(len(numbers), options.amount) if options.amount else np.abs(numbers) * (options.percent or 10) / 100
        )
        # At least one step, so that no number but 0 stays; and back from a bound, so that none piles up there.
        moves = np.where(reach > 0, np.maximum(np.floor(fractions(seeds) * reach / steps + 1) * steps, steps), 0)
        moves = np.where(moves > np.maximum(reach, steps), moves - steps, moves)
        signs = np.where(seeds[:, 1] & np.uint64(1), 1, -1)
        moves = moves * signs
        limit = context.type.limit or np.inf
        low = -limit if options.min is None else options.min
        high = limit if options.max is None else options.max
        is_outside = (numbers + moves < low) | (numbers + moves > high) | (np.abs(numbers + moves) >= limit)
        blurred: Array = (numbers + np.where(is_outside, -moves, moves)).clip(low, high)
        return blurred

    return map_numbers(
        values, context, blur, decimals=options.decimals, fewest=decimals_in(options.amount, options.min, options.max)
    )


class RangeOptions(KeyedOptions, frozen=True):
    min: float | date = Field(description="A number, or a date such as 1950-01-01.")
    max: float | date = Field(description="Of the same kind.")
    decimals: int | None = _DECIMALS
    order: DateOrder | None = _ORDER

    @model_validator(mode="after")
    def _check(self) -> Self:
        if isinstance(self.min, date) != isinstance(self.max, date) or _as_number(self.min) >= _as_number(self.max):
            raise ValueError("min and max must be two numbers or two dates, with min the lower.")
        if max(abs(_as_number(self.min)), abs(_as_number(self.max))) > 1e18:
            raise ValueError("min and max may have at most 18 digits.")
        return self

    def in_words(self) -> str:
        return "From {} to {}.".format(
            *(end if isinstance(end, date) else f"{end:,.15g}" for end in (self.min, self.max))
        )

    def traits(self) -> dict[str, Any]:
        return {"example": "1984-03-17"} if isinstance(self.min, date) else {}

    def incompatibilities(self, column: ColumnType) -> Iterator[str]:
        if column.kind != ColumnKind.TEXT and (column.kind == ColumnKind.DATE) != isinstance(self.min, date):
            yield f"its min and max are not {column.kind} values"
        elif column.limit and max(abs(_as_number(self.min)), abs(_as_number(self.max))) >= column.limit:
            yield "its min or max is too large for the column"
        yield from _too_fine(column, self.min, self.max)


def _as_number(end: float | date) -> float:
    return (end - date(1970, 1, 1)).days if isinstance(end, date) else end


def mask_range(values: pl.Series, options: RangeOptions, context: Context) -> pl.Series:
    low = _as_number(options.min)
    high = _as_number(options.max)

    def pick(numbers: Array, steps: Array, seeds: Array) -> Array:
        first = np.ceil(low / steps)
        choices = np.floor(high / steps) - first + 1
        picked: Array = (first + np.floor(fractions(seeds) * choices)) * steps
        return picked

    def pick_day(dates: pl.Series, rows: Array) -> pl.Series:
        seeds = context.key.digest(dates.cast(pl.String))
        days = pick(rows, np.ones(len(rows)), seeds)
        return pl.Series(days.astype(np.int32)).cast(pl.Date)

    if isinstance(options.min, date):
        return map_dates(values, pick_day, context, options.order, keep_time=False)
    return map_numbers(values, context, pick, decimals=options.decimals, fewest=decimals_in(low, high))


# Three-digit areas of 20,000 people or fewer, in the US census of 2000 or of 2010.
_SMALL_AREAS = "036 059 063 102 202 203 204 205 369 556 692 753 772 790 821 823 830 831 878 879 884 890 893".split()  # noqa: SIM905
OLDEST_AGE = 90


class GeneralizeOptions(BaseOptions, frozen=True):
    higher_hides_more = ("size", "not_before")

    to: Literal["bucket", "month", "year", "zip3", "age"] = Field(
        description=(
            "bucket: rounded down to a multiple of size. month, year: its first day. "
            "zip3: a US ZIP code's first three "
            "digits, or 000 for a small area. age: any over 89 becomes 90."
        )
    )
    size: float | None = Field(
        default=None, gt=0, le=1e18, description="Of a bucket. With age, it also rounds the younger ones."
    )
    not_before: int | None = Field(
        default=None, ge=1000, le=9000, description="With year: earlier years become this one."
    )
    order: DateOrder | None = _ORDER
    form: DateForm | None = Field(
        default=None, description="With month or year: how to read a date that is written as one number."
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.to == "bucket" and not self.size:
            raise ValueError("size: a bucket needs one.")
        if self.form and self.to not in ("month", "year"):
            raise ValueError("form: it goes only with month or year.")
        return self

    def in_words(self) -> str:
        rounded = f"Rounded down to a multiple of {self.size:,g}." if self.size else ""
        left = {
            "bucket": rounded,
            "month": "Only the year and month are left.",
            "year": "Only the year is left."
            + (f" Years before {self.not_before} become that year." if self.not_before else ""),
            "zip3": "Only the first three digits are left, and none for a small area.",
            "age": f"Ages over 89 become 90. {rounded or 'Others stay.'}",
        }[self.to]
        return f"{left} {date_forms.IN_WORDS[self.form]}".strip()

    def traits(self) -> dict[str, Any]:
        return {"example": {"zip3": "45402", "age": "93", "bucket": "52300"}.get(self.to, "1984-03-17")}

    def incompatibilities(self, column: ColumnType) -> Iterator[str]:
        dates = {ColumnKind.DATE, ColumnKind.INTEGER, ColumnKind.DECIMAL}
        kinds = {"month": dates, "year": dates, "zip3": set()}.get(self.to, NUMBERS)
        if column.kind not in (*kinds, ColumnKind.TEXT):
            yield f"{self.to} is not for {column.kind} values"
        elif self.to in ("month", "year") and (why := date_forms.incompatibility(self.form, column)):
            yield why
        yield from _too_fine(column, self.size)


def mask_generalize(values: pl.Series, options: GeneralizeOptions, context: Context) -> pl.Series:
    def rounded(numbers: Array, steps: Array, seeds: Array) -> Array:
        lowered = np.floor(numbers / options.size + 1e-9) * options.size if options.size else numbers
        return np.where(numbers >= OLDEST_AGE, OLDEST_AGE, lowered) if options.to == "age" else lowered

    def first_day(dates: pl.Series, rows: Array) -> pl.Series:
        earliest = date(options.not_before, 1, 1) if options.not_before else None
        truncated = dates.dt.truncate("1y" if options.to == "year" else "1mo")
        return truncated.clip(earliest) if earliest else truncated

    def area(codes: pl.Series) -> pl.Series:
        first = pl.first().str.head(3)
        return evaluate(codes, pl.when(first.is_in(_SMALL_AREAS)).then(pl.lit("000")).otherwise(first) + "00")

    if options.to == "zip3":
        return where(
            values,
            values.str.contains("^[0-9]{5}(?:[ -]?[0-9]{4})?$"),
            area,
            lambda others: scramble(others, context.key),
        )
    if options.to in ("month", "year"):
        return map_dates(values, first_day, context, options.order, options.form, keep_time=False)
    return map_numbers(values, context, rounded, fewest=decimals_in(options.size))


NOISE = Technique(
    name="noise",
    summary="Moves each number a little.",
    reveals="Roughly the number. Under percent, 0 stays 0.",
    example="52300.00",
    residue=Residue.PART,
    accepts=_AMOUNTS,
    options=NoiseOptions,
    sets_length=True,
    mask=mask_noise,
)
RANGE = Technique(
    name="range",
    summary="Gives a number or a date from a range, whatever the original was.",
    reveals="How the original was written.",
    example="47",
    example_options={"min": 18, "max": 80},
    residue=Residue.SUBSTITUTE,
    accepts=_AMOUNTS | {ColumnKind.DATE},
    options=RangeOptions,
    sets_length=True,
    unchanged_pattern=r"^[^\p{L}]*$",  # a short range gives some values back by chance
    mask=mask_range,
)
GENERALIZE = Technique(
    name="generalize",
    summary="Makes the value coarser.",
    reveals="The group that the value is in.",
    example="1984-03-17",
    example_options={"to": "year"},
    residue=Residue.PART,
    accepts=_AMOUNTS | {ColumnKind.DATE},
    options=GeneralizeOptions,
    sets_length=True,
    unchanged_pattern=r"[0-9]|^[^\p{L}]*$|infinity",
    mask=mask_generalize,
)
