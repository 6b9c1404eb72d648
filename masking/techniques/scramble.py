"""Declares `scramble`, which replaces letters with letters and digits with digits."""

import polars as pl

from masking.arrays import where
from masking.columns import ColumnKind
from masking.context import Context
from masking.options import BaseOptions
from masking.shapes import scramble
from masking.technique import Technique


def mask_scrambled(values: pl.Series, options: BaseOptions, context: Context) -> pl.Series:
    def mask_fraction(numbers: pl.Series) -> pl.Series:
        start = numbers.str.extract("^(-?0)")
        return start + scramble(numbers, context.key).str.slice(pl.lit(start.str.len_bytes()))

    if context.kind != ColumnKind.DECIMAL:
        return scramble(values, context.key)
    # A column of fractions may have no room for a whole part.
    return where(values, values.str.contains("^-?0"), mask_fraction, lambda others: scramble(others, context.key))


SCRAMBLE = Technique(
    name="scramble",
    summary="Replaces letters with other letters and digits with other digits.",
    reveals="Length, punctuation and letter case.",
    example="XK-40917-ZP",
    accepts=frozenset({ColumnKind.TEXT, ColumnKind.DECIMAL}),
    unchanged_pattern=r"^[^\p{L}\p{N}]*$|^-?0(?:\.[0-9]{1,2})?$",
    mask=mask_scrambled,
)
