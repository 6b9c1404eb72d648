"""A set of keys that stays small and quick with millions of them."""

from collections.abc import Iterator

import polars as pl


class _SortedRuns:
    """Runs of similar length are merged, so that many small additions cost little more than one large one."""

    def __init__(self) -> None:
        self.runs: list[pl.Series] = []

    def contains(self, values: pl.Series) -> pl.Series:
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
    """Keys are texts. Those that spell a whole number are held as numbers, in half the room."""

    def __init__(self) -> None:
        self._numbers = _SortedRuns()
        self._texts = _SortedRuns()

    def __len__(self) -> int:
        return sum(len(run) for run in (*self._numbers.runs, *self._texts.runs))

    def contains(self, keys: pl.Series) -> pl.Series:
        if not self:
            return pl.repeat(False, len(keys), eager=True)
        return self._numbers.contains(_as_numbers(keys)) | self._texts.contains(keys)

    def add(self, keys: pl.Series) -> pl.Series:
        """Return which of the keys were new."""
        is_new = ~self.contains(keys)
        new = keys.filter(is_new).unique()
        numbers = _as_numbers(new)
        self._numbers.add(numbers.drop_nulls())
        self._texts.add(_unshared(new.filter(numbers.is_null())))
        return is_new

    def in_batches(self, size: int) -> Iterator[pl.Series]:
        for run in (*self._numbers.runs, *self._texts.runs):
            for start in range(0, len(run), size):
                yield run.slice(start, size).cast(pl.String)


def _as_numbers(keys: pl.Series) -> pl.Series:
    """A key such as 007 is no number, since it is not the key 7."""
    numbers = keys.cast(pl.Int64, strict=False)
    return numbers.set((numbers.cast(pl.String) != keys).fill_null(False), None)


def _unshared(texts: pl.Series) -> pl.Series:
    """A text that was cut from a batch would keep the whole batch in memory."""
    return texts + ""
