"""Groups neighbouring words that may be one person's name, and weighs each group by its words alone."""

from dataclasses import dataclass

import numpy as np

from masking.arrays import Array
from masking.detectors.names.candidates import LISTED, Candidates, following, previous
from masking.detectors.names.words import Words, has
from masking.lexicon.name_weights import Usage


@dataclass(frozen=True)
class Runs:
    """Each array but the last two has an entry for each run. Words are given by their numbers in the corpus."""

    first: Array
    last: Array
    weight: Array
    flags: Array
    """These are the flags of all the run's words together."""
    is_titled: Array
    is_full_name: Array
    members: Array
    """These are the words of all runs, without their initials and particles."""
    member_runs: Array


def find_runs(words: Words) -> Runs:
    candidates = Candidates(words)
    is_name = candidates.name_words()
    is_member = is_name | candidates.links(is_name)
    begins = is_member & ~(candidates.is_joined & previous(is_member))
    ends = is_member & ~following(candidates.is_joined & is_member)
    run_of = np.cumsum(begins) - 1

    names = np.flatnonzero(is_name)
    firsts = np.flatnonzero(np.diff(run_of[names], prepend=-1))
    counts = np.diff(firsts, append=len(names))
    first = names[firsts]
    last = names[firsts + counts - 1]

    flags = candidates.flags
    has_initial = np.bincount(run_of[is_member & candidates.is_letter], minlength=len(firsts)) > 0
    begins_well = has(flags[first], Usage.FIRST_NAME) & (counts > 1)
    ends_well = has(flags[last], LISTED) | candidates.is_rare[last]
    is_telling = candidates.is_rare | has(flags, Usage.POPULAR_FIRST_NAME)
    is_full_name = (begins_well | has_initial) & ends_well & np.logical_or.reduceat(is_telling[names], firsts)
    is_rare_pair = (counts > 1) & candidates.is_rare[first] & ends_well
    heaviest = np.maximum.reduceat(candidates.weights_as_written()[names], firsts)
    return Runs(
        first=candidates.numbers[begins],
        last=candidates.numbers[ends],
        weight=heaviest + np.where(is_full_name, 2, is_rare_pair),
        flags=np.bitwise_or.reduceat(flags[names], firsts),
        is_titled=candidates.is_titled[begins],
        is_full_name=is_full_name,
        members=candidates.numbers[names],
        member_runs=run_of[names],
    )
