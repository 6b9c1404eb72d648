from functools import cache

import numpy as np
import polars as pl

from masking.arrays import Array, where
from masking.info_types import InfoType
from masking.keys import MaskingKey
from masking.shapes import compose, match_case, scramble
from masking.technique import TEXT_ONLY, Context, Mask, Options, Residue, Technique
from masking.words import WordList, word_series, words

_LONGEST_NAME = 8
_SHORTEST_NAME = 3


@cache
def _lengths(word_list: WordList) -> Array:
    return np.array([len(word) for word in words(word_list)])


def _substitute(values: pl.Series, word_list: WordList, key: MaskingKey, *, narrow: bool) -> pl.Series:
    key, names = key.derive(word_list), word_series(word_list)

    def pick(originals: pl.Series) -> pl.Series:
        folded = originals.str.to_lowercase()
        room = originals.str.len_chars().to_numpy() if narrow else _LONGEST_NAME
        choices = np.searchsorted(_lengths(word_list), room, side="right").astype(np.uint64)
        drawn = key.digest(folded)[:, 0] % choices
        is_own = (names.str.to_lowercase().gather(drawn) == folded).to_numpy()
        return match_case(names.gather((drawn + is_own) % choices), originals)

    values = compose(values)
    is_name = values.str.contains(r"\p{L}") & (values.str.len_chars() >= (_SHORTEST_NAME if narrow else 0))
    return where(values, is_name, pick, lambda others: scramble(others, key))


def mask_first_name(values: pl.Series, options: Options, context: Context) -> pl.Series:
    return _substitute(values, "first_names", context.key, narrow=context.narrow)


def mask_last_name(values: pl.Series, options: Options, context: Context) -> pl.Series:
    return _substitute(values, "last_names", context.key, narrow=context.narrow)


def mask_full_name(values: pl.Series, options: Options, context: Context) -> pl.Series:
    def mask_parts(names: pl.Series, pattern: str) -> tuple[pl.Series, pl.Series]:
        parts = names.str.extract_groups(pattern).struct.unnest()
        return mask_first_name(parts["first"], options, context), mask_last_name(parts["last"], options, context)

    def mask_last_first(names: pl.Series) -> pl.Series:
        first, last = mask_parts(names, last_first)
        return last + names.str.extract("(, ?)") + first

    def mask_first_last(names: pl.Series) -> pl.Series:
        first, last = mask_parts(names, first_last)
        return first + " " + last

    def mask_others(names: pl.Series) -> pl.Series:
        return where(
            names, names.str.contains(first_last), mask_first_last, lambda one: mask_first_name(one, options, context)
        )

    word = r"[^\s,]*\p{L}[^\s,]*"
    last_first = rf"^(?:[^,]*\s)?(?P<last>{word})\s*,\s*(?P<first>{word})"
    first_last = rf"(?s)^(?P<first>{word})\s(?:.*\s)?(?P<last>{word})$"
    return where(values, values.str.contains(last_first), mask_last_first, mask_others)


def _name_technique(name: str, summary: str, example: str, mask: Mask, min_width: int) -> Technique:
    return Technique(
        name=name,
        summary=summary,
        reveals="Which rows share a name, and so which names are common.",
        example=example,
        residue=Residue.SUBSTITUTE,
        accepts=TEXT_ONLY,
        key_space="names",
        min_width=min_width,
        info_type=InfoType.PERSON_NAME,
        mask=mask,
    )


FIRST_NAME = _name_technique("first_name", "Gives another first name.", "Ida", mask_first_name, _LONGEST_NAME)
LAST_NAME = _name_technique("last_name", "Gives another last name.", "Quill", mask_last_name, _LONGEST_NAME)
FULL_NAME = _name_technique(
    "full_name",
    "Gives another first and last name, without middle names.",
    "Ida Quill",
    mask_full_name,
    2 * _LONGEST_NAME + 2,
)
