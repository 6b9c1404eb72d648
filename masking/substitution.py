"""Picks a word from a list in place of a value."""

import numpy as np
import polars as pl

from masking.arrays import once_for_each, where
from masking.keys import KeyMaterial
from masking.shapes import compose, match_case, scramble


def substitute_word(values: pl.Series, words: pl.Series, key: KeyMaterial, *, narrow: bool) -> pl.Series:
    """Replace each value with one of `words`, which are ordered by length.

    No value gets itself, and in a narrow column none gets a longer word.
    """
    lengths = words.str.len_chars().to_numpy()

    def pick(originals: pl.Series) -> pl.Series:
        folded = originals.str.to_lowercase()
        room = originals.str.len_chars().to_numpy() if narrow else lengths[-1]
        choices = np.searchsorted(lengths, room, side="right").astype(np.uint64)
        drawn = key.digest(folded)[:, 0] % choices
        is_own = (words.gather(drawn).str.to_lowercase() == folded).to_numpy()
        return match_case(words.gather((drawn + is_own) % choices), originals)

    def mask(names: pl.Series) -> pl.Series:
        names = compose(names)
        is_word = names.str.contains(r"\p{L}")
        if narrow:
            is_word &= names.str.len_chars() >= lengths[1]
        return where(names, is_word, pick, lambda others: scramble(others, key))

    return once_for_each(values, mask)
