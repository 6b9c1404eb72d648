"""Masks numbers with a fixed prefix or a check digit. A number is as valid after masking as it was before."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import polars as pl

from masking.arrays import Array, Characters, where
from masking.columns import TEXT_ONLY, ColumnType
from masking.context import Context
from masking.info_types import InfoType
from masking.keys import KeyMaterial
from masking.options import BaseOptions, KeyedOptions
from masking.permutations import permute
from masking.shapes import permute_shape, replace_digits
from masking.technique import Mask, Technique
from masking.whole_numbers import TEXT_OR_WHOLE_NUMBERS, digit_incompatibilities, mask_as_text

_POWERS = 10 ** np.arange(20, dtype=np.uint64)
# What each pair of digits adds to a Luhn sum, when the second of them is doubled.
_LUHN_PAIRS = np.array([tens + sum(divmod(2 * units, 10)) for tens in range(10) for units in range(10)], np.uint64)


class CardOptions(KeyedOptions, frozen=True):
    def incompatibilities(self, column: ColumnType) -> Iterator[str]:
        return digit_incompatibilities(column, 16)


def _luhn_sum(payloads: Array) -> Array:
    total = np.zeros(len(payloads), np.uint64)
    for _ in range(9):
        payloads, pair = np.divmod(payloads, np.uint64(100))
        total += _LUHN_PAIRS[pair]
    return total % np.uint64(10)


def _after_prefix(pattern: str, kept: int, *, luhn: bool) -> Mask:
    def mask_digits(numbers: Array, lengths: Array, key: KeyMaterial) -> Array:
        payloads, checks = np.divmod(numbers, _POWERS[int(luhn)])
        sizes = _POWERS[lengths - kept - luhn]
        prefixes, accounts = np.divmod(payloads, sizes)
        masked: Array = prefixes * sizes + permute(key, accounts, sizes, prefixes)
        if luhn:
            masked = masked * _POWERS[1] + (checks + _luhn_sum(payloads) + _POWERS[1] - _luhn_sum(masked)) % _POWERS[1]
        return masked

    def mask(values: pl.Series, options: BaseOptions, context: Context) -> pl.Series:
        def mask_numbers(numbers: pl.Series) -> pl.Series:
            return replace_digits(numbers, partial(mask_digits, key=context.key))

        def mask_others(others: pl.Series) -> pl.Series:
            return permute_shape(others, context.key, context.code_page)

        def mask_texts(texts: pl.Series) -> pl.Series:
            return where(texts, texts.str.contains(pattern), mask_numbers, mask_others)

        return mask_as_text(values, context, mask_texts)

    return mask


_IBAN = "^[A-Za-z]{2}[0-9]{2}(?: ?[A-Za-z0-9]){11,30}$"
_TENS_MOD_97 = np.array([pow(10, power, 97) for power in range(70)], np.int16)


def _mod_97_difference(accounts: pl.Series, masked: pl.Series) -> Array:
    """Return how far the IBAN checksum's sum differs between each account part and its masked one.

    The two have one shape. The checksum reads six more digits after them: the country and the check digits.
    """
    text, other = (Characters.of(texts.str.to_uppercase()) for texts in (accounts, masked))
    digits_so_far = np.cumsum((text.points > ord("9")) + np.int32(1), dtype=np.int32)
    following = np.repeat(digits_so_far[text.starts + text.lengths - 1], text.lengths) - digits_so_far
    worth = (text.points.astype(np.int16) - other.points) * _TENS_MOD_97[6:].take(following)
    differences: Array = np.add.reduceat(worth, text.starts, dtype=np.int64)
    return differences


def mask_iban(values: pl.Series, options: BaseOptions, context: Context) -> pl.Series:
    def mask_compact(ibans: pl.Series) -> pl.Series:
        accounts = ibans.str.slice(4)
        checks = ibans.str.slice(2, 2).cast(pl.Int64).to_numpy()
        masked = permute_shape(accounts, context.key)
        moved = (checks - 2 + _mod_97_difference(accounts, masked)) % 97 + 2
        # 00, 01 and 99 are never issued, and would become twins of 97, 98 and 02.
        new_checks = pl.Series(np.where((checks < 2) | (checks > 98), checks, moved)).cast(pl.String).str.zfill(2)
        return ibans.str.head(2) + new_checks + masked

    def mask_spaced(ibans: pl.Series) -> pl.Series:
        text = Characters.of(ibans)
        is_sign = text.points != ord(" ")
        points = text.points.copy()
        compact = Characters(points[is_sign], text.count(is_sign)).to_series()
        points[is_sign] = Characters.of(mask_compact(compact)).points
        return Characters(points, text.lengths).to_series()

    return where(
        values,
        values.str.contains(_IBAN),
        mask_spaced,
        lambda others: permute_shape(others, context.key, context.code_page),
    )


def _technique(name: str, summary: str, reveals: str, example: str, info_type: InfoType, mask: Mask) -> Technique:
    return Technique(name, summary, reveals, TEXT_ONLY, mask, example, one_to_one=True, info_type=info_type)


CARD = Technique(
    name="card",
    summary="Gives another card number of the same issuer, with a right check digit if it had one.",
    reveals="The first six digits, the length and the spacing.",
    example="4111 1111 1111 1111",
    accepts=TEXT_OR_WHOLE_NUMBERS,
    options=CardOptions,
    one_to_one=True,
    info_type=InfoType.CREDIT_CARD_NUMBER,
    unchanged_pattern=r"^[^\p{L}\p{N}]*$|^0$",
    mask=_after_prefix("^[0-9](?:[ -]?[0-9]){12,18}$", 6, luhn=True),
)
SIN = _technique(
    "sin",
    "Gives another Canadian social insurance number, with a right check digit if it had one.",
    "The first digit, which is the region of registration.",
    "046 454 286",
    InfoType.CANADA_SOCIAL_INSURANCE_NUMBER,
    _after_prefix("^[0-9]{3}(?:[ -]?[0-9]{3}){2}$", 1, luhn=True),
)
EIN = _technique(
    "ein",
    "Gives another US employer identification number.",
    "The first two digits, which say who issued it.",
    "12-3456789",
    InfoType.US_EMPLOYER_IDENTIFICATION_NUMBER,
    _after_prefix("^[0-9]{2}[ -]?[0-9]{7}$", 2, luhn=False),
)
IBAN = _technique(
    "iban",
    "Gives another IBAN of the same country, with right check digits if it had them. Its bank may not exist.",
    "The country.",
    "GB82 WEST 1234 5698 7654 32",
    InfoType.IBAN_CODE,
    mask_iban,
)
