"""Runs regular expressions so that their matches can be told from the text between them."""

import re
import time
from functools import lru_cache
from math import prod
from typing import Annotated

import numpy as np
import polars as pl
from pydantic import AfterValidator, Field

from masking.errors import Unmaskable
from masking.options import NO_NUL

MATCH_MARK = "\uffff"
_MOST_REPEATS = 2000
_SLICE_BYTES = 2**17
_PATIENCE_SECONDS = 5
_SECONDS_FOR_A_SLICE = 0.25
_IN_ASCII = {
    r"\pL": "[A-Za-z]",
    r"\p{L}": "[A-Za-z]",
    r"\p{Latin}": "[A-Za-z]",
    r"\pN": "[0-9]",
    r"\p{N}": "[0-9]",
    **dict.fromkeys((r"\p{M}", r"\p{Greek}", r"\p{Cyrillic}", r"\p{Han}"), r"[\x80]"),
}


@lru_cache(maxsize=1024)
def in_ascii(pattern: str) -> str:
    """Return a pattern that matches alike in ASCII texts, and compiles many times faster than Unicode's classes do."""
    return re.sub(r"\\p\{\w+\}|\\p\w|\\.", lambda escape: _IN_ASCII.get(escape[0], escape[0]), pattern)


def for_texts(pattern: str, texts: pl.Series) -> str:
    """Return the quickest form of a pattern for these texts. Polars keeps few patterns, so most uses compile one."""
    is_ascii = texts.str.len_bytes().sum() == texts.str.len_chars().sum()
    return in_ascii(pattern) if is_ascii else pattern


def _compiles(pattern: str) -> str:
    counts = sorted(int(count) for count in re.findall(r"\{(?:\d*,)?(\d{1,9}),?\}", pattern))
    groups = [int(count) for count in re.findall(r"\)\{(?:\d*,)?(\d{1,9}),?\}", pattern)]
    outer = sorted(groups)[: -1 if groups and max(groups) == counts[-1] else None]
    if max(counts, default=1) * prod(outer) > _MOST_REPEATS:
        raise ValueError(f"it repeats something more than {_MOST_REPEATS:,} times. Use + or *.")
    try:
        matches_nothing = pl.Series([""]).str.contains(pattern).item()
    except pl.exceptions.ComputeError as error:
        pointer = re.search(r"\n {4}( *)\^+\nerror: (.*)", str(error))
        if pointer:
            raise ValueError(f"at character {len(pointer[1]) + 1}: {pointer[2]}.") from None
        raise ValueError("it is too large.") from None
    if matches_nothing:
        raise ValueError("it matches even an empty text. Use + in place of *.")
    return pattern


UsersPattern = Annotated[str, Field(min_length=1, max_length=1000, pattern=NO_NUL), AfterValidator(_compiles)]


def marked(values: pl.Series, pattern: str) -> pl.Series:
    """Return the values with `MATCH_MARK` on both sides of each match."""
    return values.str.replace_all(pattern, f"{MATCH_MARK}${{0}}{MATCH_MARK}")


def marked_with_timeout(values: pl.Series, pattern: str) -> pl.Series:
    """Mark the matches of a user's pattern, and give up if that takes too long.

    One search takes linear time, but finding every match can be quadratic, so the values must be short.
    """
    ends = np.cumsum(values.str.len_bytes().to_numpy())
    starts = np.unique(np.searchsorted(ends, np.arange(0, ends[-1], _SLICE_BYTES)))
    deadline = time.monotonic() + _PATIENCE_SECONDS
    slices = []
    for start, length in zip(starts.tolist(), np.diff(starts, append=len(values)).tolist(), strict=True):
        slices.append(marked(values.slice(start, length), pattern))
        deadline += _SECONDS_FOR_A_SLICE
        if time.monotonic() > deadline:
            raise Unmaskable("takes its regular expression far too long. Make the pattern more specific.")
    return pl.concat(slices, rechunk=True)
