"""Cuts values into pieces, so that some can be masked and all joined again."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from masking.arrays import Array, cut, scattered, where

QUOTED = r'"(?:[^"\\]|\\.)*"'
_ARRAY_PIECE = rf'(?s){QUOTED}|^\[[^=]*=|[{{}},]+|[^{{}},"]+'


@dataclass(frozen=True)
class TokenizedTexts:
    texts: pl.Series
    counts: Array
    """This says how many of the texts belong to each value."""

    @classmethod
    def of(cls, lists: pl.Series) -> Self:
        return cls(lists.explode().drop_nulls(), lists.list.len().fill_null(0).to_numpy().astype(np.int64))

    @property
    def owners(self) -> Array:
        return np.repeat(np.arange(len(self.counts)), self.counts)

    def joined(self, *changes: tuple[Array, pl.Series]) -> pl.Series:
        """Join the pieces into values again, with new texts at the given positions."""
        texts = scattered(self.texts, changes).fill_null("")
        offsets = np.concatenate(([0], np.cumsum(texts.str.len_bytes().to_numpy(), dtype=np.int64)))
        ends = offsets[np.cumsum(self.counts)]
        return cut(texts.str.join("").cast(pl.Binary), np.diff(ends, prepend=0))


def elements_of(arrays: pl.Series) -> pl.Series:
    found = [arrays.clear()]

    def note(elements: pl.Series, rows: Array) -> pl.Series:
        found.append(elements.alias(arrays.name))
        return elements

    map_elements(arrays, note)
    return pl.concat(found)


def map_elements(arrays: pl.Series, mask: Callable[[pl.Series, Array], pl.Series]) -> pl.Series:
    """Mask each element of arrays that are written as PostgreSQL writes them. `mask` also gets each element's row."""
    tokens = TokenizedTexts.of(arrays.str.extract_all(_ARRAY_PIECE))
    is_first = np.diff(tokens.owners, prepend=-1) > 0  # an opening brace, or the bounds
    places = np.flatnonzero(~is_first & ~tokens.texts.str.contains(r"^(?:[{},]+|NULL)$").to_numpy())
    if not len(places):
        return arrays
    written = tokens.texts.gather(places)
    elements = where(
        written,
        written.str.starts_with('"'),
        lambda some: some.str.slice(1).str.head(-1).str.replace_many({'\\"': '"', "\\\\": "\\"}),
    )
    quoted = '"' + mask(elements, tokens.owners[places]).str.replace_many({'"': '\\"', "\\": "\\\\"}) + '"'
    return tokens.joined((places, quoted.fill_null("NULL"))).set(arrays.is_null(), None)
