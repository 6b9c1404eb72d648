"""Lets a technique for numbers that are written as text mask them in a numeric column, with the same results."""

from collections.abc import Iterator

import polars as pl

from masking.arrays import Transform, where
from masking.columns import NUMBERS, ColumnKind, ColumnType
from masking.context import Context
from masking.errors import Unmaskable

TEXT_OR_WHOLE_NUMBERS = frozenset({ColumnKind.TEXT, ColumnKind.INTEGER, ColumnKind.DECIMAL})
_NUMBER = "^-?[1-9][0-9]*$"


def digit_incompatibilities(column: ColumnType, digits: int) -> Iterator[str]:
    """Say why the column cannot hold every whole number of so many digits."""
    if column.kind == ColumnKind.DECIMAL and column.scale:
        yield "the column has decimals (scramble takes those)"
    elif column.kind in NUMBERS and column.limit and column.limit < 10**digits:
        yield f"the column cannot hold every number of {digits} digits (key always fits)"


def mask_as_text(values: pl.Series, context: Context, mask: Transform) -> pl.Series:
    """Apply a one-to-one `mask`. In a numeric column 0 stays, and a result that it cannot hold is masked again."""
    if context.kind not in NUMBERS:
        return mask(values)
    if context.kind == ColumnKind.DECIMAL and values.str.contains(".", literal=True).any():
        raise Unmaskable("holds numbers that are not whole. Use scramble or nullify.")

    def mask_fitting(numbers: pl.Series) -> pl.Series:
        results = mask(numbers)
        while not (fits := _fits(results, context.type)).all():
            results = where(results, ~fits, mask)
        return results

    def mask_others(others: pl.Series) -> pl.Series:
        return where(others, others != "0", mask)  # SQLite lets any column hold anything

    return where(values, _fits(values, context.type), mask_fitting, mask_others)


def _fits(values: pl.Series, column: ColumnType) -> pl.Series:
    is_number = values.str.contains(_NUMBER)
    if not column.limit or column.limit > 2**64:  # a limit of digits, whose number no mask changes
        return is_number
    limit = pl.Series([str(int(column.limit))]).cast(pl.Int128)
    numbers = values.cast(pl.Int128, strict=False)
    return is_number & ((numbers < limit) & (numbers + limit >= 0)).fill_null(False)
