import numpy as np
import polars as pl
from pydantic import Field

from masking.dates import ISO, DateOrder, spellings
from masking.shapes import scramble
from masking.technique import ColumnKind, Context, Options, Residue, Technique

_NO_DATE = r"^(?:-?infinity$|(?:0000-00-00|0001-01-01|9999-12-31)(?:$|[T ][0-9:.+Z-]+$))"


class DateShiftOptions(Options, frozen=True):
    days: int = Field(default=365, ge=1, le=36500, description="The most days that a date moves, either way.")
    subject: str | None = Field(
        default=None,
        description="The column that says whose date it is. By default the primary key, else the date itself.",
    )
    order: DateOrder | None = Field(default=None, description="How to read text dates such as 01/02/2024.")

    def in_words(self) -> str:
        return f"By up to {self.days:,} days, either way."


def mask_dates(values: pl.Series, options: DateShiftOptions, context: Context) -> pl.Series:
    subjects = values.clear(len(values)) if context.subjects is None else context.subjects
    rows = pl.DataFrame({"text": values, "subject": subjects}).with_row_index("row")

    def shift(dates: pl.Series, whose: pl.Series) -> pl.Series:
        drawn = context.key.digest(whose.fill_null(dates.cast(pl.String)) if whose.has_nulls() else whose)[:, 0]
        offsets = (drawn % np.uint64(2 * options.days)).astype(np.int32) - options.days
        return (dates.to_physical() + pl.Series(offsets + (offsets >= 0))).cast(pl.Date)

    # ISO dates are nearly all that databases hold, so they skip the slower general reader.
    text = pl.col("text")
    rows = rows.with_columns(
        date=pl.when(text.str.contains(ISO)).then(text.str.head(10).str.to_date("%F", strict=False, cache=False))
    )
    read, rest = rows.drop_nulls("date"), rows.filter(pl.col("date").is_null())
    done = [read.select("row", text=shift(read["date"], read["subject"]).cast(pl.String) + read["text"].str.slice(10))]
    if rest.is_empty():
        return done[0]["text"]

    done.append(rest.filter(text.str.contains(_NO_DATE)).select("row", "text"))
    rest = rest.filter(~text.str.contains(_NO_DATE))
    for spelling in spellings(rest["text"], options.order):
        read = rest.filter(text.str.contains(spelling.pattern))
        if not read.is_empty():
            read = read.with_columns(date=spelling.read(read["text"])).drop_nulls("date")
            done.append(read.select("row", text=spelling.write(shift(read["date"], read["subject"]), read["text"])))
            rest = rest.join(read, on="row", how="anti")
    if not rest.is_empty():
        done.append(rest.select("row", text=scramble(rest["text"], context.key)))
    return pl.concat(done).sort("row")["text"]


DATE_SHIFT = Technique(
    name="date_shift",
    summary="Moves all of a subject's dates by the same number of days.",
    reveals="The rough date, the time of day, and the gaps between one subject's dates.",
    example="1984-03-17",
    residue=Residue.PART,
    accepts=frozenset({ColumnKind.DATE, ColumnKind.TEXT}),
    options=DateShiftOptions,
    has_subject=True,
    leaves=rf"^[^\p{{L}}\p{{N}}]*$|{_NO_DATE}",
    mask=mask_dates,
)
