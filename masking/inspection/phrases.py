"""Finds given values in text, whatever their letter case, accents, spaces and punctuation."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from masking.inspection.corpus import Corpus, folded

_MOST_WORDS = 60


def alphanumerics_of(values: pl.Series) -> pl.Series:
    """Return only the letters and digits of each value, in small letters and without accents."""
    return folded(values).str.replace_all(r"[^\p{L}\p{M}\p{Nd}]+", "")


def listed_in(corpus: Corpus, phrases: Iterable[str]) -> pl.DataFrame:
    """Return the spans whose words are those of one of the phrases."""
    parts = Corpus(pl.Series(list(phrases), dtype=pl.String)).words.group_by("row").agg("folded")["folded"]
    whole = parts.list.join(" ").implode()
    longest = min(parts.list.len().to_numpy().max(initial=0), _MOST_WORDS)
    growing = _numbered(corpus).filter(pl.col("folded").is_in(parts.list.first().implode()))
    found = [growing.filter(pl.col("folded").is_in(whole))]
    for count in range(2, longest + 1):
        beginnings = parts.list.head(count).list.join(" ").implode()
        growing = _with_next_word(growing, corpus, " ").filter(pl.col("folded").is_in(beginnings))
        found.append(growing.filter(pl.col("folded").is_in(whole)))
    return pl.concat(found).select("start", "end")


def own_in(corpus: Corpus, values: pl.Series) -> pl.DataFrame:
    """Return the spans of each text that spell its own row's value. The values come from `alphanumerics_of`."""
    holds = pl.lit(values).gather(pl.col("row"))
    is_near = corpus.alphanumerics.str.contains(pl.lit(values), literal=True).fill_null(False).to_numpy()
    growing = _numbered(corpus).filter(pl.Series(is_near[corpus.words["row"].to_numpy()]))
    found = []
    for _ in range(_MOST_WORDS):
        growing = growing.filter(holds.str.starts_with(pl.col("folded")))
        found.append(growing.filter(holds == pl.col("folded")))
        growing = _with_next_word(growing.filter(holds != pl.col("folded")), corpus, "")
        if growing.is_empty():
            break
    return pl.concat(found).select("start", "end", "row")


def _numbered(corpus: Corpus) -> pl.DataFrame:
    return corpus.words.select("start", "end", "row", "folded").with_row_index("last")


def _with_next_word(growing: pl.DataFrame, corpus: Corpus, separator: str) -> pl.DataFrame:
    growing = growing.filter(pl.col("last") + 1 < len(corpus.words))
    following = corpus.words[growing["last"].to_numpy().astype(np.int64) + 1]
    longer = growing.with_columns(
        last=pl.col("last") + 1, end=following["end"], folded=pl.col("folded") + separator + following["folded"]
    )
    return longer.filter(pl.col("row") == following["row"])
