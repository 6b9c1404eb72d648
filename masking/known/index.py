"""Holds known values as hashes, and finds the stretches of text that have one of those hashes."""

from bisect import bisect
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import polars as pl

from masking.arrays import Array, ranks_within
from masking.errors import Unmaskable
from masking.inspection.corpus import Corpus
from masking.known.hash_filter import HashFilter
from masking.known.letters import RollingHashes
from masking.known.origin import Origin, Rarity
from masking.patterns import for_texts

MOST_VALUES = 100_000_000
"""A run may hold this many known values, each of which takes 12 bytes."""
SHORTEST = 4
LONGEST = 1000
SEPARATORS = ["", " ", ".", "_", "-", "+"]
"""A value is held with the sign between its words, so that jane.doe and jane_doe keep their own fakes."""
MIXED = 7
_SEPARATOR_BITS = np.uint64(7)
_LONG_HEAD = 8
_HEAD_SHIFT = np.uint64(64 - 24)
_SEGMENT_VALUES = 4_000_000
FEWEST_DIGITS = 7
_MOST_DIGITS = 20
_MOST_CHANCE = 0.1
"""A number's chance of matching is capped, so that a column full of known numbers always counts as a leak."""
_STEP = RollingHashes.MOST_CHARACTERS - 4 * LONGEST


def separators_of(values: pl.Series) -> Array:
    """Return the position in `SEPARATORS` of the one sign between each value's words, or `MIXED`."""
    word = for_texts(r"[\p{L}\p{M}\p{N}]+", values)
    codes = np.full(len(values), MIXED, np.uint64)
    waiting = np.arange(len(values))
    for code, sign in enumerate(SEPARATORS):
        pattern = f"^{word}(?:\\x{ord(sign):x}{word})+$" if sign else f"^{word}$"
        fits = values.str.contains(pattern)
        codes[waiting[fits.to_numpy()]] = code
        waiting = waiting[~fits.to_numpy()]
        if not len(waiting):
            break
        values = values.filter(~fits)
    return codes


@dataclass(frozen=True)
class _Segment:
    hashes: Array
    """The hashes are sorted."""
    origins: Array


@dataclass(frozen=True)
class Candidates:
    spans: pl.DataFrame
    """These are the `start`, `end` and `hash` of each stretch of text that may be a known value."""
    chances: Counter[int]
    """This says, for each length, how many of the text's numbers would equal a known one by chance."""


