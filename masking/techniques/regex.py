"""Declares `regex`, which applies a rule to the parts of a text that match a pattern."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from pydantic import Field

from masking.arrays import ranks_within, scattered
from masking.columns import TEXT, TEXT_ONLY
from masking.context import Context
from masking.errors import Unmaskable
from masking.patterns import MATCH_MARK, UsersPattern, marked_with_timeout
from masking.step import InnerRule, MaskingStep, NestingOptions
from masking.technique import Residue, Technique
from masking.tokens import TokenizedTexts

LONGEST_VALUE = 10_000
_SCRAMBLE = MaskingStep(technique="scramble")


class RegexOptions(NestingOptions, frozen=True):
    pattern: UsersPattern = Field(description="A regular expression, without look-around or back-references.")
    then: InnerRule = Field(default=_SCRAMBLE, description="The rule for each match. The text between matches stays.")
    otherwise: InnerRule = Field(default=_SCRAMBLE, description="The rule for a value with no match.")

    def steps(self) -> list[MaskingStep]:
        return [self.then, self.otherwise]

    def traits(self) -> dict[str, Any]:
        return {"residue": Residue.PART}

    def in_words(self) -> str:
        return f"What matches: {self.then.in_words()} A value with no match: {self.otherwise.in_words()}"


def mask_matches(values: pl.Series, options: RegexOptions, context: Context) -> pl.Series:
    is_searchable = (
        (values.str.len_chars() <= LONGEST_VALUE) & ~values.str.contains(MATCH_MARK, literal=True)
    ).to_numpy()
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
    rows = np.flatnonzero(has_match)
    if len(rows):
        tokens = TokenizedTexts.of(marked_with_timeout(values.gather(rows), options.pattern).str.split(MATCH_MARK))
        is_match = ranks_within(tokens.counts) % 2 == 1
        owners = rows[tokens.owners]
        if (tokens.texts.filter(pl.Series(is_match)) == "").any():
            raise Unmaskable(
                "has a pattern that matches between characters, and so masks nothing there. Make it match text."
            )
        context.take(owners[~is_match]).note_unreplaced(tokens.texts.filter(pl.Series(~is_match)))
        # In a column of limited length, a part gets no more room than it had.
        part_type = TEXT.model_copy(update={"max_length": context.type.max_length and 1})
        inside = replace(context, type=part_type).take(owners[is_match])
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
