"""Rules out, with one bit for each, most of the hashes that an index does not hold."""

import numpy as np

from masking.arrays import Array

_BITS_FOR_A_HASH = 64
_FEWEST_PLACES = 20
_MOST_PLACES = 28


class HashFilter:
    """This has a bit for each beginning of a hash. It is kept small, so that it stays in the cache."""

    def __init__(self, count: int) -> None:
        """Make room for at least twice so many hashes."""
        self._places = min(max((2 * count * _BITS_FOR_A_HASH).bit_length(), _FEWEST_PLACES), _MOST_PLACES)
        self._bytes = np.zeros(2**self._places // 8, np.uint8)

    def has_room_for(self, count: int) -> bool:
        return self._places == _MOST_PLACES or count * _BITS_FOR_A_HASH <= 2**self._places

    def add(self, hashes: Array) -> None:
        while len(hashes):  # of several bits in one byte, an assignment sets only one
            at, flags = self._bits_of(hashes)
            self._bytes[at] |= flags
            hashes = hashes[self._bytes.take(at) & flags == 0]

    def may_hold(self, hashes: Array) -> Array:
        at, flags = self._bits_of(hashes)
        is_set: Array = self._bytes.take(at) & flags != 0
        return is_set

    def _bits_of(self, hashes: Array) -> tuple[Array, Array]:
        bits = (hashes >> np.uint64(64 - self._places)).view(np.int64)
        return bits >> 3, np.uint8(1) << (bits.astype(np.uint8) & 7)
