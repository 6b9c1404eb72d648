"""Decides which words could be part of a name, and how much each weighs as it is written."""

import numpy as np

from masking.arrays import Array
from masking.detectors.names.cues import Cue
from masking.detectors.names.words import Form, Gap, Words, has, has_only, is_exactly
from masking.lexicon.name_weights import UNLISTED_WEIGHT, WEIGHT_BITS, Usage

PLAIN = Usage.MOSTLY_SMALL | Usage.OFTEN_SMALL
LISTED = Usage.FIRST_NAME | Usage.LAST_NAME
_POPULAR = Usage.POPULAR_FIRST_NAME | Usage.POPULAR_LAST_NAME
_DOUBTFUL_WEIGHT = 2
_STRONG_WEIGHT = 4
_MOST_LINKS = 3


def previous(values: Array) -> Array:
    return np.concatenate([np.zeros(min(len(values), 1), values.dtype), values[:-1]])


def following(values: Array) -> Array:
    return np.concatenate([values[1:], np.zeros(min(len(values), 1), values.dtype)])


def _worth_reading(words: Words) -> Array:
    """Return the numbers of the words that could be part of a name. Most words could not."""
    flags = words.entry_flags
    may_be = has(flags, Form.CAPITALISED, _POPULAR, Cue.PARTICLE) | ~has(flags, PLAIN)
    may_be &= ~has(flags, Form.NUMBER)
    is_nobody = has(flags, Cue.NOBODY) & ~has(flags, Form.LETTER)
    # After a title, even Church or Card is a name.
    needs_title = is_nobody & has(flags, Form.CAPITALISED) & has(flags, Usage.LAST_NAME)
    needs_title &= ~has(flags, Cue.TITLE, Cue.ROLE, Cue.ENGLISH)
    numbers = words.numbers_of((may_be & ~is_nobody) | needs_title)
    lacks_title = needs_title.take(words.entries.take(numbers)) & ~has(words.flags_beside(numbers, -1), Cue.TITLE)
    return np.compress(~lacks_title, numbers)


