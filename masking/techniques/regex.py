import re
import time
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np
import polars as pl
from pydantic import Field, field_validator

from masking.arrays import ranks_within, scattered
from masking.columns import TEXT
from masking.context import Context, Unmaskable
from masking.step import Inner, Step
from masking.technique import NO_NUL, TEXT_ONLY, KeyedOptions, Residue, Technique
from masking.tokens import Tokens

LONGEST_VALUE = 10_000
_MOST_REPEATS = 2000
_CUT = "\uffff"
_SLICE_BYTES, _PATIENCE_SECONDS, _SECONDS_FOR_A_SLICE = 2**17, 5, 0.25
_SCRAMBLE = Step(technique="scramble")


class RegexOptions(KeyedOptions, frozen=True):
    pattern: str = Field(
        min_length=1,
        max_length=1000,
        pattern=NO_NUL,
        description="A regular expression, without look-around or back-references.",
    )
    then: Inner = Field(default=_SCRAMBLE, description="The rule for each match. The text between matches stays.")
    otherwise: Inner = Field(default=_SCRAMBLE, description="The rule for a value with no match.")

    @field_validator("pattern")
    @classmethod
    def _compiles(cls, pattern: str) -> str:
        counts = sorted(int(count) for count in re.findall(r"\{(?:\d*,)?(\d{1,9}),?\}", pattern))
        groups = [int(count) for count in re.findall(r"\)\{(?:\d*,)?(\d{1,9}),?\}", pattern)]
        if (
            max(counts, default=1) * prod(sorted(groups)[: -1 if groups and max(groups) == counts[-1] else None])
            > _MOST_REPEATS
        ):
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

    def steps(self) -> list[Step]:
        return [self.then, self.otherwise]

    def traits(self) -> dict[str, Any]:
        return {"residue": Residue.PART}

    def in_words(self) -> str:
        return f"What matches: {self.then.in_words()} A value with no match: {self.otherwise.in_words()}"


def _marked(values: pl.Series, pattern: str) -> pl.Series:
    """One search is linear, but finding every match can be quadratic: so values are short, and the clock is watched."""
    ends = np.cumsum(values.str.len_bytes().to_numpy())
    starts = np.unique(np.searchsorted(ends, np.arange(0, ends[-1], _SLICE_BYTES)))
    deadline, slices = time.monotonic() + _PATIENCE_SECONDS, []
    for start, length in zip(starts.tolist(), np.diff(starts, append=len(values)).tolist(), strict=True):
        slices.append(values.slice(start, length).str.replace_all(pattern, f"{_CUT}${{0}}{_CUT}"))
        if time.monotonic() > (deadline := deadline + _SECONDS_FOR_A_SLICE):
            raise Unmaskable("takes its regular expression far too long. Make the pattern more specific.")
    return pl.concat(slices, rechunk=True)


def mask_matches(values: pl.Series, options: RegexOptions, context: Context) -> pl.Series:
    is_searchable = ((values.str.len_chars() <= LONGEST_VALUE) & ~values.str.contains(_CUT, literal=True)).to_numpy()
    has_match = is_searchable.copy()
    has_match[is_searchable] = values.filter(pl.Series(is_searchable)).str.contains(options.pattern).to_numpy()
    changes = [
        (rows, step.apply_inside(values.gather(rows), context.take(rows)))
        for step, rows in (
            (_SCRAMBLE, np.flatnonzero(~is_searchable)),
            (options.otherwise, np.flatnonzero(is_searchable & ~has_match)),
        )
        if len(rows)
    ]
    if len(rows := np.flatnonzero(has_match)):
        tokens = Tokens.of(_marked(values.gather(rows), options.pattern).str.split(_CUT))
        is_match, owners = ranks_within(tokens.counts) % 2 == 1, rows[tokens.owners]
        if (tokens.texts.filter(pl.Series(is_match)) == "").any():
            raise Unmaskable(
                "has a pattern that matches between characters, and so masks nothing there. Make it match text."
            )
        context.take(owners[~is_match]).note_unreplaced(tokens.texts.filter(pl.Series(~is_match)))
        # In a column of limited length, a part gets no more room than it had.
        inside = replace(context, type=TEXT.model_copy(update={"max_length": context.type.max_length and 1})).take(
            owners[is_match]
        )
        masked = options.then.apply_inside(tokens.texts.filter(pl.Series(is_match)), inside)
        changes.append((rows, tokens.joined((np.flatnonzero(is_match), masked))))
    return scattered(values, changes)


REGEX = Technique(
    name="regex",
    summary="Masks the parts of a text that match a pattern.",
    reveals=f"Everything between the matches. A value of over {LONGEST_VALUE:,} characters is scrambled whole.",
    example="Badge B-40917, lost on Monday",
    example_options={"pattern": "B-[0-9]+"},
    accepts=TEXT_ONLY,
    options=RegexOptions,
    has_parts=True,
    sets_length=True,
    trims=False,
    mask=mask_matches,
)
