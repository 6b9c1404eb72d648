"""Defines what a detector declares. Redaction, discovery, the forms and the manual all read these declarations."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import IntEnum
from string import ascii_letters, digits

import numpy as np
import polars as pl

from masking.arrays import Array
from masking.columns import ColumnKind
from masking.info_types import InfoType
from masking.inspection.corpus import Corpus, spans

BOUNDARY = r"(?-u:\b)"
"""This is an ASCII word boundary. With Unicode's, the regex engine would slow down at the first accent."""
GAP = r"[ \x{a0}\x{202f}\x{2010}-\x{2015}.-]"
"""This matches one of the characters that people put between groups of digits."""
THEN_NUMBER = r"""(?i:[ _-]?(?:number|num|nr|no|id|code)\.?)?(?: is| was)?[\s:=#"'(-]{1,5}"""
"""This matches what stands between a word such as "passport" and its value, such as " no: "."""
CODES = frozenset({ColumnKind.TEXT, ColumnKind.INTEGER, ColumnKind.DECIMAL})
_SEVEN_DIGITS = "[0-9](?:[^0-9]{0,3}[0-9]){6}"
_BEFORE = 40
_AFTER = 12
NO_SPANS = pl.DataFrame(schema=dict.fromkeys(("start", "end", "likelihood"), pl.Int64))


class Likelihood(IntEnum):
    VERY_UNLIKELY = 1
    UNLIKELY = 2
    POSSIBLE = 3
    LIKELY = 4
    VERY_LIKELY = 5


@dataclass(frozen=True)
class Pattern:
    regex: str
    likelihood: Likelihood = Likelihood.LIKELY
    valid: Callable[[pl.Series], pl.Series] | None = None
    preceded_by: str = ""
    """This pattern must match just before the value. Its text is no part of the finding."""
    hint: str = ""
    """Every valid match contains a match of this cheaper pattern, so texts without one are not searched."""

    @property
    def with_lead(self) -> str:
        return f"{BOUNDARY}(?:{self.preceded_by})(?:{self.regex})" if self.preceded_by else self.regex

    def fits(self, values: pl.Series) -> pl.Series:
        """Return whether each whole value matches the pattern and passes its validity check."""
        fitting = values.str.contains(f"^(?:{self.regex})$")
        if self.valid and fitting.any():
            return fitting.scatter(fitting.arg_true(), self.valid(values.filter(fitting)))
        return fitting

    def find(self, corpus: Corpus, shared_hint: str = "") -> pl.DataFrame:
        found = corpus.matches(self.with_lead, self.hint or shared_hint)
        if found.is_empty():
            return NO_SPANS
        if self.preceded_by:
            leads = corpus.quotes(found).str.extract(f"^({self.preceded_by})(?:{self.regex})$").str.len_chars()
            found = spans(found["start"] + leads.fill_null(0), found["end"])
        if self.valid:
            found = found.filter(self.valid(corpus.quotes(found)))
        return found.with_columns(likelihood=pl.lit(int(self.likelihood), pl.Int64))


