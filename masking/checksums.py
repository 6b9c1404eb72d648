"""Tests whether numbers have the right check digits. Spaces and punctuation are ignored."""

from collections.abc import Callable, Sequence
from string import ascii_uppercase

import numpy as np
import polars as pl

from masking.arrays import Array, Characters


def _digits(values: pl.Series, width: int) -> Array:
    padded = values.str.replace_all("[^0-9]+", "").str.pad_start(width, "0").str.tail(width)
    return Characters.of(padded).points.reshape(-1, width).astype(np.int32) - ord("0")


def luhn(values: pl.Series) -> pl.Series:
    digits = _digits(values, 20)
    doubled = 2 * digits[:, ::2]
    return pl.Series(((doubled - 9 * (doubled > 9)).sum(axis=1) + digits[:, 1::2].sum(axis=1)) % 10 == 0)


def weighted(weights: Sequence[int], modulus: int) -> Callable[[pl.Series], pl.Series]:
    return lambda values: pl.Series(_digits(values, len(weights)) @ np.array(weights) % modulus == 0)


def iban(values: pl.Series) -> pl.Series:
    compact = values.str.replace_all("[ -]", "").str.to_uppercase()
    numbers = [str(number) for number in range(10, 36)]
    spelt = (compact.str.slice(4) + compact.str.head(4)).str.replace_many(list(ascii_uppercase), numbers)
    return pl.Series(_digits(spelt, 70) @ np.array([pow(10, power, 97) for power in reversed(range(70))]) % 97 == 1)
