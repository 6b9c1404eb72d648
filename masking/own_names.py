"""Looks for a row's own names, which the plan masks, in the text that it keeps."""

from itertools import permutations

import polars as pl

from masking.distinctive import NAMES_THAT_ARE_WORDS, count_words, has_word

_OTHERS_FOR_CHANCE = 2
_SHORTEST_WORD, _SHORTEST_JOINED = 3, 7


def rows_with_own_name(texts: pl.Series, parts: list[pl.Series]) -> int:
    """A Jackson who lives in Jackson is no leak: a word that is mostly in other people's rows does not count."""
    texts, rows = texts.str.to_lowercase(), pl.int_range(len(texts), eager=True)
    present = [texts.str.contains(pl.lit(part), literal=True) for part in parts]
    near = pl.select(pl.any_horizontal(present).fill_null(False)).to_series()
    if not near.any():
        return 0
    rows, nearby, parts = rows.filter(near), texts.filter(near), [part.filter(near) for part in parts]
    whole = rows.filter(_has_whole_name(nearby, parts))
    found = pl.concat(
        pl.DataFrame({"row": rows, "word": part}).filter(has_word(nearby, part)) for part in parts
    ).unique()
    found = found.filter(pl.col("word").str.len_chars() >= _SHORTEST_WORD, ~pl.col("word").is_in(NAMES_THAT_ARE_WORDS))
    if not found.is_empty():
        own, in_both = pl.len().over("word"), pl.len().over("row") > 1
        found = found.join(count_words(texts, found["word"].unique()), on="word")
        found = found.filter(in_both | (pl.col("count") - own < _OTHERS_FOR_CHANCE * own))
    return len({*whole, *found["row"]})


def _has_whole_name(texts: pl.Series, parts: list[pl.Series]) -> pl.Series:
    """Two parts side by side: "li wu", "idaquill", or in a script that has no spaces."""
    found = pl.repeat(False, len(texts), eager=True)
    for one, other in permutations(parts, 2):
        joined = one + other
        is_telling = (joined.str.len_bytes() >= _SHORTEST_JOINED) & texts.str.contains(pl.lit(joined), literal=True)
        found |= is_telling.fill_null(False) | has_word(texts, one + " " + other)
    return found