class KnownValues:
    """This is the index of a run's known values. Several threads may search it, but not while one adds to it."""

    def __init__(self) -> None:
        self.origins: list[Origin] = []
        self.common_names = 0
        self._numbers: dict[tuple[object, ...], int] = {}
        self._precedences: list[tuple[object, ...]] = []
        self._ranks = np.zeros(0, np.int64)
        self._segments: list[_Segment] = []
        # By the hash of a value's first letters: the length of the longest value that starts so.
        self._reach = np.zeros(2**24, np.uint16)
        self._filter = HashFilter(0)
        # By length and first three digits: the chance that such a number is a known one.
        self._density = np.zeros((_MOST_DIGITS + 1, 1000))
        self._has_numbers = False

    def __len__(self) -> int:
        return sum(len(segment.hashes) for segment in self._segments)

    def add(self, values: pl.Series, origin: Origin) -> None:
        values = values.drop_nulls()
        if values.is_empty():
            return
        if (values.str.len_bytes() > LONGEST).any():
            values = values.str.head(LONGEST)
        number = self._number_of(origin)
        pieces = np.cumsum(values.str.len_bytes().to_numpy() + 1, dtype=np.int64) // (
            RollingHashes.MOST_CHARACTERS - 5 * LONGEST
        )
        edges = [0, *(np.flatnonzero(np.diff(pieces)) + 1).tolist(), len(values)]
        has_words = origin.info_type.has_words
        found = [self._note(values[start:end], has_words) for start, end in pairwise(edges)]
        hashes, cells = (np.concatenate(side) for side in zip(*found, strict=True))
        order = np.argsort(hashes)
        order = order[np.diff(hashes[order], prepend=~hashes[order[:1]]) != 0]
        hashes = hashes[order]
        held = self._held_rank(hashes)
        is_new = held == len(self.origins)
        self._count_new(cells[order[is_new]], origin)
        self._add_to_filter(hashes[is_new])
        hashes = hashes[held > self._ranks[number]]
        if len(hashes):
            self._store(_Segment(hashes, np.full(len(hashes), number, np.uint32)))

    def _number_of(self, origin: Origin) -> int:
        precedence = origin.precedence
        if precedence not in self._numbers:
            self._numbers[precedence] = len(self.origins)
            self.origins.append(origin)
            rank = bisect(self._precedences, precedence)
            self._precedences.insert(rank, precedence)
            self._ranks = np.append(self._ranks + (self._ranks >= rank), rank)
        return self._numbers[precedence]

    def _note(self, values: pl.Series, has_words: bool) -> tuple[Array, Array]:
        """Add the values to `_reach`. Return their hashes, and for numbers their cells in `_density`."""
        corpus = Corpus(values)
        letters = RollingHashes(corpus.points)
        words_before = np.searchsorted(letters.places, np.append(corpus.starts, len(corpus.points)))
        edges = np.append(0, letters.ends)[words_before]
        starts = edges[:-1]
        ends = edges[1:]
        is_long_enough = ends - starts >= SHORTEST
        starts = starts[is_long_enough]
        ends = ends[is_long_enough]
        lengths = ends - starts
        hashes = letters.hashes(starts, ends)
        heads = np.where(lengths < _LONG_HEAD, *letters.heads(starts))
        np.maximum.at(self._reach, heads >> _HEAD_SHIFT, lengths.astype(np.uint16))
        cells = np.full(len(starts), -1)
        if has_words:
            return hashes & ~_SEPARATOR_BITS | separators_of(values)[is_long_enough], cells
        has_letters = values.str.contains(for_texts(r"\p{L}", values)).to_numpy()[is_long_enough]
        numbers = np.flatnonzero(~has_letters & (lengths <= _MOST_DIGITS))
        cells[numbers] = lengths[numbers] * 1000 + letters.leading_digits(starts[numbers])
        return hashes | np.uint64(MIXED), cells

    def _add_to_filter(self, hashes: Array) -> None:
        count = len(self) + len(hashes)
        if not self._filter.has_room_for(count):
            self._filter = HashFilter(count)
            for segment in self._segments:
                self._filter.add(segment.hashes)
        self._filter.add(hashes)

    def _count_new(self, cells: Array, origin: Origin) -> None:
        if origin.rarity == Rarity.COMMON_NAME:
            self.common_names += len(cells)
        if not origin.info_type.has_words:
            numbers = cells[cells >= 0]
            self._has_numbers |= len(numbers) > 0
            np.add.at(self._density.reshape(-1), numbers, 10.0 ** (3 - numbers // 1000))

    def _held_rank(self, hashes: Array) -> Array:
        """Return the best rank under which each hash is held, or one past the last."""
        ranks = np.full(len(hashes), len(self.origins))
        for segment in self._segments:
            at = np.searchsorted(segment.hashes, hashes).clip(max=len(segment.hashes) - 1)
            held = np.flatnonzero(segment.hashes[at] == hashes)
            ranks[held] = np.minimum(ranks[held], self._ranks[segment.origins[at[held]]])
        return ranks

    def _store(self, segment: _Segment) -> None:
        """Merge segments of like size, up to a bound, so that there are few and none needs much room to sort."""
        while self._segments and len(self._segments[-1].hashes) <= min(2 * len(segment.hashes), _SEGMENT_VALUES):
            last = self._segments.pop()
            hashes = np.concatenate([last.hashes, segment.hashes])
            order = np.argsort(hashes, kind="stable")
            segment = _Segment(hashes[order], np.concatenate([last.origins, segment.origins])[order])
        self._segments.append(segment)
        if len(self) > MOST_VALUES:
            raise Unmaskable(
                f"brings the values that the run must look for to more than {MOST_VALUES:,}. "
                "Split the job, or mask or remove the columns that it keeps."
            )

    def candidates(self, corpus: Corpus) -> Candidates:
        found = [(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0, np.uint64))]
        chances = Counter[int]()
        for offset in range(0, len(corpus.points), _STEP) if self._segments else ():
            window = corpus.points[offset : offset + RollingHashes.MOST_CHARACTERS]
            letters = RollingHashes(window)
            first_row, last_row = corpus.rows_of(np.array([offset, offset + len(window) - 1]))
            row_ends = np.searchsorted(letters.places, corpus.ends[first_row : last_row + 1] - offset)
            limits = np.repeat(row_ends, np.diff(row_ends, prepend=0))
            starts, words = _possible_starts(letters, window)
            firsts, lasts, hashes = self._spans(letters, starts, words, limits)
            found.append((firsts + offset, lasts + offset, hashes))
            if self._has_numbers:
                chances.update(self._chances(letters, starts, words, limits))
        columns = map(np.concatenate, zip(*found, strict=True))
        return Candidates(pl.DataFrame(dict(zip(("start", "end", "hash"), columns, strict=True))), chances)

    def _spans(self, letters: RollingHashes, starts: Array, words: Array, limits: Array) -> tuple[Array, Array, Array]:
        """Return the start, end and hash of what passes the filters. A word's limit is the next text's first word."""
        reach = np.maximum(*(self._reach.take((head >> _HEAD_SHIFT).view(np.int64)) for head in letters.heads(starts)))
        near = np.flatnonzero(reach != 0)
        starts = starts[near]
        words = words[near]
        counts = np.minimum(np.searchsorted(letters.ends, starts + reach[near], side="right"), limits[words]) - words
        starts = np.repeat(starts, counts)
        words = np.repeat(words, counts)
        lasts = words + ranks_within(counts)
        hashes = letters.hashes(starts, letters.ends[lasts])
        passes = np.flatnonzero(self._filter.may_hold(hashes))
        words = words[passes]
        lasts = lasts[passes]
        return (
            letters.places[words] + starts[passes] - letters.starts[words],
            letters.places[lasts] + letters.ends[lasts] - letters.starts[lasts],
            hashes[passes] & ~_SEPARATOR_BITS,
        )

    def _chances(self, letters: RollingHashes, starts: Array, words: Array, limits: Array) -> dict[int, float]:
        """Add up, by length, the chance that each number of one or two groups of digits is a known one."""
        numbers = np.flatnonzero(letters.is_number.take(words))
        starts = starts[numbers]
        words = words[numbers]
        following = np.minimum(words + 1, len(letters.starts) - 1)
        has_second = letters.is_number[following] & (words + 1 < limits[words])
        lengths = np.concatenate([letters.ends[words] - starts, (letters.ends[following] - starts)[has_second]])
        starts = np.concatenate([starts, starts[has_second]])
        is_long = (lengths >= FEWEST_DIGITS) & (lengths <= _MOST_DIGITS)
        chances = self._density[lengths[is_long], letters.leading_digits(starts[is_long])].clip(max=_MOST_CHANCE)
        return dict(enumerate(np.bincount(lengths[is_long], chances).tolist()))

    def held(self, hashes: Array) -> Iterator[pl.DataFrame]:
        """Yield each way in which these hashes are held: its `position`, `origin`, `rank` and `separator`."""
        order = np.argsort(hashes)  # in order, each search finds most of its way in the processor's cache
        hashes = hashes[order]
        for segment in self._segments:
            first = np.searchsorted(segment.hashes, hashes)
            counts = np.searchsorted(segment.hashes, hashes | _SEPARATOR_BITS, side="right") - first
            at = np.repeat(first, counts) + ranks_within(counts)
            yield pl.DataFrame(
                {
                    "position": np.repeat(order, counts),
                    "origin": segment.origins[at],
                    "rank": self._ranks[segment.origins[at]],
                    "separator": segment.hashes[at] & _SEPARATOR_BITS,
                }
            )


def _possible_starts(letters: RollingHashes, points: Array) -> tuple[Array, Array]:
    """Return where a value may start, and in which word.

    Besides at a word, that is after the country code or the zeros with which a number is dialled.
    """
    count = int(np.searchsorted(letters.places, _STEP))  # the rest is the next window's
    numbers = np.flatnonzero(letters.is_number[:count])
    lengths = letters.ends[numbers] - letters.starts[numbers]
    places = letters.places[numbers]
    has_zero = points[places] == ord("0")
    has_plus = points[np.maximum(places - 1, 0)] == ord("+")
    skips = np.select([lengths > 15, has_plus, has_zero & (lengths > 11), has_zero, lengths >= 11], [0, 3, 5, 1, 2])
    skips = np.minimum(skips, lengths - 1)
    dialled = np.repeat(numbers, skips)
    starts = np.concatenate([letters.starts[:count], letters.starts[dialled] + ranks_within(skips) + 1])
    return starts, np.concatenate([np.arange(count), dialled])
