import numpy as np
import polars as pl
from pydantic import Field

from masking.arrays import Array
from masking.columns import ColumnKind
from masking.context import Context
from masking.dates import NO_DATE, DateOrder, map_dates
from masking.technique import NO_NUL, KeyedOptions, Residue, Technique


class DateShiftOptions(KeyedOptions, frozen=True):
    days: int = Field(default=365, ge=1, le=36500, description="The most days that a date moves, either way.")
    subject: str | None = Field(
        default=None,
        pattern=NO_NUL,
        description="The column that says whose date it is. By default the primary key, else the date itself.",
    )
    order: DateOrder | None = Field(default=None, description="How to read text dates such as 01/02/2024.")

    def in_words(self) -> str:
        return f"By up to {self.days:,} days, either way."


def mask_dates(values: pl.Series, options: DateShiftOptions, context: Context) -> pl.Series:
    subjects = values.clear(len(values)) if context.subjects is None else context.of_rows(context.subjects)

    def shift(dates: pl.Series, rows: Array) -> pl.Series:
        whose = subjects.gather(rows)
        drawn = context.key.digest(whose.fill_null(dates.cast(pl.String)) if whose.has_nulls() else whose)[:, 0]
        offsets = (drawn % np.uint64(2 * options.days)).astype(np.int32) - options.days
        return (dates.to_physical() + pl.Series(offsets + (offsets >= 0))).cast(pl.Date)

    return map_dates(values, shift, context.key, options.order, keep_time=True)


DATE_SHIFT = Technique(
    name="date_shift",
    summary="Moves a date by some days.",
    reveals="The rough date, the time of day, and the gaps between one subject's dates.",
    example="1984-03-17",
    residue=Residue.PART,
    accepts=frozenset({ColumnKind.DATE, ColumnKind.TEXT}),
    options=DateShiftOptions,
    has_subject=True,
    one_to_one_per_subject=True,
    leaves=rf"^[^\p{{L}}\p{{N}}]*$|{NO_DATE}",
    mask=mask_dates,
)
