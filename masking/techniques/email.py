"""Declares `email`, which invents addresses at reserved domains."""

from functools import cache
from string import ascii_lowercase, digits

import numpy as np
import polars as pl

from masking.arrays import Characters, Transform, evaluate, once_for_each, where
from masking.columns import TEXT_ONLY
from masking.context import Context
from masking.info_types import InfoType
from masking.keys import KeyMaterial
from masking.options import BaseOptions
from masking.shapes import permute_shape, random_text
from masking.technique import Technique
from masking.words import WordList, word_series

_ADDRESS = r"[^@\s]@[^@\s]+\.[^@\s]"
_DOMAINS = ["@example.com", "@example.net", "@example.org"]
LONGEST_NAME = 7
# With the names and the domain, 72 bits: among 100 million addresses, one chance in a million of a repeat.
_TAG_LENGTH = 10
TAG_ALPHABET = (ascii_lowercase + digits).encode()
_SHORT_DOMAIN = "@x.test"
_SHORTEST = 20
_SHORT = 23  # 56 and 70 bits


def mask_email(values: pl.Series, options: BaseOptions, context: Context) -> pl.Series:
    key = context.key
    if context.width is not None and context.width < _SHORTEST:
        return permute_shape(values, key, context.code_page)

    def invent(folded: pl.Series) -> pl.Series:
        return _short(folded, key, min(context.width, _SHORT)) if context.width else _named(folded, key)

    def mask(texts: pl.Series) -> pl.Series:
        return where(
            texts,
            texts.str.contains(_ADDRESS),
            lambda some: in_own_case(some, invent, key),
            lambda others: permute_shape(others, key, context.code_page),
        )

    return once_for_each(values, mask)


def in_own_case(originals: pl.Series, invent: Transform, key: KeyMaterial) -> pl.Series:
    folded = originals.str.to_lowercase()
    has_capitals = originals != folded
    return where(invent(folded), has_capitals, lambda some: _with_case_of(originals.filter(has_capitals), some, key))


@cache
def short_names(word_list: WordList) -> pl.Series:
    names = word_series(word_list)
    return names.filter(names.str.len_bytes() <= LONGEST_NAME).str.to_lowercase()


@cache
def _dotted_names(word_list: WordList) -> pl.Series:
    return short_names(word_list) + "."


def _named(addresses: pl.Series, key: KeyMaterial) -> pl.Series:
    seeds = key.digest(addresses)
    drawn = seeds.view("<u4")
    first = _dotted_names("first_names")
    last = _dotted_names("last_names")
    parts = [
        first.gather(drawn[:, 0] % len(first)),
        last.gather(drawn[:, 1] % len(last)),
        random_text(key, seeds, np.full(len(seeds), _TAG_LENGTH), TAG_ALPHABET),
        pl.Series(_DOMAINS).gather(drawn[:, 2] % len(_DOMAINS)),
    ]
    return pl.select(pl.concat_str(map(pl.lit, parts))).to_series()


def _short(addresses: pl.Series, key: KeyMaterial, width: int) -> pl.Series:
    letters = random_text(
        key, key.digest(addresses), np.full(len(addresses), width - len(_SHORT_DOMAIN) - 1), ascii_lowercase.encode()
    )
    return letters.str.head(7) + "." + letters.str.slice(7) + _SHORT_DOMAIN


def _with_case_of(originals: pl.Series, invented: pl.Series, key: KeyMaterial) -> pl.Series:
    """Give each capitalisation of an address its own: Ida@ and ida@ stay apart, but equal when case is ignored."""
    text = Characters.of(invented)
    is_raised = (key.stream(key.digest(originals), text.lengths) % 2 == 1) & (text.points >= ord("a"))
    result = pl.lit(Characters(text.points - is_raised * np.uint8(32), text.lengths).to_series())
    is_alike = pl.first().str.contains("@", literal=True) == pl.lit(invented).str.contains("@", literal=True)
    for usual, spelt in zip(_spellings(pl.first().str.to_lowercase()), _spellings(pl.lit(invented)), strict=True):
        result = pl.when((pl.first() == usual) & is_alike).then(spelt).otherwise(result)
    return evaluate(originals, result)


def _spellings(address: pl.Expr) -> list[pl.Expr]:
    parts = address.str.splitn("@", 2)
    local = parts.struct[0]
    domain = ("@" + parts.struct[1]).fill_null("")
    return [
        address.str.head(1).str.to_uppercase() + address.str.slice(1),
        local.str.to_titlecase() + domain,
        local.str.to_uppercase() + domain,
        address.str.to_uppercase(),
    ]


EMAIL = Technique(
    name="email",
    summary="Gives another address, at a reserved domain where no mail arrives.",
    reveals="Whether it had capitals. In a column under 20 characters, its shape; the domain may then be a real one.",
    example="ida.quill@northmail.test",
    accepts=TEXT_ONLY,
    one_to_one=True,
    is_sparse=True,
    min_width=2 * (LONGEST_NAME + 1) + _TAG_LENGTH + len(_DOMAINS[0]),
    info_type=InfoType.EMAIL_ADDRESS,
    mask=mask_email,
)
