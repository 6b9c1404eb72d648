"""A set of keys that stays small and quick with millions of them."""

from collections.abc import Iterator

import numpy as np
import polars as pl

_UUID = r"\A[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\z"
_UUID_GROUPS = ((0, 8), (8, 4), (12, 4), (16, 4), (20, 12))
_BYTES_BESIDE_A_TEXT = 16
_WORTH_SORTING = 100


class _SortedRuns:
    """Runs of similar length are merged, so that many small additions cost little more than one large one."""

    def __init__(self) -> None:
        self.runs: list[pl.Series] = []

    def contains(self, values: pl.Series) -> pl.Series:
        if not self.runs or len(values) < _WORTH_SORTING or values.is_sorted():
            return self._search(values)
        order = values.arg_sort()  # searches in order find their memory in the cache, and take a tenth of the time
        found = np.empty(len(values), bool)
        found[order.to_numpy()] = self._search(values.gather(order)).to_numpy()
        return pl.Series(found)

    def _search(self, values: pl.Series) -> pl.Series:
        found = pl.repeat(False, len(values), eager=True)
        for run in self.runs:
            places = run.search_sorted(values).clip(upper_bound=len(run) - 1)
            found |= (run.gather(places) == values).fill_null(False)
        return found

    def add(self, new: pl.Series) -> None:
        if new.is_empty():
            return
        while self.runs and len(self.runs[-1]) <= 2 * len(new):
            new = pl.concat([self.runs.pop(), new])
        self.runs.append(new.rechunk().sort())


class KeySet:
    """Keys are texts, or else all are hashes of 128 bits.

    A text that spells a whole number or a UUID is held as a number, in a fraction of the room.
    """

    def __init__(self) -> None:
        self._numbers = _SortedRuns()
        self._uuids = _SortedRuns()
        self._texts = _SortedRuns()
        self._count = 0
        self.size = 0
        """About how many bytes the keys take."""

    def __len__(self) -> int:
        return self._count

    def contains(self, keys: pl.Series) -> pl.Series:
        if keys.dtype == pl.UInt128:
            return self._uuids.contains(keys)
        found = self._texts.contains(keys)
        if self._numbers.runs:
            found |= self._numbers.contains(_as_numbers(keys))
        if self._uuids.runs:
            found |= self._uuids.contains(_as_uuids(keys))
        return found

    def add(self, keys: pl.Series) -> pl.Series:
        """Return which of the keys were new. None may be NULL."""
        is_new = ~self.contains(keys)
        others = keys.filter(is_new)
        if keys.dtype == pl.UInt128:
            self._add_to(self._uuids, others.unique())
            return is_new
        for runs, convert in ((self._numbers, _as_numbers), (self._uuids, _as_uuids)):
            if len(others):
                converted = convert(others)
                self._add_to(runs, converted.drop_nulls().unique())
                others = others.filter(converted.is_null())
        if len(others):
            self._add_to(self._texts, _unshared(others.unique()))
        return is_new

    def _add_to(self, runs: _SortedRuns, new: pl.Series) -> None:
        runs.add(new)
        self._count += len(new)
        self.size += int(new.estimated_size())
        if runs is self._texts:
            self.size += _BYTES_BESIDE_A_TEXT * len(new)

    def in_batches(self, size: int) -> Iterator[pl.Series]:
        for held in (self._numbers, self._uuids, self._texts):
            if held.runs:
                keys = pl.concat(held.runs, rechunk=False)
                for start in range(0, len(keys), size):
                    some = keys.slice(start, size)
                    yield _spelt_uuids(some) if held is self._uuids else some.cast(pl.String)


def _as_numbers(keys: pl.Series) -> pl.Series:
    """A key such as 007 is no number, since it is not the key 7."""
    numbers = keys.cast(pl.Int64, strict=False)
    is_respelt = (numbers.cast(pl.String) != keys).fill_null(False)
    return numbers.set(is_respelt, None) if is_respelt.any() else numbers


def _as_uuids(keys: pl.Series) -> pl.Series:
    digits = pl.when(pl.first().str.contains(_UUID)).then(pl.first().str.replace_all("-", "", literal=True))
    return keys.to_frame().select(digits.str.decode("hex").bin.reinterpret(dtype=pl.UInt128, endianness="big"))[:, 0]


def _spelt_uuids(numbers: pl.Series) -> pl.Series:
    base = pl.Series([2**64], dtype=pl.UInt128)
    halves = np.column_stack([half.cast(pl.UInt64).to_numpy() for half in (numbers // base, numbers % base)])
    digits = np.frombuffer(halves.astype(">u8").tobytes().hex().encode(), dtype="S32")
    groups = (pl.first().cast(pl.String).str.slice(start, length) for start, length in _UUID_GROUPS)
    return pl.Series(digits).to_frame().select(pl.concat_str(groups, separator="-")).to_series()


def _unshared(texts: pl.Series) -> pl.Series:
    """A text that was cut from a batch would keep the whole batch in memory."""
    return texts + ""
