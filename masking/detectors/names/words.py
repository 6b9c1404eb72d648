"""Reads a corpus's words for the detector of names: what each is known as, its case, and what stands beside it."""

from enum import IntFlag, auto
from functools import cache, reduce
from operator import or_

import numpy as np
import polars as pl

from masking.arrays import Array
from masking.detectors.names.cues import CUE_WORDS, Cue
from masking.inspection.corpus import Corpus
from masking.lexicon.name_weights import ENDING_LETTERS, UNLISTED_WEIGHT, WEIGHT_BITS, name_weights
from masking.lexicon.word_table import WordTable

_READ_AT_EACH_END = 2
_NAME_PREFIX = "^(?:Ma?c|D[aeiu]|L[ae]|Van|Fitz|[AE]l)[A-Z][a-z]+$"


class Form(IntFlag):
    """These flags say how a word is written. They begin above those of `Cue`, so that one number holds both."""

    CAPITALISED = max(Cue) << 1
    ALL_CAPITALS = auto()
    CAMEL_CASE = auto()
    LETTER = auto()
    NUMBER = auto()
    PAST_TENSE = auto()


class Gap(IntFlag):
    """These flags say what lies between two words."""

    SPACE = auto()
    LINE = auto()
    """A line or the whole text begins or ends here."""
    COMMA = auto()
    DOT = auto()
    COLON = auto()
    DASH = auto()
    APOSTROPHE = auto()
    AMPERSAND = auto()
    MAIL = auto()
    CODE = auto()
    BRACKET = auto()
    OTHER = auto()


_SIGNS = {
    Gap.SPACE: " \xa0",
    Gap.LINE: "\n\r\t",
    Gap.COMMA: ",;",
    Gap.DOT: ".",
    Gap.COLON: ":",
    Gap.DASH: "-~\u2010\u2011\u2013\u2014",
    Gap.APOSTROPHE: "'\u2019",
    Gap.AMPERSAND: "&",
    Gap.MAIL: "@/<",
    Gap.CODE: "_=\\{}$%",
    Gap.BRACKET: "()",
}


def _together(flags: tuple[int, ...]) -> int:
    return reduce(or_, map(int, flags))


def has(flags: Array, *wanted: int) -> Array:
    """Return which of the numbers have any of the wanted flags."""
    found: Array = flags & _together(wanted) != 0
    return found


def has_only(gaps: Array, *allowed: Gap) -> Array:
    found: Array = gaps & ~_together(allowed) == 0
    return found


def is_exactly(gaps: Array, *wanted: Gap) -> Array:
    found: Array = gaps == _together(wanted)
    return found


@cache
def _table() -> WordTable:
    cues = pl.DataFrame({"word": list(CUE_WORDS.values()), "flags": list(map(int, CUE_WORDS))})
    listed = pl.concat([name_weights(), cues.with_columns(pl.col("word").str.split("|")).explode("word")])
    return WordTable(listed["word"], listed["flags"].to_numpy())


@cache
def _gap_flags() -> Array:
    """Return the flag of each code point. The last entry stands for all later ones."""
    table = np.full(max(map(ord, "".join(_SIGNS.values()))) + 2, int(Gap.OTHER), np.int16)
    for flag, signs in _SIGNS.items():
        table[list(map(ord, signs))] = flag
    return table


def _flags_of(vocabulary: pl.DataFrame) -> Array:
    """Return each distinct word's weight, `Usage`, `Cue` and `Form`."""
    text, folded = vocabulary["text"], vocabulary["folded"]
    lengths = text.str.len_chars().to_numpy()
    initial = text.str.head(1)
    is_capitalised = (initial != initial.str.to_lowercase()).to_numpy()
    is_camel_case = text.str.contains("[a-z][A-Z]")
    if is_camel_case.any():
        is_camel_case &= ~text.str.contains(_NAME_PREFIX)
    forms = {
        Form.CAPITALISED: is_capitalised,
        Form.ALL_CAPITALS: is_capitalised & (lengths > 1) & (text == text.str.to_uppercase()).to_numpy(),
        Form.CAMEL_CASE: is_camel_case.to_numpy(),
        Form.LETTER: lengths == 1,
        Form.NUMBER: (text < ":").to_numpy(),
        Form.PAST_TENSE: ~is_capitalised & text.str.ends_with("ed").to_numpy(),
    }
    flags = _table().flags_of(folded)
    is_unlisted = ~has(flags, WEIGHT_BITS)
    long = np.flatnonzero(is_unlisted & (lengths > ENDING_LETTERS + 1))
    by_ending = np.zeros_like(flags)
    by_ending[long] = _table().flags_of("-" + folded.gather(long).str.tail(ENDING_LETTERS))
    flags |= np.where(by_ending, by_ending, is_unlisted * (UNLISTED_WEIGHT + 1))
    for flag, holds in forms.items():
        flags |= holds * int(flag)
    return flags


class Words:
    """A method takes the numbers of some words in the corpus. It never looks beyond a word's own text."""

    def __init__(self, corpus: Corpus) -> None:
        self.corpus = corpus
        self.starts = corpus.word_spans["start"].to_numpy()
        self.ends = corpus.word_spans["end"].to_numpy()
        self.rows = corpus.word_spans["row"].to_numpy()
        self.entries = corpus.word_spans["entry"].to_numpy().astype(np.intp, copy=False)
        self.entry_flags = _flags_of(corpus.vocabulary)

    def numbers_of(self, is_chosen_entry: Array) -> Array:
        """Return the numbers of the words whose entries in the vocabulary are chosen."""
        return np.flatnonzero(is_chosen_entry.take(self.entries))

    def count_in_texts(self, flag: int) -> Array:
        """Return how many words of each text have the flag."""
        rows = self.rows.take(self.numbers_of(has(self.entry_flags, flag)))
        return np.bincount(rows, minlength=len(self.corpus.starts))

    def flags(self, numbers: Array) -> Array:
        return self.entry_flags.take(self.entries.take(numbers))

    def flags_beside(self, numbers: Array, step: int) -> Array:
        """Return the flags of the words that lie so many words further on, with 0 where the text has none."""
        others, exists = self._beside(numbers, step)
        flags: Array = self.flags(others) * exists
        return flags

    def gaps_before(self, numbers: Array) -> Array:
        others, exists = self._beside(numbers, -1)
        starts = np.where(exists, self.ends.take(others), self.corpus.starts.take(self.rows.take(numbers)))
        return self._gaps(starts, self.starts.take(numbers), exists)

    def gaps_after(self, numbers: Array) -> Array:
        others, exists = self._beside(numbers, 1)
        ends = np.where(exists, self.starts.take(others), self.corpus.ends.take(self.rows.take(numbers)))
        return self._gaps(self.ends.take(numbers), ends, exists)

    def _beside(self, numbers: Array, step: int) -> tuple[Array, Array]:
        others = np.minimum(np.maximum(numbers + step, 0), len(self.rows) - 1)
        return others, (others == numbers + step) & (self.rows.take(others) == self.rows.take(numbers))

    def _gaps(self, starts: Array, ends: Array, is_inside: Array) -> Array:
        gaps = ~is_inside * np.int16(Gap.LINE)
        for step in range(_READ_AT_EACH_END):
            is_long_enough = ends - starts > step
            for places in (starts + step, ends - 1 - step):
                signs = self.corpus.points.take(places, mode="clip")
                gaps |= _gap_flags().take(signs, mode="clip") * is_long_enough
        return gaps
