"""Adds up the points of each possible name, and turns the sum into a likelihood."""

import numpy as np
import polars as pl

from masking.arrays import Array
from masking.detector import Likelihood
from masking.detectors.names.runs import Runs, find_runs
from masking.detectors.names.surroundings import Surroundings
from masking.detectors.names.words import Words
from masking.inspection.corpus import Corpus

_POSSIBLE = 4
_SURE = 6
_RULED_OUT = -6
_SCHEMA = pl.Schema({"start": pl.Int64, "end": pl.Int64, "likelihood": pl.Int64})


def graded_names(corpus: Corpus) -> pl.DataFrame:
    """Return the spans that may be names, each with its `likelihood`."""
    words = Words(corpus)
    runs = find_runs(words)
    if not len(runs.first):
        return _SCHEMA.to_frame()
    around = Surroundings(words, runs)
    is_thing = around.is_thing()
    score = np.select([runs.is_titled, is_thing], [_SURE, _RULED_OUT], runs.weight + around.points())
    grades = {
        Likelihood.VERY_LIKELY: runs.is_titled,
        Likelihood.VERY_UNLIKELY: is_thing,
        Likelihood.LIKELY: (score >= _SURE) & (runs.is_full_name | around.is_introduced),
        Likelihood.POSSIBLE: score + _support(words, runs, around, score) >= _POSSIBLE,
    }
    likelihood = np.select(list(grades.values()), list(map(int, grades)), int(Likelihood.UNLIKELY))
    return pl.DataFrame([around.starts, around.ends + around.route_lengths, likelihood], _SCHEMA, orient="col")


def _support(words: Words, runs: Runs, around: Surroundings, score: Array) -> Array:
    """Return the points that each run gets from the other names in its text."""
    is_listed_with_next = around.is_listed_with_next()
    support = 2 * _is_listed_with(is_listed_with_next, score > _POSSIBLE)
    support = np.maximum(support, _is_listed_with(is_listed_with_next, score + support >= _POSSIBLE - 1))
    is_repeat = _shares_a_word(words, runs, score >= _SURE) & around.is_capitalised
    points: Array = np.maximum(support, 3 * is_repeat)
    return points


def _is_listed_with(is_listed_with_next: Array, is_name: Array) -> Array:
    is_before_name = np.append(is_listed_with_next & is_name[1:], False)
    is_after_name = np.append(False, is_listed_with_next & is_name[:-1])
    is_beside: Array = is_before_name | is_after_name
    return is_beside


def _shares_a_word(words: Words, runs: Runs, is_sure: Array) -> Array:
    """Return which runs have a word that is also part of a sure name in the same text."""
    keys = words.rows[runs.members].astype(np.int64) * len(words.entry_flags) + words.entries[runs.members]
    _, groups = np.unique(keys, return_inverse=True)
    is_shared = np.bincount(groups, is_sure[runs.member_runs])[groups] > 0
    return np.bincount(runs.member_runs[is_shared], minlength=len(is_sure)) > 0
