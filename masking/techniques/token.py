"""Declares `token`, which replaces a secret with another of the same length and alphabet."""

from string import ascii_lowercase, ascii_uppercase, digits

import numpy as np
import polars as pl

from masking.arrays import Characters, where
from masking.columns import ColumnKind
from masking.context import Context
from masking.info_types import InfoType
from masking.keys import KeyMaterial
from masking.options import BaseOptions
from masking.shapes import permute_shape, random_text
from masking.technique import Technique

_DRAWN_FROM = 20
"""Tokens of this many letters and digits are drawn at random, and do not collide. Shorter ones are permuted."""
_ALPHABETS = {
    "^[0-9a-f]*[a-f][0-9a-f]*$": digits + "abcdef",
    "^[0-9A-F]*[A-F][0-9A-F]*$": digits + "ABCDEF",
    "^[A-Z2-7]*[G-Z][A-Z2-7]*$": ascii_uppercase + "234567",
    "^[0-9a-z]*[g-z][0-9a-z]*$": digits + ascii_lowercase,
    "^[0-9A-Za-z]*(?:[a-z].*[A-Z]|[A-Z].*[a-z])[0-9A-Za-z]*$": digits + ascii_lowercase + ascii_uppercase,
}
_UUID = "^[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$"


def _mask_alphanumerics(alphanumerics: pl.Series, key: KeyMaterial) -> pl.Series:
    lengths = alphanumerics.str.len_bytes()
    results = alphanumerics.clear(len(alphanumerics))
    for pattern, alphabet in _ALPHABETS.items():
        rows = (alphanumerics.str.contains(pattern) & (lengths >= _DRAWN_FROM) & results.is_null()).arg_true()
        if len(rows):
            sizes = lengths.gather(rows).to_numpy().astype(np.int64)
            results = results.scatter(
                rows, random_text(key, key.digest(alphanumerics.gather(rows)), sizes, alphabet.encode())
            )
    permuted = where(alphanumerics, results.is_null(), lambda some: permute_shape(some, key))
    return permuted.zip_with(results.is_null(), results)


def mask_token(values: pl.Series, options: BaseOptions, context: Context) -> pl.Series:
    """Mask tokens by their letters and digits alone, so that a token masks alike with and without its punctuation."""

    def mask_ascii(tokens: pl.Series) -> pl.Series:
        text = Characters.of(tokens)
        is_alphanumeric = np.isin(
            text.points, np.frombuffer((digits + ascii_lowercase + ascii_uppercase).encode(), np.uint8)
        )
        alphanumerics = Characters(text.points[is_alphanumeric], text.count(is_alphanumeric)).to_series()
        points = text.points.copy()
        points[is_alphanumeric] = Characters.of(_mask_alphanumerics(alphanumerics, context.key)).points
        return Characters(points, text.lengths).to_series()

    def mask_uuids(uuids: pl.Series) -> pl.Series:
        drawn = context.key.hex_digest(uuids)
        drawn = (
            drawn.str.head(12)
            + uuids.str.slice(14, 1)
            + drawn.str.slice(13, 3)
            + uuids.str.slice(19, 1)
            + drawn.str.tail(15)
        )
        return drawn.str.replace("^(.{8})(.{4})(.{4})(.{4})", "${1}-${2}-${3}-${4}-")

    def mask_others(others: pl.Series) -> pl.Series:
        is_ascii = others.str.len_bytes() == others.str.len_chars()
        return where(others, is_ascii, mask_ascii, lambda some: permute_shape(some, context.key, context.code_page))

    return where(values, values.str.contains(_UUID), mask_uuids, mask_others)


TOKEN = Technique(
    name="token",
    summary="Gives another secret of the same length and alphabet, which opens nothing.",
    reveals="Its length, its punctuation, and whether it is hexadecimal, base32 or a UUID.",
    example="9f86d081884c7d659a2feaa0c55ad015",
    accepts=frozenset({ColumnKind.TEXT, ColumnKind.UUID}),
    one_to_one=True,
    info_type=InfoType.AUTH_TOKEN,
    mask=mask_token,
)
