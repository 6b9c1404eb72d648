"""Runs regular expressions so that their matches can be told from the text between them."""

import re
import time
from math import prod
from typing import Annotated

import numpy as np
import polars as pl
from pydantic import AfterValidator, Field

from masking.errors import Unmaskable
from masking.options import NO_NUL

CUT = "\uffff"
_MOST_REPEATS = 2000
_SLICE_BYTES, _PATIENCE_SECONDS, _SECONDS_FOR_A_SLICE = 2**17, 5, 0.25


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
        raise ValueError(
            f"at character {len(pointer[1]) + 1}: {pointer[2]}." if pointer else "it is too large."
        ) from None
    if matches_nothing:
        raise ValueError("it matches even an empty text. Use + in place of *.")
    return pattern


UsersPattern = Annotated[str, Field(min_length=1, max_length=1000, pattern=NO_NUL), AfterValidator(_compiles)]


def marked(values: pl.Series, pattern: str) -> pl.Series:
    """With `CUT` on both sides of each match."""
    return values.str.replace_all(pattern, f"{CUT}${{0}}{CUT}")


def marked_in_time(values: pl.Series, pattern: str) -> pl.Series:
    """One search is linear, but finding every match can be quadratic: so values are short, and the clock is watched."""
    ends = np.cumsum(values.str.len_bytes().to_numpy())
    starts = np.unique(np.searchsorted(ends, np.arange(0, ends[-1], _SLICE_BYTES)))
    deadline, slices = time.monotonic() + _PATIENCE_SECONDS, []
    for start, length in zip(starts.tolist(), np.diff(starts, append=len(values)).tolist(), strict=True):
        slices.append(marked(values.slice(start, length), pattern))
        if time.monotonic() > (deadline := deadline + _SECONDS_FOR_A_SLICE):
            raise Unmaskable("takes its regular expression far too long. Make the pattern more specific.")
    return pl.concat(slices, rechunk=True)
