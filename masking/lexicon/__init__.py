"""Looks up whether a word is a name, a place or plain English. Unlike `masking.words`, this list may grow."""

from enum import IntFlag
from functools import cache
from importlib.resources import files

import polars as pl

from masking.inspection.corpus import folded
from masking.lexicon.word_table import WordTable


class WordFlags(IntFlag):
    FIRST_NAME = 1
    POPULAR_FIRST_NAME = 2
    LAST_NAME = 4
    POPULAR_LAST_NAME = 8
    RARE_LAST_NAME = 16
    EVERYDAY_WORD = 32
    RARER_WORD = 64
    PROPER_NOUN = 128
    TOWN = 256
    MAJOR_PLACE = 512
    """A major place is a country, a US state, or a city of half a million people."""


_LETTERS = dict(zip("fFlLrWwnpP", WordFlags, strict=True))
WORD = WordFlags.EVERYDAY_WORD | WordFlags.RARER_WORD
PLACE = WordFlags.TOWN | WordFlags.MAJOR_PLACE


@cache
def _lexicon() -> pl.DataFrame:
    packed = files(__name__).joinpath("words.tsv.gz").read_bytes()
    frame = pl.read_csv(packed, separator="\t", has_header=False, quote_char=None, new_columns=["word", "marks"])
    known = pl.sum_horizontal(pl.col("marks").str.contains(letter) * int(flag) for letter, flag in _LETTERS.items())
    merged = frame.select(word=folded(frame["word"]), known=known.cast(pl.Int16))
    return merged.group_by("word").agg(pl.col("known").bitwise_or())


@cache
def _table() -> WordTable:
    return WordTable(_lexicon()["word"], _lexicon()["known"].to_numpy())


def look_up(words: pl.Series) -> pl.Series:
    """Return the `WordFlags` flags of each folded word or place name, with 0 for one that no list has."""
    return pl.Series("known", _table().flags_of(words.cast(pl.String)))


def is_known_as(flags: WordFlags) -> pl.Expr:
    """Return an expression that tests a frame's column `known`, which came from `look_up`, for any of the flags."""
    return (pl.col("known") & int(flags)) != 0


@cache
def place_names() -> pl.Series:
    return _lexicon().filter(is_known_as(PLACE))["word"]
