"""Gives points for and against each possible name, by what stands before and after it."""

import numpy as np
import polars as pl

from masking.arrays import Array
from masking.detectors.names.candidates import LISTED
from masking.detectors.names.cues import Cue
from masking.detectors.names.runs import Runs
from masking.detectors.names.words import Form, Gap, Words, has, has_only, is_exactly
from masking.inspection.corpus import folded, spans
from masking.lexicon import PLACE, look_up
from masking.lexicon.name_weights import Usage

_WORDS_READ_AFTER = 5
_INTRODUCTION = r"(?i-u)\b(?:name(?: is|'s| was)|i am|i'm|call me|signed by|c/o)[\s:,]+$"
_SALUTATION = r"(?i-u)\b(?:this is|thank you|it's)[\s,]+$"
_MAIL_ROUTE = r"^((?:/[A-Za-z][A-Za-z ]{0,19}){0,4}@[A-Z][A-Za-z]*)(?:$|[^A-Za-z0-9.]|\.\s)"
_ADDRESS_OR_TIME = r"""^["']? ?<[^ >]+@|^[ \t\r\n]+(?:on )?[0-9]{1,2}/[0-9]{1,2}/[0-9]{2,4},? [0-9]{1,2}:"""

Signs = list[tuple[Array, Array | int]]
"""Each sign is a pair: the runs that show it, and its points."""


def _strongest(signs: Signs) -> Array:
    points: Array = np.max([holds * points for holds, points in signs], axis=0)
    return points


