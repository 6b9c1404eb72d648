"""Looks for a row's own names, which the plan masks, in the text that it keeps."""

import polars as pl

from masking.detectors import count_words, has_word

_OTHERS_FOR_CHANCE = 2


def rows_with_own_name(texts: pl.Series, parts: list[pl.Series]) -> int:
    """A Jackson who lives in Jackson is no leak: a word that is mostly in other people's rows does not count."""
    if (texts.str.len_bytes().max() or 0) < 3:  # type: ignore[operator]
        return 0
    texts = texts.str.to_lowercase()
    rows = pl.int_range(len(texts), eager=True)
    found = pl.concat(
        pl.DataFrame({"row": rows, "word": part}).filter(has_word(texts, part)) for part in parts
    ).unique()
    if found.is_empty():
        return 0
    found = found.join(count_words(texts, found["word"].unique()), on="word")
    own = pl.len().over("word")
    is_whole_name = pl.len().over("row") > 1
    return found.filter(is_whole_name | (pl.col("count") - own < _OTHERS_FOR_CHANCE * own))["row"].n_unique()
