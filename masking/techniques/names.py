"""Declares `first_name`, `last_name` and `full_name`, whose results agree with each other."""

import polars as pl
from pydantic import Field

from masking.arrays import once_for_each, where
from masking.columns import TEXT_ONLY
from masking.context import Context
from masking.info_types import InfoType
from masking.options import KeyedOptions
from masking.substitution import substitute_word
from masking.technique import Mask, Residue, Technique
from masking.words import Locale, word_series

_LONGEST_NAME = 8
_WORD = r"[^\s,]*\p{L}[^\s,]*"
_LAST_FIRST = rf"^(?:[^,]*\s)?(?P<last>{_WORD})\s*,\s*(?P<first>{_WORD})"
_TWO_WORDS = "^[A-Za-z]+ [A-Za-z]+$"
_FIRST_LAST = rf"(?s)^{_WORD}\s(?:.*\s)?{_WORD}$"


class LocalOptions(KeyedOptions, frozen=True):
    locale: Locale = Field(default="en", description="The language of the results: en, de, es, fr, it or nl.")


def mask_first_name(values: pl.Series, options: LocalOptions, context: Context) -> pl.Series:
    names = word_series("first_names", options.locale)
    return substitute_word(values, names, context.key.derive("first_names"), narrow=context.narrow)


def mask_last_name(values: pl.Series, options: LocalOptions, context: Context) -> pl.Series:
    names = word_series("last_names", options.locale)
    return substitute_word(values, names, context.key.derive("last_names"), narrow=context.narrow)


def mask_full_name(values: pl.Series, options: LocalOptions, context: Context) -> pl.Series:
    def mask_last_first(names: pl.Series) -> pl.Series:
        parts = names.str.extract_groups(_LAST_FIRST).struct.unnest()
        last = mask_last_name(parts["last"], options, context)
        return last + names.str.extract("(, ?)") + mask_first_name(parts["first"], options, context)

    def mask_first_last(names: pl.Series) -> pl.Series:
        first = mask_first_name(names.str.extract(r"^\S+", 0), options, context)
        return first + " " + mask_last_name(names.str.extract(r"\S+$", 0), options, context)

    def mask_others(names: pl.Series) -> pl.Series:
        return where(
            names, names.str.contains(_FIRST_LAST), mask_first_last, lambda one: mask_first_name(one, options, context)
        )

    def mask_unusual(names: pl.Series) -> pl.Series:
        return where(names, names.str.contains(_LAST_FIRST), mask_last_first, mask_others)

    def mask_two_words(names: pl.Series) -> pl.Series:
        first, last = names.str.splitn(" ", 2).struct.unnest()
        return mask_first_name(first, options, context) + " " + mask_last_name(last, options, context)

    def mask(names: pl.Series) -> pl.Series:
        return where(names, names.str.contains(_TWO_WORDS), mask_two_words, mask_unusual)

    return once_for_each(values, mask)


def _name_technique(name: str, summary: str, example: str, mask: Mask, min_width: int) -> Technique:
    return Technique(
        name=name,
        summary=summary,
        reveals="Letter case, and which names are common.",
        example=example,
        residue=Residue.SUBSTITUTE,
        accepts=TEXT_ONLY,
        options=LocalOptions,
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