@dataclass(frozen=True)
class Detector:
    info_type: InfoType
    column_names: str = ""
    """This pattern matches the words in a column's name, written in small letters and with single spaces."""
    technique: str = "scramble"
    """This technique suits a column of the info type, and makes the fakes for findings in text."""
    patterns: tuple[Pattern, ...] = ()
    search: Callable[[Corpus], pl.DataFrame] | None = None
    """This function finds what no pattern can, and returns spans with a `likelihood`."""
    context: str = ""
    """A match that has one of these words nearby is two steps more likely."""
    against: str = ""
    """A match that has one of these words just before it is one step less likely."""
    kinds: frozenset[ColumnKind] = CODES
    by_default: bool = True
    """If this is true, a template that names no info types uses the detector."""
    text_name: str = ""
    """This names a detector that finds part of an info type, such as first names. Only templates use such a one."""

    @property
    def name(self) -> str:
        return self.text_name or self.info_type.value

    @property
    def label(self) -> str:
        return f"{self.text_name.replace('_', ' ').lower()}s" if self.text_name else self.info_type.label

    def find(self, corpus: Corpus, shared_hint: str = "") -> pl.DataFrame:
        found = [self.search(corpus).select(NO_SPANS.columns).cast(pl.Int64)] if self.search else []
        matches = [frame for pattern in self.patterns if len(frame := pattern.find(corpus, shared_hint))]
        if matches:
            found.append(self._scored(pl.concat(matches, rechunk=True), corpus))
        return pl.concat(found) if found else NO_SPANS

    def _scored(self, found: pl.DataFrame, corpus: Corpus) -> pl.DataFrame:
        is_cut_before, is_joined_before = _touching(corpus, found["start"].to_numpy(), -1)
        is_cut_after, is_joined_after = _touching(corpus, found["end"].to_numpy() - 1, 1)
        is_cut_out = pl.Series(is_cut_before | is_cut_after)
        is_doubtful = pl.Series(is_joined_before | is_joined_after)
        if self.against:
            is_doubtful |= corpus.before(found, _BEFORE).str.contains(
                f"(?i)(?:{BOUNDARY}(?:{self.against})(?:{THEN_NUMBER})?|[$€£#] ?)$"
            )
        steps = -is_doubtful.cast(pl.Int64)
        if self.context:
            around = corpus.before(found, _BEFORE) + " " + corpus.after(found, _AFTER)
            is_near = around.str.contains(f"(?i){BOUNDARY}(?:{self.context}){BOUNDARY}")
            steps += 2 * (is_near & ~is_doubtful).cast(pl.Int64)
        return found.with_columns(likelihood=(pl.col("likelihood") + steps).clip(1, 5)).filter(~is_cut_out)


def _touching(corpus: Corpus, edges: Array, step: int) -> tuple[Array, Array]:
    """Return whether each match's first or last character lies inside a number, and whether it joins a longer code."""
    # A space follows each text, so no other text is read.
    own, beside, beyond = (corpus.points.take(edges + step * distance, mode="wrap") for distance in range(3))
    is_inside_number = _is_one_of(own, digits) & _is_one_of(beside, digits)
    goes_on = _is_one_of(beside, ascii_letters + "_") | (_is_one_of(beside, ".-") & _is_one_of(beyond, digits))
    return is_inside_number, _is_one_of(own, ascii_letters + digits) & goes_on


def _is_one_of(points: Array, characters: str) -> Array:
    table = np.zeros(129, bool)
    table[list(characters.encode())] = True
    return table.take(points, mode="clip")


def shared_hint_for(detectors: Iterable[Detector]) -> str:
    """Return one pattern for all those without a hint. They seldom match, so one pass rules out most texts."""
    patterns = (pattern for detector in detectors for pattern in detector.patterns if not pattern.hint)
    return "|".join(f"(?:{pattern.with_lead})" for pattern in patterns)


def long_number(
    regex: str, likelihood: Likelihood = Likelihood.LIKELY, valid: Callable[[pl.Series], pl.Series] | None = None
) -> Pattern:
    """Return a pattern whose valid matches have seven digits or more, with at most three other characters between."""
    return Pattern(regex, likelihood, valid, hint=_SEVEN_DIGITS)


def labelled(preceded_by: str, value: str = r"[A-Za-z]{0,4}-?[0-9](?:-?[0-9A-Za-z]){3,29}") -> Pattern:
    """Return a pattern for a code that can be recognised only by the word before it, such as "passport"."""
    return Pattern(value, preceded_by=f"(?i:{preceded_by}){THEN_NUMBER}")


def terms(*words: str, likelihood: Likelihood = Likelihood.POSSIBLE) -> Pattern:
    return Pattern(f"{BOUNDARY}(?i:{'|'.join(words)}){BOUNDARY}", likelihood)
