"""Declares `key`, which maps identifiers one to one, so that joins still work."""

from bisect import bisect_right

import numpy as np
import polars as pl

from masking import ff1
from masking.arrays import Array, Characters, evaluate, where
from masking.columns import ColumnKind
from masking.context import Context
from masking.errors import Unmaskable
from masking.keys import KeyMaterial
from masking.options import BaseOptions
from masking.permutations import permute
from masking.shapes import permute_shape_avoiding
from masking.technique import Technique

_WHOLE_NUMBER = r"^-?[0-9]+(?:\.0+)?$"
_UUID = "^(?:{0}{{8}}(?:-{0}{{4}}){{3}}-{0}{{12}})$"
_ANY_UUID = f"{_UUID.format('[0-9a-f]')}|{_UUID.format('[0-9A-F]')}"
_NIL_UUID = "00000000-0000-0000-0000-000000000000"

# A number stays inside its band, so it fits every integer type that its original fits, and a
# sequence keeps room. These cuts decide masked values and can never change.
_SIGNED_LIMITS = [2**7, *(2**bits // half for bits in (15, 23, 31, 63) for half in (1, 2))]
_POWERS_OF_TEN = [10**digits for digits in range(20)]
_POSITIVE_BANDS = np.array(sorted({0, *_POWERS_OF_TEN, *_SIGNED_LIMITS, 2**8, 2**16, 2**24, 2**32}), np.uint64)
_NEGATIVE_BANDS = np.array(sorted({0, *_POWERS_OF_TEN, *(limit + 1 for limit in _SIGNED_LIMITS)}), np.uint64)


def band_of(number: int) -> tuple[int, int]:
    """Return the least and the greatest that a whole number of up to 64 bits can become."""
    cuts = [*(_NEGATIVE_BANDS if number < 0 else _POSITIVE_BANDS).tolist(), 2**64]
    after = bisect_right(cuts, abs(number))
    nearest = cuts[after - 1]
    furthest = cuts[after] - 1
    return (-furthest, -nearest) if number < 0 else (nearest, furthest)


def mask_key(values: pl.Series, options: BaseOptions, context: Context) -> pl.Series:
    key = context.key
    numbers = _plain_numbers(values)
    if numbers is not None:
        return _mask_in_bands(numbers, key, _POSITIVE_BANDS)
    is_number = values.str.contains(_WHOLE_NUMBER)
    if context.kind == ColumnKind.DECIMAL and not is_number.all():
        raise Unmaskable("holds numbers that are not whole, which key cannot mask. Use scramble or nullify.")

    def mask_others(texts: pl.Series) -> pl.Series:
        return where(texts, texts.str.contains(_ANY_UUID), lambda uuids: _mask_uuids(uuids, key), mask_codes)

    def mask_codes(codes: pl.Series) -> pl.Series:
        return permute_shape_avoiding(
            codes, key, lambda text: text.str.contains(f"{_WHOLE_NUMBER}|{_ANY_UUID}"), context.code_page
        )

    return where(values, is_number, lambda numbers: _mask_numbers(numbers, key), mask_others)


def _plain_numbers(values: pl.Series) -> Array | None:
    """Return the values as numbers if all are bare digits without leading zeros, as most keys are, or else None."""
    numbers = values.cast(pl.UInt64, strict=False)
    if numbers.has_nulls():
        return None
    # No other spelling of a number is as short, so the lengths need only add up.
    found = numbers.to_numpy()
    shortest = len(found) + sum(
        np.count_nonzero(found >= power) for power in _POWERS_OF_TEN[1 : len(str(found.max(initial=0)))]
    )
    return found if shortest == values.str.len_bytes().to_numpy().sum() else None


def _mask_in_bands(numbers: Array, key: KeyMaterial, bands: Array) -> pl.Series:
    band = np.searchsorted(bands, numbers, side="right") - 1
    sizes = np.diff(bands, append=np.uint64(0))  # the last size wraps round to 2**64 - its start
    starts = bands.take(band)
    return pl.Series(starts + permute(key, numbers - starts, sizes.take(band))).cast(pl.String)


def _mask_numbers(values: pl.Series, key: KeyMaterial) -> pl.Series:
    def mask_with_point(numbers: pl.Series) -> pl.Series:
        parts = numbers.str.splitn(".", 2).struct.unnest()
        return _mask_numbers(parts.to_series(0), key) + "." + parts.to_series(1)

    def mask_negative(numbers: pl.Series) -> pl.Series:
        return "-" + _mask_digits(numbers.str.slice(1), key.derive("negative"), _NEGATIVE_BANDS)

    def mask_signed(numbers: pl.Series) -> pl.Series:
        is_negative = numbers.str.starts_with("-")
        return where(numbers, is_negative, mask_negative, lambda digits: _mask_digits(digits, key, _POSITIVE_BANDS))

    return where(values, values.str.contains(".", literal=True), mask_with_point, mask_signed)


def _mask_digits(values: pl.Series, key: KeyMaterial, bands: Array) -> pl.Series:
    def fits_64_bits(digits: pl.Series) -> pl.Series:
        return digits.cast(pl.UInt64, strict=False).is_not_null()

    def mask_in_band(digits: pl.Series) -> pl.Series:
        return _mask_in_bands(digits.cast(pl.UInt64).to_numpy(), key, bands)

    def mask_huge(digits: pl.Series) -> pl.Series:
        significant = digits.str.strip_chars_start("0")
        return permute_shape_avoiding(significant, key, lambda text: text.str.starts_with("0") | fits_64_bits(text))

    masked = where(values, fits_64_bits(values), mask_in_band, mask_huge)
    return masked.str.pad_start(pl.lit(values.str.len_bytes()), "0") if values.str.starts_with("0").any() else masked


_HEX = np.frombuffer(b"0123456789abcdef", np.uint8)
_NIBBLES = np.zeros(128, np.uint64)
_NIBBLES[_HEX] = np.arange(16)
# All but the hyphens and the digits that give version and variant.
_UUID_HALVES = np.delete(np.arange(36), [8, 13, 14, 18, 19, 23]).reshape(2, 15)
_NIBBLE_SHIFTS = np.arange(56, -4, -4, dtype=np.uint64)


def _mask_uuids(values: pl.Series, key: KeyMaterial) -> pl.Series:
    text = Characters.of(values.str.to_lowercase())
    grid = text.points.reshape(-1, 36).copy()
    left, right = (np.bitwise_or.reduce(_NIBBLES[grid[:, half]] << _NIBBLE_SHIFTS, axis=1) for half in _UUID_HALVES)
    halves = ff1.encrypt(key.derive("uuid"), 2, 120, left, right, grid[:, [14, 19]])
    for places, half in zip(_UUID_HALVES, halves, strict=True):
        grid[:, places] = _HEX[half[:, None] >> _NIBBLE_SHIFTS & np.uint64(15)]
    masked = pl.lit(Characters(grid.reshape(-1), text.lengths).to_series())
    original = pl.first()
    cased = pl.when(original.str.contains("[A-F]")).then(masked.str.to_uppercase()).otherwise(masked)
    return evaluate(values, pl.when(original == _NIL_UUID).then(original).otherwise(cased))


KEY = Technique(
    name="key",
    summary="Swaps each identifier for another of the same form, so that joins still work.",
    reveals="A number's sign and rough size, a UUID's version, a code's shape. Zero stays zero.",
    example="48213",
    accepts=frozenset({ColumnKind.TEXT, ColumnKind.INTEGER, ColumnKind.DECIMAL, ColumnKind.UUID}),
    one_to_one=True,
    hides_order=True,
    unchanged_pattern=r"^[^\p{L}\p{N}]*$|^[0.-]+$",
    mask=mask_key,
)
