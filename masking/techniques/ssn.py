"""Declares `ssn`, which maps US social security numbers one to one."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from masking.arrays import Array, where
from masking.columns import NUMBERS, ColumnType
from masking.context import Context
from masking.info_types import InfoType
from masking.keys import KeyMaterial
from masking.options import BaseOptions, KeyedOptions
from masking.permutations import permute
from masking.shapes import permute_shape, replace_digits
from masking.technique import Technique
from masking.whole_numbers import TEXT_OR_WHOLE_NUMBERS, digit_incompatibilities, mask_as_text

_SSN = r"^[0-9]{3}[ .-]?[0-9]{2}[ .-]?[0-9]{4}$"


class SsnOptions(KeyedOptions, frozen=True):
    def incompatibilities(self, column: ColumnType) -> Iterator[str]:
        return digit_incompatibilities(column, 9)


def mask_ssn(values: pl.Series, options: BaseOptions, context: Context) -> pl.Series:
    def mask_numbers(numbers: pl.Series) -> pl.Series:
        return replace_digits(numbers, lambda found, _: _mask_digits(found.view(np.int64), context.key))

    def mask_others(others: pl.Series) -> pl.Series:
        return permute_shape(others, context.key, context.code_page)

    def mask_texts(texts: pl.Series) -> pl.Series:
        return where(texts, texts.str.contains(_SSN), mask_numbers, mask_others)

    def mask_padded(numbers: pl.Series) -> pl.Series:
        return mask_numbers(numbers.str.zfill(9)).str.strip_chars_start("0")

    def mask_integers(numbers: pl.Series) -> pl.Series:
        """Mask the numbers of a numeric column, which has dropped their leading zeros."""
        return where(numbers, numbers.str.contains("^[1-9][0-9]{0,8}$"), mask_padded, mask_others)

    return mask_as_text(values, context, mask_integers if context.kind in NUMBERS else mask_texts)


def _mask_digits(numbers: Array, key: KeyMaterial) -> Array:
    """Permute the numbers. A valid one stays valid, and an unissued part (000, 666, 9xx, 00, 0000) stays so."""
    area, rest = np.divmod(numbers, 1_000_000)
    group, serial = np.divmod(rest, 10_000)
    is_fixed = (area == 0) | (area == 666)
    is_issued = area < 900
    area_start = np.select([is_fixed, is_issued], [area, 1], default=900)
    area_size = np.select([is_fixed, is_issued], [1, 898], default=100)
    skips_666 = is_issued & ~is_fixed
    group_size = np.where(group > 0, 99, 1)
    serial_size = np.where(serial > 0, 9999, 1)

    packed = area - area_start - (skips_666 & (area > 666))
    packed = (packed * group_size + group - (group > 0)) * serial_size + serial - (serial > 0)
    packed = permute(key, packed, area_size * group_size * serial_size).astype(np.int64)
    packed, new_serial = np.divmod(packed, serial_size)
    new_area, new_group = np.divmod(packed, group_size)
    new_area += area_start
    new_area += skips_666 & (new_area >= 666)
    masked: Array = new_area * 1_000_000 + (new_group + (group > 0)) * 10_000 + new_serial + (serial > 0)
    return masked


SSN = Technique(
    name="ssn",
    summary="Gives another US social security number, written the same way.",
    reveals="Whether the number was a valid one, and its punctuation.",
    example="529-41-8836",
    accepts=TEXT_OR_WHOLE_NUMBERS,
    options=SsnOptions,
    one_to_one=True,
    info_type=InfoType.US_SOCIAL_SECURITY_NUMBER,
    unchanged_pattern=r"^[^\p{L}\p{N}]*$|^(?:000|666)[0 .-]+$|^0$",
    mask=mask_ssn,
)
