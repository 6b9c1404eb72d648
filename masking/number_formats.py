"""Reads numbers as people write them, and writes other numbers the same way."""

from collections.abc import Callable

import numpy as np
import polars as pl

from masking.arrays import Array, evaluate, where
from masking.columns import ColumnKind
from masking.context import Context
from masking.errors import Unmaskable
from masking.shapes import scramble

_PLAIN = r"^[-+]?[0-9]{1,18}(?:\.[0-9]+)?$"
_EXPONENT = r"^[-+]?[0-9.]+[eE][-+]?[0-9]{1,3}$|^[-+]?[0-9]{19,}(?:\.[0-9]+)?$"
_FORMATTED = (
    r"^(?P<before>[^\pL0-9+-]*|[A-Z]{3} ?)"
    r"(?P<number>[-+]?[0-9](?:[0-9.,' \x{a0}\x{202f}]{0,20}[0-9])?)(?P<after> ?[^0-9\s]{0,5})$"
)
_MOST_DECIMALS = 9

NumberChange = Callable[[Array, Array, Array], Array]
"""Such a function returns new numbers, given numbers, the unit of each one's last digit, and two random words each."""


def decimals_in(*numbers: object) -> int:
    """Return how many decimals a result needs in order to honour these bounds or sizes."""
    return max((len(f"{n:.9f}".rstrip("0").partition(".")[2]) for n in numbers if isinstance(n, float)), default=0)


def map_numbers(
    values: pl.Series, context: Context, change: NumberChange, *, decimals: int | None = None, fewest: int = 0
) -> pl.Series:
    """Replace each number with what `change` returns for it, written in the same way.

    A result has the column's number of decimals, or else its original's, and stays inside the column's type.
    """
    known = decimals if decimals is not None and context.kind != ColumnKind.INTEGER else context.type.scale

    # A column without a fixed scale drops trailing zeros, so its 1 need not be a whole number.
    if known is None and context.kind in (ColumnKind.DECIMAL, ColumnKind.FLOAT):
        fewest = max(fewest, 2)

    def changed(numbers: Array, places: Array) -> Array:
        seeds = context.key.digest(pl.Series(numbers + 0.0).cast(pl.String))
        results = change(numbers, 10.0**-places, seeds)
        limit = context.type.limit
        if not limit:
            return results
        top = min(limit - 10.0 ** -places.min(), limit * (1 - 1e-15))
        return results.clip(-top, top)

    def plain(texts: pl.Series) -> pl.Series:
        own = evaluate(texts, (pl.first().str.len_bytes() - pl.first().str.find(".", literal=True) - 1).fill_null(0))
        places = own.to_numpy() if known is None else np.full(len(texts), known)
        places = places.astype(np.int64).clip(fewest, _MOST_DECIMALS)
        return _written(changed(texts.cast(pl.Float64).to_numpy(), places), places)

    def huge(texts: pl.Series) -> pl.Series:
        numbers = texts.cast(pl.Float64, strict=False).fill_null(0).to_numpy()
        return pl.Series(changed(numbers, np.full(len(texts), 300))).cast(pl.String)

    def formatted(texts: pl.Series) -> pl.Series:
        parts = texts.str.extract_groups(_FORMATTED).struct.unnest()
        digits = parts["number"].str.replace_all(r"[' \x{a0}\x{202f}]", "")
        if digits.str.contains("^[-+]?[1-9][0-9]{0,2},[0-9]{3}$").any():
            raise Unmaskable(
                "holds numbers written like 1,234, which can be read two ways. Save them without thousands separators."
            )
        has_comma = digits.str.contains(r"^[^,]*,[0-9]+$")
        bare = where(
            digits,
            has_comma,
            lambda some: some.str.replace_many({".": "", ",": "."}),
            lambda some: some.str.replace_all(",", ""),
        )
        bare = where(
            bare,
            bare.str.count_matches(".", literal=True) > 1,
            lambda some: some.str.replace_all(".", "", literal=True),
        )
        results = where(bare, bare.str.contains(_PLAIN), plain, huge)
        return (
            parts["before"]
            + where(results, has_comma, lambda some: some.str.replace(".", ",", literal=True))
            + parts["after"]
        )

    def others(texts: pl.Series) -> pl.Series:
        def rest(some: pl.Series) -> pl.Series:
            return where(some, some.str.contains(_FORMATTED), formatted, lambda unread: scramble(unread, context.key))

        return where(texts, texts.str.contains(_EXPONENT), huge, rest)

    return where(values, values.str.contains(_PLAIN), plain, others)


def _written(numbers: Array, places: Array) -> pl.Series:
    units = pl.Series(np.round(numbers * 10.0**places)).cast(pl.Int128)
    if not places.any():
        return units.cast(pl.String)
    frame = pl.DataFrame({"units": units, "places": places})
    digits = pl.col("units").abs().cast(pl.String).str.zfill(pl.col("places") + 1)
    count = pl.col("places")
    pointed = pl.when(count > 0).then(digits.str.head(-count) + "." + digits.str.tail(count)).otherwise(digits)
    return frame.select(pl.when(pl.col("units") < 0).then("-" + pointed).otherwise(pointed)).to_series()


def fractions(seeds: Array) -> Array:
    """Turn each seed into a number from 0 up to 1, evenly spread."""
    spread: Array = (seeds[:, 0] >> np.uint64(11)) / 2.0**53
    return spread