class Surroundings:
    """This holds what stands before and after some runs. Each array has an entry for each run."""

    def __init__(self, words: Words, runs: Runs) -> None:
        self._words = words
        self._runs = runs
        self.starts = words.starts[runs.first]
        self.ends = words.ends[runs.last]
        self.is_capitalised = has(runs.flags, Form.CAPITALISED)
        self.is_listed = has(runs.flags, LISTED)
        self.has_first_name = has(runs.flags, Usage.FIRST_NAME)
        self.gap_before = words.gaps_before(runs.first)
        self.gap_after = words.gaps_after(runs.last)
        self.before = words.flags_beside(runs.first, -1)
        self.second_before = words.flags_beside(runs.first, -2)
        self.later = [words.flags_beside(runs.last, step + 1) for step in range(_WORDS_READ_AFTER)]
        self.after = self.later[0]
        # These are the flags of a neighbour from which only a space parts the run.
        self.just_before = self.before * is_exactly(self.gap_before, Gap.SPACE)
        self.just_after = self.after * is_exactly(self.gap_after, Gap.SPACE)
        self.goes_on_in_capitals = has(self.just_after, Form.CAPITALISED)
        self.is_introduced, self.is_saluted = self._read_phrases()
        self.route_lengths, self.is_in_header = self._read_headers()

    def _spans(self, chosen: Array) -> pl.DataFrame:
        return spans(self.starts[chosen], self.ends[chosen])

    def _read_phrases(self) -> tuple[Array, Array]:
        """Return which runs follow words such as "my name is", and which follow weaker ones such as "this is"."""
        gap = self.gap_before
        is_labelled = has(gap, Gap.COLON, Gap.CODE) & ~has(gap, Gap.OTHER)
        is_introduced = has(self.before, Cue.NAMING) & has_only(gap, Gap.SPACE, Gap.COLON, Gap.CODE, Gap.OTHER)
        is_introduced &= self.is_listed | is_labelled | has(self.before, Form.PAST_TENSE)
        is_saluted = np.zeros_like(is_introduced)
        may_be = has(self.before, Cue.ENDS_INTRODUCTION) & has(self.second_before, Cue.BEGINS_INTRODUCTION)
        if may_be.any():
            texts = self._words.corpus.before(self._spans(may_be), 16)
            is_introduced[may_be] = texts.str.contains(_INTRODUCTION).to_numpy()
            is_saluted[may_be] = texts.str.contains(_SALUTATION).to_numpy()
        return is_introduced, is_saluted

    def _read_headers(self) -> tuple[Array, Array]:
        """Return the length of each route such as /Sales@Acme after a name, and which runs are in a mail's header."""
        lengths = np.zeros_like(self.ends)
        is_in_header = np.zeros(len(lengths), bool)
        may_be_dated = has(self.after | self.later[1], Form.NUMBER) & has(self.later[2], Form.NUMBER)
        may_be = self.is_capitalised & (has(self.gap_after, Gap.MAIL) | may_be_dated)
        if may_be.any():
            texts = self._words.corpus.after(self._spans(may_be), 60)
            lengths[may_be] = texts.str.extract(_MAIL_ROUTE).str.len_chars().fill_null(0).to_numpy()
            is_in_header[may_be] = texts.str.contains(_ADDRESS_OR_TIME).to_numpy()
        lengths *= self._runs.last > self._runs.first
        return lengths, is_in_header | (lengths > 0)

    def points(self) -> Array:
        points: Array = self._points_before() + self._points_after() + self._points_for_text() - self._points_against()
        return points

    def _points_before(self) -> Array:
        gap = self.gap_before
        is_near = has_only(gap, Gap.SPACE, Gap.COMMA, Gap.COLON, Gap.DASH, Gap.BRACKET)
        is_after_short_form = is_exactly(gap, Gap.DOT, Gap.SPACE) & has(self.before, Form.CAPITALISED)
        ends_phrase = has(self.gap_after, Gap.LINE, Gap.COMMA)
        is_greeted = has(self.before, Cue.GREETING) & is_near
        is_greeted |= has(self.before, Cue.CLOSING) & has(gap, Gap.LINE, Gap.COMMA)
        is_greeted |= has(self.just_before, Cue.CLOSING) & ends_phrase & self.has_first_name
        is_signature = has(gap, Gap.DASH) & ~is_exactly(gap, Gap.DASH) & has(self.gap_after, Gap.LINE)
        return _strongest(
            [
                (self.is_introduced & has(self.second_before, Cue.NAMING), 6),
                (self.is_introduced & (self.is_capitalised | self.is_listed), 3),
                (has(self.before, Cue.ROLE) & (is_near | is_after_short_form), 2),
                (is_greeted & ~self.goes_on_in_capitals, 2),
                (has(self.just_before, Cue.CONTACT), 2),
                (has(self.just_before, Cue.PREPOSITION) & has(self.second_before, Cue.CONVERSING), 2),
                (has(self.before, Cue.PREPOSITION, Cue.CONTACT) & is_exactly(gap, Gap.COLON, Gap.SPACE), 2),
                (has(self.just_before, Cue.COMPANION), 1),
                (self.is_saluted | is_signature, 1),
            ]
        )

    def _points_after(self) -> Array:
        gap = self.gap_after
        is_near = has_only(gap, Gap.SPACE, Gap.COMMA)
        begins_line = has(self.gap_before, Gap.LINE)
        begins_sentence = has(self.gap_before, Gap.LINE, Gap.DOT, Gap.OTHER) & self.is_capitalised
        is_spoken_to = begins_line & has(gap, Gap.COMMA, Gap.DASH, Gap.COLON) & has(gap, Gap.SPACE, Gap.LINE)
        is_whole_line = begins_line & has(gap, Gap.LINE) & self.is_capitalised
        is_possessive = has(gap, Gap.APOSTROPHE) & has(self.after, Form.LETTER)
        has_role = has(gap, Gap.COMMA, Gap.DASH, Gap.BRACKET) & has(self.after | self.later[1], Cue.ROLE)
        has_pronoun = has(np.bitwise_or.reduce(self.later), Cue.PRONOUN)
        return _strongest(
            [
                (self.is_in_header, 3),
                (has(self.after, Cue.SUFFIX) & is_near, 3),
                (has(self.after, Cue.ACTION) & is_near & ~self.goes_on_in_capitals, 2),
                (is_spoken_to & is_whole_line & self.has_first_name & has(gap, Gap.COMMA, Gap.DASH), 2),
                (begins_sentence & has(self.just_after, Cue.AUXILIARY, Form.PAST_TENSE) & ~self.goes_on_in_capitals, 1),
                ((is_spoken_to | is_whole_line) & self.is_listed, 1),
                (is_possessive | has_role | has_pronoun, 1),
            ]
        )

    def _points_for_text(self) -> Array:
        """Return the points that each run gains or loses by how its whole text is written."""
        words = self._words
        rows = words.rows[self._runs.first]
        english = words.count_in_texts(Cue.ENGLISH)[rows]
        # The lists lack the plain words of other languages.
        is_foreign = words.count_in_texts(Cue.FOREIGN)[rows] > english
        # A writer who uses no capitals would not give a name one.
        is_casual = (words.count_in_texts(Form.CAPITALISED)[rows] == 0) & (english > 0)
        points: Array = (is_casual & self.has_first_name) - is_foreign * (2 - self.is_listed)
        return points

    def _points_against(self) -> Array:
        """Return the points that each run loses for looking like a place, an organisation, a product or code."""
        is_full_name = self._runs.is_full_name
        is_after_preposition = has(self.just_before, Cue.PREPOSITION)
        is_in_heading = self.goes_on_in_capitals & ~has(self.after, Cue.NOBODY, Cue.SUFFIX, Cue.ACTION)
        is_after_capital = has(self.just_before, Form.CAPITALISED) & ~self.is_listed
        is_in_heading |= is_after_capital & ~has(self.before, Cue.NOBODY, Cue.CONTACT, Cue.ROLE)
        in_code = (Gap.CODE, Gap.DOT, Gap.MAIL, Gap.COLON, Gap.DASH)
        is_in_code = has_only(self.gap_before, *in_code) | has_only(self.gap_after, *in_code)
        # Random letters between digits often spell a short name.
        is_in_token = ((self.gap_before == 0) | (self.gap_after == 0)) & (self.ends - self.starts <= 3)
        is_area = has(self.just_after, Cue.AREA) | (is_after_preposition & has(self.second_before, Cue.AREA))
        is_area |= has(self.after, Usage.PLACE) & is_exactly(self.gap_after, Gap.COMMA, Gap.SPACE)
        is_area |= has(self.just_after, Cue.CONJUNCTION) & has(self.later[1], Usage.PLACE)
        is_area |= has(self.just_before, Cue.CONJUNCTION) & has(self.second_before, Usage.PLACE)
        signs: Signs = [
            (has(self.just_before, Cue.DETERMINER), np.where(is_full_name, 1, 3 - self.is_listed)),
            (has(self.just_before, Cue.LOCATING), 2),
            (is_after_preposition & has(self.second_before, Cue.TRAVELLING), 2),
            (is_area & ~is_full_name, 2),
            (is_in_heading, 2 - is_full_name),
            (is_in_code & ~self.is_listed, 2),
            (is_in_token, 2),
            (has(self.just_after, Form.NUMBER), 1),
        ]
        points: Array = np.sum([holds * points for holds, points in signs], axis=0)
        return points

    def is_thing(self) -> Array:
        """Return which runs are, or are part of, the name of a place or an organisation."""
        runs = self._runs
        is_after_comma = is_exactly(self.gap_after, Gap.COMMA, Gap.SPACE) & has(self.after, Form.CAPITALISED)
        is_thing: Array = self.goes_on_in_capitals & has(self.after, Cue.INSTITUTION, Cue.PLACE_KIND)
        is_thing |= is_after_comma & has(self.after, Cue.LEGAL_FORM)
        is_thing |= has(self.just_before, Cue.PLACE_PREFIX) & has(self.before, Form.CAPITALISED) & ~runs.is_full_name
        is_long = runs.last > runs.first
        first = self._words.flags(runs.first)
        is_thing |= is_long & has(first, Cue.PLACE_PREFIX) & ~has(first, Usage.POPULAR_FIRST_NAME)
        if is_long.any():
            quotes = self._words.corpus.quotes(self._spans(is_long))
            is_thing[is_long] |= has(look_up(folded(quotes)).to_numpy(), PLACE)
        return is_thing

    def is_listed_with_next(self) -> Array:
        """Return whether each run but the last is joined to the next by a comma, "and" or the like."""
        distance = self._runs.first[1:] - self._runs.last[:-1]
        is_near = has_only(self.gap_after[:-1] | self.gap_before[1:], Gap.SPACE, Gap.COMMA, Gap.AMPERSAND)
        is_joined = (distance == 1) | ((distance == 2) & has(self.after[:-1], Cue.CONJUNCTION))
        together: Array = is_near & is_joined & (self.is_capitalised[1:] == self.is_capitalised[:-1])
        return together
