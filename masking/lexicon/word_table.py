"""Gives each of many words a number, and looks up a column of words at once."""

import numpy as np
import polars as pl

from masking.arrays import Array

_EMPTY = np.iinfo(np.uint64).max


class WordTable:
    """This is a hash table with linear probing. A join would read the whole list for every few words."""

    def __init__(self, words: pl.Series, flags: Array) -> None:
        """Store each word's flags. A word that is listed twice gets the flags of both entries."""
        hashes = words.hash().to_numpy()
        order = np.argsort(hashes)
        hashes = hashes[order]
        firsts = np.flatnonzero(np.append(True, hashes[1:] != hashes[:-1]))
        hashes = hashes[firsts]
        bits = len(hashes).bit_length() + 1
        self._shift = np.uint64(64 - bits)
        # In the order of their hashes, each word takes its own slot or else the next free one.
        ranks = np.arange(len(hashes))
        slots = np.maximum.accumulate(self._slots_of(hashes) - ranks) + ranks
        size = max(2**bits, int(slots[-1]) + 1) + 1
        self._hashes = np.full(size, _EMPTY)
        self._hashes[slots] = hashes
        self._flags = np.zeros(size, flags.dtype)
        self._flags[slots] = np.bitwise_or.reduceat(flags[order], firsts)

    def _slots_of(self, hashes: Array) -> Array:
        return (hashes >> self._shift).view(np.int64)

    def flags_of(self, words: pl.Series) -> Array:
        """Return each word's flags, with 0 for a word that the table lacks."""
        wanted = words.hash().to_numpy()
        slots = self._slots_of(wanted)
        found = self._hashes.take(slots)
        searching = np.flatnonzero(found < wanted)
        while len(searching):
            slots[searching] += 1
            found[searching] = self._hashes.take(slots[searching])
            searching = searching[found[searching] < wanted[searching]]
        flags: Array = self._flags.take(slots) * (found == wanted)
        return flags
