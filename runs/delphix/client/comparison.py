"""Compares a table with what the engine made of it, by hashes. Its rows may come back in any order."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from math import sqrt

import numpy as np
import polars as pl

from connections.catalogue import Column
from masking.arrays import Array
from masking.columns import ColumnKind
from masking.distinctive import SHAPES
from masking.info_types import InfoType
from rules.treatment import TreatedTable

MOST_UNCHANGED = 0.01
_FEWEST_NUMBERS = 5_000_000
"""An engine may draw no more than a number's last seven digits, so some of its numbers are real by chance."""


class TableHashes:
    """This holds the hashes of one table's rows, either as extracted or as the engine returned them."""

    def __init__(self, treated: TreatedTable) -> None:
        self._treated = treated
        self.rows = 0
        self.nulls = Counter[str]()
        self.empties = Counter[str]()
        self.sums = Counter[str]()
        self._kept: list[Array] = [np.zeros(0, np.uint64)]
        self._masked: dict[str, list[Array]] = defaultdict(lambda: [np.zeros(0, np.uint64)])

    def add(self, frame: pl.DataFrame) -> None:
        together = np.zeros(frame.height, np.uint64)
        for (column, how), values in zip(self._treated.columns, frame.iter_columns(), strict=True):
            self.nulls[column.name] += values.null_count()
            self.empties[column.name] += int((values == "").sum())
            if how.masks:
                normalised = _normalised(values, column)
                self._masked[column.name].append(
                    np.where((normalised == "").to_numpy(), np.uint64(0), normalised.hash())
                )
            else:
                hashes = values.fill_null("").hash().to_numpy()
                self.sums[column.name] = (self.sums[column.name] + int(hashes.sum())) % 2**64
                together = _mixed(together + hashes)
        self._kept.append(together)
        self.rows += frame.height

    @property
    def kept(self) -> Array:
        """Return one hash for each row, of all its kept values."""
        self._kept = self._kept if len(self._kept) == 1 else [np.concatenate(self._kept)]
        return self._kept[0]

    def masked(self, name: str) -> Array:
        """Return the hashes of a masked column, with 0 where there is nothing to mask."""
        return np.concatenate(self._masked[name])

    def whole_rows(self) -> Array:
        return sum((_salted(self.masked(name), name) for name in list(self._masked)), self.kept)


def _normalised(values: pl.Series, column: Column) -> pl.Series:
    """Normalise values, so that one that is only spelt another way does not count as changed."""
    if column.kind != ColumnKind.TEXT:
        values = values.str.replace(r"(?:[ T]00:00:00)?(?:\.0+)?$", "").str.replace(r"(\.[0-9]*[1-9])0+$", "${1}")
    return values.fill_null("").str.to_lowercase().str.replace_all(r"[^\pL\pN]+", "").str.replace("^0+$", "")


def _mixed(hashes: Array, seed: int = 0) -> Array:
    return pl.Series(hashes).hash(seed).to_numpy()


def _salted(hashes: Array, name: str) -> Array:
    return _mixed(hashes, pl.Series([name]).hash().item())


def _unique_rows(hashes: Array) -> tuple[Array, Array]:
    values, rows, counts = np.unique(hashes, return_index=True, return_counts=True)
    return values[counts == 1], rows[counts == 1]


def _pairs(before: Array, after: Array) -> tuple[Array, Array]:
    """Pair the rows whose hash occurs exactly once on each side. Return their positions on both."""
    ours, our_rows = _unique_rows(before)
    theirs, their_rows = _unique_rows(after)
    _, in_ours, in_theirs = np.intersect1d(ours, theirs, assume_unique=True, return_indices=True)
    return our_rows[in_ours], their_rows[in_theirs]


def _beyond_chance(before: Array, after: Array) -> tuple[int, float]:
    """Return how many pairs are equal, and how many may be by chance, as when a state is drawn from fifty."""
    before, after = before[before != 0], after[before != 0]
    same = int((before == after).sum())
    if not same:
        return 0, 0
    (ours, our_counts), (theirs, their_counts) = (np.unique(side, return_counts=True) for side in (before, after))
    _, in_ours, in_theirs = np.intersect1d(ours, theirs, assume_unique=True, return_indices=True)
    expected = (int(our_counts[in_ours] @ their_counts[in_theirs]) - same) / max(len(before) - 1, 1)
    return same, expected + 4 * sqrt(expected * max(1 - expected / len(before), 0))


class Comparison:
    """This compares a table before and after the engine. Both sides must have the same number of rows."""

    def __init__(self, before: TableHashes, after: TableHashes) -> None:
        self._before = before
        self._after = after
        self._rows = before.whole_rows(), after.whole_rows()
        self._by_kept = _pairs(before.kept, after.kept)
        self._is_in_order = np.array_equal(before.kept, after.kept)
        self.keeps_rows_together = self._is_in_order or np.array_equal(np.sort(before.kept), np.sort(after.kept))
        self.is_paired = 2 * len(self._by_kept[0]) >= before.rows or (
            self._is_in_order and len(np.unique(before.kept)) > 1
        )

    def filled(self, name: str) -> int:
        return int(np.count_nonzero(self._before.masked(name)))

    def is_same(self, name: str) -> bool:
        """Tell whether every value of the column is still there, beside the same kept values."""
        before, after = (np.sort(side.kept + side.masked(name)) for side in (self._before, self._after))
        return bool(self.filled(name)) and np.array_equal(before, after)

    def unchanged(self, name: str, holds: InfoType | None) -> tuple[int, bool]:
        """Return the most values that any way of pairing rows finds unchanged, and whether they are too many."""
        found = list(self._estimates(name, holds))
        allowed = MOST_UNCHANGED * self.filled(name)
        too_many = [same for same, by_chance in found if same > allowed + by_chance]
        return max(too_many or [same for same, _ in found]), bool(too_many)

    def _estimates(self, name: str, holds: InfoType | None) -> Iterator[tuple[int, float]]:
        before = self._before.masked(name)
        after = self._after.masked(name)
        by_all_others = _pairs(self._rows[0] - _salted(before, name), self._rows[1] - _salted(after, name))
        for ours, theirs in (self._by_kept, by_all_others):
            yield _beyond_chance(before[ours], after[theirs])
        if self._is_in_order:
            yield _beyond_chance(before, after)
        if holds in SHAPES:  # it names a person in whichever row it stands
            by_chance = 0 if holds == InfoType.EMAIL_ADDRESS else min(len(before) / _FEWEST_NUMBERS, 0.5) * len(before)
            yield int(pl.Series(before[before != 0]).is_in(pl.Series(after).implode()).sum()), by_chance
