"""Declares `phone`, which maps phone numbers one to one and keeps their country code and punctuation."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from masking.arrays import Array, where
from masking.columns import ColumnType
from masking.context import Context
from masking.info_types import InfoType
from masking.keys import KeyMaterial
from masking.options import BaseOptions, KeyedOptions
from masking.permutations import permute
from masking.shapes import permute_shape, replace_digits
from masking.technique import Technique
from masking.whole_numbers import TEXT_OR_WHOLE_NUMBERS, digit_incompatibilities, mask_as_text

_NUMBER = r"^\+?[ ()./-]*(?:[0-9][ ()./-]*){7,18}$"
# Country codes have one digit in zones 1 and 7, two if listed here, and otherwise three (ITU-T E.164).
_TWO_DIGIT_CODES = [20, 27, *range(30, 35), 36, 39, 40, 41, *range(43, 50), *range(51, 59), *range(60, 67)]
_TWO_DIGIT_CODES += [81, 82, 84, 86, *range(90, 96), 98]
_POWERS = 10 ** np.arange(19, dtype=np.int64)


class PhoneOptions(KeyedOptions, frozen=True):
    def incompatibilities(self, column: ColumnType) -> Iterator[str]:
        return digit_incompatibilities(column, 10)


def mask_phone(values: pl.Series, options: BaseOptions, context: Context) -> pl.Series:
    def mask_numbers(numbers: pl.Series) -> pl.Series:
        is_international = numbers.str.starts_with("+").to_numpy()
        return replace_digits(
            numbers, lambda found, lengths: _mask_digits(found.view(np.int64), lengths, is_international, context.key)
        )

    def mask_others(others: pl.Series) -> pl.Series:
        return permute_shape(others, context.key, context.code_page)

    def mask_texts(texts: pl.Series) -> pl.Series:
        return where(texts, texts.str.contains(_NUMBER), mask_numbers, mask_others)

    return mask_as_text(values, context, mask_texts)


def _mask_digits(numbers: Array, lengths: Array, is_international: Array, key: KeyMaterial) -> Array:
    """Keep the country code and leading zeros, so that a number masks alike with and without them."""
    first_two = numbers // _POWERS[lengths - 2]
    code_lengths = np.select(
        [
            (first_two // 10 == 1) & (lengths == 11),
            ~is_international,
            np.isin(first_two // 10, (1, 7)),
            np.isin(first_two, _TWO_DIGIT_CODES),
        ],
        [1, 0, 1, 2],
        default=3,
    )
    national = numbers % _POWERS[lengths - code_lengths]
    significant = np.searchsorted(_POWERS, national, side="right")
    masked: Array = national.copy()
    is_ten = significant == 10
    masked[is_ten] = _mask_ten_digits(national[is_ten], key)
    is_other = ~is_ten & (significant > 0)
    # Eleven digits that start with 1 read as a country code, so no other number may come to look so.
    lowest = _POWERS[significant[is_other] - 1]
    starts_with_one = national[is_other] < 2 * lowest
    start = np.where(starts_with_one, lowest, 2 * lowest)
    size = np.where(starts_with_one, lowest, 8 * lowest)
    masked[is_other] = start + permute(key, national[is_other] - start, size).astype(np.int64)
    masked += numbers - national
    return masked


def _mask_ten_digits(numbers: Array, key: KeyMaterial) -> Array:
    """Permute numbers of ten digits. An area code or exchange that starts with 2 to 9, as in America, still does."""
    area, line = np.divmod(numbers, 10**7)
    area_start = np.where(area >= 200, 200, 100)
    area_size = np.where(area >= 200, 800, 100)
    line_start = np.where(line >= 2_000_000, 2_000_000, 0)
    line_size = np.where(line >= 2_000_000, 8_000_000, 2_000_000)
    packed = permute(key, (area - area_start) * line_size + line - line_start, area_size * line_size)
    area, line = np.divmod(packed.astype(np.int64), line_size)
    masked: Array = (area + area_start) * 10**7 + line + line_start
    return masked


PHONE = Technique(
    name="phone",
    summary="Gives another phone number, written the same way. It may be someone's real number.",
    reveals="The country code, leading zeros, length and punctuation.",
    example="(617) 555-0142",
    accepts=TEXT_OR_WHOLE_NUMBERS,
    options=PhoneOptions,
    one_to_one=True,
    info_type=InfoType.PHONE_NUMBER,
    unchanged_pattern=r"^[^\p{L}\p{N}]*$|^\+?(?:[1-9][0-9]{0,2})?[0 ()./-]+$",
    mask=mask_phone,
)
