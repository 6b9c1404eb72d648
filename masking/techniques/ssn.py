import numpy as np
import polars as pl

from masking.arrays import Array, where
from masking.context import Context
from masking.info_types import InfoType
from masking.keys import MaskingKey
from masking.permutations import permute
from masking.shapes import permute_shape, replace_digits
from masking.technique import TEXT_ONLY, Options, Technique

_SSN = r"^[0-9]{3}[ .-]?[0-9]{2}[ .-]?[0-9]{4}$"


def mask_ssn(values: pl.Series, options: Options, context: Context) -> pl.Series:
    def mask_numbers(numbers: pl.Series) -> pl.Series:
        return replace_digits(numbers, lambda found, _: _mask_digits(found.view(np.int64), context.key))

    return where(values, values.str.contains(_SSN), mask_numbers, lambda others: permute_shape(others, context.key))


def _mask_digits(numbers: Array, key: MaskingKey) -> Array:
    """A valid number stays valid. A part that is never issued (000, 666, 9xx, 00, 0000) stays so."""
    area, rest = np.divmod(numbers, 1_000_000)
    group, serial = np.divmod(rest, 10_000)
    is_fixed, is_issued = (area == 0) | (area == 666), area < 900
    area_start = np.select([is_fixed, is_issued], [area, 1], default=900)
    area_size = np.select([is_fixed, is_issued], [1, 898], default=100)
    skips_666 = is_issued & ~is_fixed
    group_size, serial_size = np.where(group > 0, 99, 1), np.where(serial > 0, 9999, 1)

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
    accepts=TEXT_ONLY,
    one_to_one=True,
    info_type=InfoType.US_SOCIAL_SECURITY_NUMBER,
    leaves=r"^[^\p{L}\p{N}]*$|^(?:000|666)[0 .-]+$",
    mask=mask_ssn,
)
