"""Looks for a row's own names, which the plan masks, in the text that it keeps."""

from itertools import permutations

import polars as pl

from masking.distinctive import NAMES_THAT_ARE_WORDS, count_words, has_word

_OTHERS_FOR_CHANCE = 2
_SHORTEST_WORD = 3
_SHORTEST_JOINED = 7


def rows_with_own_name(texts: pl.Series, parts: list[pl.Series]) -> int:
    """Count the rows whose text holds their own name.

    A word that is mostly in other people's rows does not count: a Jackson who lives in Jackson is no leak.
    """
    texts = texts.str.to_lowercase()
    rows = pl.int_range(len(texts), eager=True)
    present = [texts.str.contains(pl.lit(part), literal=True) for part in parts]
    near = pl.select(pl.any_horizontal(present).fill_null(False)).to_series()
    if not near.any():
        return 0
    rows = rows.filter(near)
    nearby = texts.filter(near)
    parts = [part.filter(near) for part in parts]
    whole = rows.filter(_has_whole_name(nearby, parts))
    found = pl.concat(
        pl.DataFrame({"row": rows, "word": part}).filter(has_word(nearby, part)) for part in parts
    ).unique()
    found = found.filter(pl.col("word").str.len_chars() >= _SHORTEST_WORD, ~pl.col("word").is_in(NAMES_THAT_ARE_WORDS))
    if not found.is_empty():
        own = pl.len().over("word")
        in_both = pl.len().over("row") > 1
        found = found.join(count_words(texts, found["word"].unique()), on="word")
        found = found.filter(in_both | (pl.col("count") - own < _OTHERS_FOR_CHANCE * own))
    return len({*whole, *found["row"]})


def _has_whole_name(texts: pl.Series, parts: list[pl.Series]) -> pl.Series:
    """Return which texts hold two parts of their name side by side, as in "li wu" or "idaquill"."""
    found = pl.repeat(False, len(texts), eager=True)
    for one, other in permutations(parts, 2):
        joined = one + other
        is_telling = (joined.str.len_bytes() >= _SHORTEST_JOINED) & texts.str.contains(pl.lit(joined), literal=True)
        found |= is_telling.fill_null(False) | has_word(texts, one + " " + other)
    return found