class Candidates:
    """This holds the words that could be part of a name. Each array has an entry for each of them."""

    def __init__(self, words: Words) -> None:
        self.numbers = _worth_reading(words)
        self.flags = words.flags(self.numbers)
        self.before = words.flags_beside(self.numbers, -1)
        self.gap_before = words.gaps_before(self.numbers)
        self.gap_after = words.gaps_after(self.numbers)
        self.length = words.ends.take(self.numbers) - words.starts.take(self.numbers)
        self.weight = (self.flags & WEIGHT_BITS) - 1
        self.is_capitalised = has(self.flags, Form.CAPITALISED)
        self.is_all_capitals = has(self.flags, Form.ALL_CAPITALS)
        self.is_letter = has(self.flags, Form.LETTER)
        self.is_plain = has(self.flags, PLAIN)
        self.is_ordinary = has(self.flags, Usage.MOSTLY_SMALL)
        self.is_rare = ~self.is_plain & (self.weight >= UNLISTED_WEIGHT)
        self.is_first_name = has(self.flags, Usage.FIRST_NAME) & (self.weight >= _DOUBTFUL_WEIGHT)
        self.is_last_name = has(self.flags, Usage.LAST_NAME)
        self.is_sure_last_name = (self.weight >= _STRONG_WEIGHT) & ~has(self.flags, Usage.POPULAR_FIRST_NAME)
        self.is_acronym = self.is_all_capitals & ~has(self.flags, LISTED)
        self.is_whole_line = has(self.gap_before & self.gap_after, Gap.LINE)
        self.is_joined = self._joined()
        self.is_titled = self._titled()
        self.is_signed = self._signed()
        self.ends_login = self._ending_logins()

    def _joined(self) -> Array:
        """Return whether nothing but what a name may hold parts each word from the candidate before it."""
        gap = self.gap_before
        is_saint = has(self.before, Cue.PLACE_PREFIX) & has(self.before, Cue.PARTICLE)
        is_shortened = has_only(gap, Gap.DOT, Gap.SPACE) & has(gap, Gap.DOT) & (previous(self.is_letter) | is_saint)
        is_close = is_exactly(gap, Gap.SPACE) | is_exactly(gap, Gap.DASH) | is_exactly(gap, Gap.APOSTROPHE)
        is_joined: Array = (is_close | is_shortened) & (np.diff(self.numbers, prepend=-2) == 1)
        return is_joined

    def _titled(self) -> Array:
        is_after_title = has(self.before, Cue.TITLE) & has_only(self.gap_before, Gap.SPACE, Gap.DOT)
        # Unless it is written as a title is, "miss" or "MS" may well be something else.
        is_written_as_title = has(self.before, Form.CAPITALISED)
        is_written_as_title &= self.is_all_capitals | ~has(self.before, Form.ALL_CAPITALS)
        capitalised = is_written_as_title | (self.weight >= UNLISTED_WEIGHT)
        small = self.is_rare & (self.length > 2)
        is_titled: Array = is_after_title & np.where(self.is_capitalised, capitalised, small)
        return is_titled

    def _signed(self) -> Array:
        """Return which words are initials that stand alone under a message's closing words."""
        are_initials = self.is_all_capitals & (self.length <= 3) & ~self.is_ordinary
        is_signed: Array = are_initials & has(self.before, Cue.CLOSING) & self.is_whole_line
        return is_signed

    def _ending_logins(self) -> Array:
        """Return which words are the last name in a login such as ida.baker."""
        is_attached = is_exactly(self.gap_before, Gap.DOT) | is_exactly(self.gap_before, Gap.CODE)
        is_after_name = has(self.before, Usage.POPULAR_FIRST_NAME) & ~has(self.before, PLAIN)
        is_last_name = has(self.flags, Usage.POPULAR_LAST_NAME) & (self.weight >= UNLISTED_WEIGHT)
        ends_login: Array = is_attached & is_after_name & is_last_name & self._has_same_case()
        return ends_login

    def name_words(self) -> Array:
        """Return which candidates are the words of a possible name, apart from its initials and particles."""
        is_name = self._standing_alone()
        is_name |= self._continuing(is_name)
        is_name |= self._other_halves(is_name)
        is_name |= self._leading(is_name)
        return is_name

    def _standing_alone(self) -> Array:
        is_listed = has(self.flags, LISTED)
        is_weighty = self.weight >= _DOUBTFUL_WEIGHT
        is_announced = has(self.before, Cue.ROLE, Cue.NAMING, Cue.ENDS_INTRODUCTION, Cue.GREETING)
        is_kind_of_thing = has(self.flags, Cue.PLACE_KIND, Cue.INSTITUTION)
        capitalised = np.where(self.is_plain, is_listed & is_weighty, is_weighty | is_announced)
        capitalised &= ~self.is_acronym & ~is_kind_of_thing
        small = (self.is_first_name & (self.weight >= _STRONG_WEIGHT)) | (self.is_rare & (is_listed | is_announced))
        small &= (self.length > 2) & ~has(self.flags, Cue.CALENDAR, Cue.PARTICLE)
        is_name = np.where(self.is_capitalised, capitalised, small) | self.is_titled | self.is_signed | self.ends_login
        names: Array = is_name & ~self.is_letter
        return names

    def _continuing(self, is_name: Array) -> Array:
        """Return the words that count because they follow a first name, an initial or a particle."""
        is_inside = self.is_joined & previous(is_name)
        is_initial = self.is_letter & self.is_capitalised & (is_inside | has(self.gap_after, Gap.DOT, Gap.APOSTROPHE))
        is_particle = has(self.flags, Cue.PARTICLE) & is_inside
        expects_more = (is_name & (self.is_first_name | self.is_titled)) | is_initial | is_particle
        is_after_popular = has(self.before, Usage.POPULAR_FIRST_NAME)
        is_after_sure = is_after_popular & previous(self.is_rare & (self.weight > _STRONG_WEIGHT))
        is_last_capitalised = ~following(self.is_joined & self.is_capitalised) & ~self.is_all_capitals
        has_same_case = self._has_same_case()

        capitalised = self.is_last_name | ~self.is_plain | (is_after_sure & is_last_capitalised)
        capitalised &= has_same_case | ~self.is_all_capitals | (self.is_last_name & (self.length > 3))
        is_still_name = is_after_popular & self.is_last_name & (self.weight >= _DOUBTFUL_WEIGHT)
        capitalised &= ~has(self.flags, Cue.PLACE_KIND, Cue.INSTITUTION) | is_still_name
        small = (self.is_rare & has_same_case) | (~self.is_plain & self.is_last_name)
        small &= self.length > 2
        small |= has_same_case & has(self.flags, Usage.POPULAR_LAST_NAME) & (self.weight > 0)
        may_continue = np.where(self.is_capitalised, capitalised, small) & ~self.is_letter
        continuing: Array = self.is_joined & previous(expects_more) & may_continue
        return continuing

    def _has_same_case(self) -> Array:
        is_same: Array = self.is_capitalised == has(self.before, Form.CAPITALISED)
        is_same &= (self.is_all_capitals == has(self.before, Form.ALL_CAPITALS)) | has(self.before, Form.LETTER)
        return is_same

    def _other_halves(self, is_name: Array) -> Array:
        """Return the words that a hyphen joins to a name."""
        is_hyphenated = self.is_joined & is_exactly(self.gap_before, Gap.DASH)
        is_attached = (is_hyphenated & previous(is_name)) | following(is_hyphenated & is_name)
        capitalised = ~self.is_ordinary | self.is_last_name
        small = ~self.is_plain & has(self.flags, LISTED)
        halves: Array = is_attached & np.where(self.is_capitalised, capitalised, small) & ~self.is_letter
        return halves

    def _leading(self, is_name: Array) -> Array:
        """Return the words that count because a sure last name follows, as Chip does in Chip Okafor."""
        leads = following(self.is_joined & is_name & self.is_sure_last_name & self._has_same_case())
        may_lead = has(self.flags, Usage.FIRST_NAME) | (~self.is_plain & ~self.is_acronym)
        leading: Array = leads & may_lead & self.is_capitalised & ~self.is_letter
        return leading

    def links(self, is_name: Array) -> Array:
        """Return which candidates are a name's initials or particles."""
        is_inside = self.is_joined & previous(is_name)
        # The letters A and I are also words.
        is_surely_initial = self.is_capitalised & (has(self.gap_after, Gap.DOT) | ~has(self.flags, Cue.NOBODY))
        is_initial = is_inside | is_surely_initial | is_exactly(self.gap_after, Gap.APOSTROPHE)
        is_initial &= self.is_letter & ~is_exactly(self.gap_before, Gap.APOSTROPHE)
        is_initial &= ~is_exactly(self.gap_after, Gap.DASH) | following(self.is_letter)
        are_initials = self.is_all_capitals & (self.length == 2) & ~self.is_ordinary
        are_initials &= following(self.is_sure_last_name & ~self.is_all_capitals)
        may_link = (is_initial | are_initials | has(self.flags, Cue.PARTICLE)) & following(self.is_joined)
        leads_to_name = is_name
        for _ in range(_MOST_LINKS):
            leads_to_name = leads_to_name | (may_link & following(leads_to_name))
        stands_for_last_name = is_initial & is_surely_initial & is_inside & previous(self.is_first_name)
        links: Array = (leads_to_name & ~is_name) | (stands_for_last_name & is_exactly(self.gap_before, Gap.SPACE))
        return links

    def weights_as_written(self) -> Array:
        """Return the words' weights, given how much their capitals, or the lack of them, can tell."""
        is_popular = has(self.flags, _POPULAR)
        leads_to_person = has(self.before, Cue.ROLE, Cue.CONTACT, Cue.GREETING)
        opens_sentence = has(self.before, Cue.NOBODY, Cue.AUXILIARY) & ~self.is_ordinary
        # A capital says little at the start of a sentence, or in a heading where every word has one.
        stands_out = has_only(self.gap_before, Gap.SPACE, Gap.COMMA, Gap.AMPERSAND, Gap.BRACKET)
        stands_out &= ~has(self.before, Form.CAPITALISED) | leads_to_person | opens_sentence
        changes: list[tuple[Array, Array | int]] = [
            (self.is_signed, 3),
            (self.ends_login, 1),
            (~self.is_capitalised & (self.is_plain | ~has(self.flags, LISTED)), -3),
            (~self.is_capitalised, is_popular - 2),
            (self.is_all_capitals, (is_popular & ~self.is_plain & (self.length > 3)) - 2),
            (has(self.flags, Form.CAMEL_CASE) & ~is_popular, -2),
            (has(self.flags, Cue.CALENDAR), -3),
            (stands_out, 1),
            (self.is_ordinary & ~self.is_whole_line, -2),
            (self.is_plain, -1),
        ]
        change = np.select([holds for holds, _ in changes], [points for _, points in changes])
        weights: Array = self.weight + change - ((self.length == 2) & ~is_popular)
        return weights
