"""The addresses and long numbers in a copy's unreplaced text, held as hashes in bounded memory."""

from math import sqrt

import numpy as np
import polars as pl

from masking.distinctive import emails_in, numbers_in, street_addresses, with_embedded, worth_searching

MOST_SUSPECTS = 2_000_000
_SCHEMA = pl.Schema({"hash": pl.UInt64, "place": pl.UInt32, "digits": pl.UInt32, "grouped": pl.Boolean})
_NONE = _SCHEMA.to_frame()
_DISTINCTIVE_DIGITS, _MANY = 9, 1000


def suspects_in(texts: pl.Series, place: int, *, streets: bool = False) -> pl.DataFrame:
    """An e-mail or street address has no `digits`."""
    if len(texts) > _MANY and texts.head(_MANY).n_unique() <= _MANY // 10:  # such as a status
        texts = texts.unique()
    if (texts := worth_searching(texts, streets=streets)).is_empty():
        return _NONE
    found, emails = [_NONE], emails_in(texts)
    for addresses in (
        with_embedded(emails) if len(emails) else emails,
        street_addresses(texts) if streets else texts.clear(),
    ):
        if len(addresses):
            found.append(pl.select(hash=addresses.unique().hash(), place=place, digits=0, grouped=False))
    if len(numbers := numbers_in(texts)):
        ending = pl.col("ending")
        found.append(numbers.select(hash=ending.hash(), place=place, digits=ending.str.len_bytes(), grouped="grouped"))
    return pl.concat(frame.cast(_SCHEMA) for frame in found)


class Suspects:
    def __init__(self) -> None:
        self._frames, self._rows = [_NONE], 0
        self.sampled_places: set[int] = set()

    def __bool__(self) -> bool:
        return bool(self._rows)

    def add(self, found: pl.DataFrame) -> None:
        if len(found):
            self._frames.append(found)
            self._rows += len(found)
        if self._rows > 2 * MOST_SUSPECTS:
            self.settle()

    def settle(self) -> pl.DataFrame:
        """All of them, by hash. Past the limit, each kind in each place keeps an equal share."""
        frame = pl.concat(self._frames).unique().sort("hash")
        if len(frame) > MOST_SUSPECTS:
            kind = ["place", "digits", "grouped"]
            sizes = frame.group_by(kind).len()
            share = _fair_share(np.sort(sizes["len"].to_numpy()).tolist())
            self.sampled_places |= set(sizes.filter(pl.col("len") > share)["place"])
            frame = frame.filter(pl.int_range(pl.len()).over(kind) < share)
        self._frames, self._rows = [frame], len(frame)
        return frame


def _fair_share(ascending: list[int]) -> int:
    room = MOST_SUSPECTS
    for done, size in enumerate(ascending):
        if size > (share := room // (len(ascending) - done)):
            return share
        room -= size
    return MOST_SUSPECTS


def by_chance(*, suspects: int, tested: int, digits: int, grouped: bool) -> float:
    """How many matches chance explains. Among a million order numbers, some equal a customer's SSN."""
    if not digits or (grouped and digits >= _DISTINCTIVE_DIGITS):
        return 0
    expected = suspects * tested / 10**digits
    return 0 if expected < 0.01 else min(1 + 3 * expected + 3 * sqrt(expected), suspects / 2)
