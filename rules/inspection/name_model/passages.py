"""Chooses the passages that the model needs to read: the words that could be names, each with its neighbours.

A text's passages depend on that text alone.
"""

import polars as pl

from masking.detectors.names import find_names
from masking.inspection.corpus import Corpus, overlaps, spans
from masking.lexicon import PLACE, WORD, WordFlags, is_known_as, look_up

_NEIGHBOURS = 5
"""A passage has up to so many words of the same sentence on either side of a possible name."""
_SENTENCE_END = r"[.!?]['\x22)\]\x{2019}\x{201d}]*\s|\n\s*\n|\x{3002}"
_POPULAR_NAME = WordFlags.POPULAR_FIRST_NAME | WordFlags.POPULAR_LAST_NAME
_NAME = WordFlags.FIRST_NAME | WordFlags.LAST_NAME


def passages_in(texts: pl.Series, *, ignores_case: bool) -> pl.DataFrame:
    """Return each passage's `row`, its `offset` in that row's text, and its `text`.

    A model that `ignores_case` can find names in small letters, and so is shown more.
    """
    corpus = Corpus(texts)
    words = _with_sentences(corpus)
    words = words.with_columns(known=look_up(words["folded"]), is_listed=overlaps(words, find_names(corpus)))
    windows = _around(words.filter(_could_be_name(ignores_case)))
    rows = words["row"].gather(windows["first"])
    starts = words["start"].gather(windows["first"])
    ends = words["end"].gather(windows["last"])
    # A closing mark tells the model that a name ends here.
    ends += corpus.after(spans(starts, ends), 1).str.contains(r"[.,!?:;)]").cast(pl.Int64)
    offsets = starts - corpus.starts[rows.to_numpy()]
    return pl.DataFrame({"row": rows, "offset": offsets, "text": corpus.between(starts, ends)})


def _with_sentences(corpus: Corpus) -> pl.DataFrame:
    """Return the words, each with its `number` and those of the `first` and `last` words of its sentence."""
    c = pl.col
    words = corpus.words.with_columns(number=pl.int_range(pl.len()))
    opens_text = c("row").diff().fill_null(1) != 0
    gap_starts = words.select(pl.when(opens_text).then("start").otherwise(c("end").shift())).to_series()
    words = words.with_columns(gap=corpus.between(gap_starts, words["start"]))
    follows_abbreviation = (c("gap") == ". ") & c("text").shift().str.contains(r"^\p{Lu}\pL{0,2}$")
    words = words.with_columns(opens=opens_text | (c("gap").str.contains(_SENTENCE_END) & ~follows_abbreviation))
    sentence = c("opens").cum_sum()
    return words.with_columns(first=c("number").min().over(sentence), last=c("number").max().over(sentence))


def _could_be_name(ignores_case: bool) -> pl.Expr:
    text = pl.col("text")
    is_blanked = text.str.contains("^(?:X+|x+)$")
    is_word = text.str.contains(r"^\pL[\pL\pM]") & ~is_blanked
    has_capital = text.str.contains(r"^\p{Lu}")
    is_shouted = text.str.contains(r"^\p{Lu}{2,}$")
    follows_shouted = is_shouted.shift(fill_value=False) & ~pl.col("opens")
    precedes_shouted = (is_shouted & ~pl.col("opens")).shift(-1, fill_value=False)
    # A capital says nothing at the start of a sentence, or among other words in capitals.
    stands_out = has_capital & ~pl.col("opens") & ~(is_shouted & (follows_shouted | precedes_shouted))
    is_rare_word = ~is_known_as(WordFlags.EVERYDAY_WORD)
    sounds_like_name = ~is_known_as(WORD) | is_known_as(_POPULAR_NAME) | (is_known_as(_NAME | PLACE) & is_rare_word)
    return pl.any_horizontal(
        pl.col("is_listed"),
        is_word & stands_out,
        is_word & sounds_like_name & (has_capital | ignores_case),
        text.str.contains(r"^\p{Lo}"),  # a script without capitals
    )


def _around(candidates: pl.DataFrame) -> pl.DataFrame:
    """Return the numbers of each passage's `first` and `last` words."""
    c = pl.col
    windows = candidates.select(
        sentence="first",
        first=pl.max_horizontal(c("number") - _NEIGHBOURS, "first"),
        last=pl.min_horizontal(c("number") + _NEIGHBOURS, "last"),
    )
    is_apart = (c("first") > c("last").shift() + 1) | (c("sentence") != c("sentence").shift())
    merged = windows.group_by(is_apart.fill_null(True).cum_sum().alias("passage"), maintain_order=True)
    return merged.agg(c("first").first(), c("last").last())
