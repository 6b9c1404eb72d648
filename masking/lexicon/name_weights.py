"""Reads the list that says how surely each word names a person. Only the detector of names in prose uses it."""

from enum import IntFlag
from importlib.resources import files

import polars as pl

UNLISTED_WEIGHT = 3
"""Weights run from 0, for a word that is nobody's name, to 5, for one that is hardly anything else."""
ENDING_LETTERS = 4
"""The list also weighs endings of this length, such as -enko, for the words that it lacks."""
WEIGHT_BITS = 0b111
"""These bits of a word's flags hold its weight plus one, so that an unlisted word has none set."""


class Usage(IntFlag):
    MOSTLY_SMALL = 1 << 3
    """The word is nearly always written in small letters, as "will" is."""
    OFTEN_SMALL = 1 << 4
    """The word is written both ways, as "mark" is."""
    FIRST_NAME = 1 << 5
    POPULAR_FIRST_NAME = 1 << 6
    LAST_NAME = 1 << 7
    POPULAR_LAST_NAME = 1 << 8
    PLACE = 1 << 9
    """The word is mostly the name of a well-known place."""


_LETTERS = dict(zip("WwfFlLp", Usage, strict=True))


def name_weights() -> pl.DataFrame:
    """Return each folded `word` with its `flags`, which hold its `Usage` and its weight."""
    packed = files(__package__).joinpath("name_weights.tsv.gz").read_bytes()
    columns = ["weight", "marks", "words"]
    groups = pl.read_csv(packed, separator="\t", has_header=False, quote_char=None, new_columns=columns)
    usage = pl.sum_horizontal(pl.col("marks").str.contains(letter) * int(flag) for letter, flag in _LETTERS.items())
    flags = (usage + pl.col("weight") + 1).cast(pl.Int64)
    return groups.select(word=pl.col("words").str.split(" "), flags=flags).explode("word")
