"""Finds given values in text, whatever their letter case, accents, spaces and punctuation."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from masking.arrays import ranks_within, starts_of
from masking.inspection.corpus import Corpus, folded, spans
from masking.joined import JoinedTexts
from masking.tokens import TokenizedTexts

_MOST_WORDS = 60


def alphanumerics_of(values: pl.Series) -> pl.Series:
    """Return only the letters and digits of each value, in small letters and without accents."""
    return folded(values).str.replace_all(r"[^\p{L}\p{M}\p{Nd}]+", "")


def listed_in(corpus: Corpus, phrases: Iterable[str]) -> pl.DataFrame:
    """Return the spans whose words are those of one of the phrases."""
    parts = Corpus(pl.Series(list(phrases), dtype=pl.String)).words.group_by("row").agg("folded")["folded"]
    whole = parts.list.join(" ").implode()
    longest = min(parts.list.len().to_numpy().max(initial=0), _MOST_WORDS)
    growing = corpus.words.select("start", "end", "row", "folded").with_row_index("last")
    growing = growing.filter(pl.col("folded").is_in(parts.list.first().implode()))
    found = [growing.filter(pl.col("folded").is_in(whole))]
    for count in range(2, longest + 1):
        beginnings = parts.list.head(count).list.join(" ").implode()
        growing = _with_next_word(growing, corpus).filter(pl.col("folded").is_in(beginnings))
        found.append(growing.filter(pl.col("folded").is_in(whole)))
    return pl.concat(found).select("start", "end")


class SqueezedTexts:
    """This holds each text's folded words with nothing between them, and finds a value of the text's own row."""

    def __init__(self, corpus: Corpus) -> None:
        self._words = corpus.words
        self._rows = self._words["row"].to_numpy()
        self._counts = np.bincount(self._rows, minlength=len(corpus.starts))
        self._texts = TokenizedTexts(self._words["folded"], self._counts).joined()
        self._joined = JoinedTexts(self._texts)
        sizes = self._words["folded"].str.len_bytes().to_numpy()
        self._ends = np.cumsum(sizes, dtype=np.int64) + self._rows
        self._starts = self._ends - sizes

    def contain(self, values: pl.Series) -> pl.Series:
        """Return whether each text holds its row's value, if only inside a word."""
        return self._texts.str.contains(pl.lit(values), literal=True).fill_null(False)

    def find(self, values: pl.Series) -> pl.DataFrame:
        """Return the spans whose words spell their `row`'s value. The values come from `alphanumerics_of`."""
        sizes = values.str.len_bytes().fill_null(0).to_numpy()
        rows = np.flatnonzero(self.contain(values).to_numpy() & (sizes > 0))
        counts = self._counts[rows]
        firsts = np.repeat(starts_of(self._counts)[rows], counts) + ranks_within(counts)
        wanted = JoinedTexts(values.gather(rows))
        firsts = firsts[self._joined.octets[self._starts[firsts]] == np.repeat(wanted.octets[wanted.starts], counts)]
        ends = self._starts[firsts] + sizes[self._rows[firsts]]
        lasts = np.searchsorted(self._ends, ends).clip(max=len(self._ends) - 1)
        fits = (self._ends[lasts] == ends) & (lasts - firsts < _MOST_WORDS)
        firsts = firsts[fits]
        rows = self._rows[firsts]
        found = spans(self._words["start"].gather(firsts), self._words["end"].gather(lasts[fits])).with_columns(
            row=rows
        )
        return found.filter(self._joined.between(self._starts[firsts], ends[fits]) == values.gather(rows))


def _with_next_word(growing: pl.DataFrame, corpus: Corpus) -> pl.DataFrame:
    growing = growing.filter(pl.col("last") + 1 < len(corpus.words))
    following = corpus.words[growing["last"].to_numpy().astype(np.int64) + 1]
    longer = growing.with_columns(
        last=pl.col("last") + 1, end=following["end"], folded=pl.col("folded") + " " + following["folded"]
    )
    return longer.filter(pl.col("row") == following["row"])
