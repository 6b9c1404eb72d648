"""Declares `date_shift`, which moves all of one subject's dates by the same number of days."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
import polars as pl
from pydantic import Field, model_validator

from masking import date_forms
from masking.arrays import Array
from masking.columns import ColumnKind, ColumnType
from masking.context import Context
from masking.date_forms import DateForm
from masking.dates import NO_DATE, DateOrder, map_dates
from masking.options import NO_NUL, KeyedOptions
from masking.technique import Residue, Technique

_UNCHANGED = rf"^[^\p{{L}}\p{{N}}]*$|{NO_DATE}"


class DateShiftOptions(KeyedOptions, frozen=True):
    higher_hides_more = ("days",)

    days: int = Field(default=365, ge=1, le=36500, description="The most days that a date moves, either way.")
    subject: str | None = Field(
        default=None,
        pattern=NO_NUL,
        description="The column that says whose date it is. By default the primary key, else the date itself.",
    )
    order: DateOrder | None = Field(default=None, description="How to read text dates such as 01/02/2024.")
    form: DateForm | None = Field(default=None, description="How to read a date that is written as one number.")
    by_value: bool | None = Field(
        default=None, description="The date alone decides how far it moves, so that it agrees wherever it stands."
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.by_value and self.subject is not None:
            raise ValueError("Give subject or by_value, not both.")
        return self

    def in_words(self) -> str:
        alike = "Equal dates move alike, whoever's they are." if self.by_value else ""
        sentences = [f"By up to {self.days:,} days, either way.", alike, date_forms.IN_WORDS[self.form]]
        return " ".join(filter(None, sentences))

    def traits(self) -> dict[str, Any]:
        traits: dict[str, Any] = {}
        if self.by_value:
            traits["has_subject"] = False
            traits["one_to_one_per_subject"] = False
            traits["reveals"] = "The rough date, the time of day, and which dates are equal."
        if self.form:
            traits["unchanged_pattern"] = f"{_UNCHANGED}|{date_forms.PLACEHOLDER}"
        return traits

    def incompatibilities(self, column: ColumnType) -> Iterator[str]:
        if why := date_forms.incompatibility(self.form, column):
            yield why


def mask_dates(values: pl.Series, options: DateShiftOptions, context: Context) -> pl.Series:
    if options.by_value or context.subjects is None:
        subjects = values.clear(len(values))
    else:
        subjects = context.of_rows(context.subjects)

    def shift(dates: pl.Series, rows: Array) -> pl.Series:
        whose = subjects.gather(rows)
        drawn = context.key.digest(whose.fill_null(dates.cast(pl.String)) if whose.has_nulls() else whose)[:, 0]
        offsets = (drawn % np.uint64(2 * options.days)).astype(np.int32) - options.days
        return (dates.to_physical() + pl.Series(offsets + (offsets >= 0))).cast(pl.Date)

    return map_dates(values, shift, context, options.order, options.form, keep_time=True)


DATE_SHIFT = Technique(
    name="date_shift",
    summary="Moves a date by some days.",
    reveals="The rough date, the time of day, and the gaps between one subject's dates.",
    example="1984-03-17",
    residue=Residue.PART,
    accepts=frozenset({ColumnKind.DATE, ColumnKind.TEXT, ColumnKind.INTEGER, ColumnKind.DECIMAL}),
    options=DateShiftOptions,
    has_subject=True,
    one_to_one_per_subject=True,
    unchanged_pattern=_UNCHANGED,
    mask=mask_dates,
)
