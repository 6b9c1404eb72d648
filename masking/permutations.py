"""Permutes the numbers below a given size, in an order that the key decides."""

from functools import lru_cache

import numpy as np
import polars as pl

from masking import ff1
from masking.arrays import Array
from masking.keys import KeyMaterial


def permute(
    key: KeyMaterial, numbers: Array, sizes: Array | int, tweaks: Array | None = None, *, undo: bool = False
) -> Array:
    """Map each number to another below its size. Each tweak, a 64-bit word, picks another large map."""
    numbers = numbers.astype(np.uint64)
    limits = np.broadcast_to(np.asarray(sizes, np.uint64), numbers.shape)
    result = np.empty_like(numbers)
    if len(limits) and (limits != limits[0]).any():
        distinct = pl.Series(limits).unique().to_list()
    else:
        distinct = limits[:1].tolist()
    for size in distinct:
        rows = np.flatnonzero(limits == size) if len(distinct) > 1 else slice(None)
        if size < ff1.MIN_DOMAIN:
            cycle = _single_cycle(key, size)
            result[rows] = (np.argsort(cycle) if undo else cycle).take(numbers[rows].view(np.int64))
        else:
            result[rows] = _cycle_walk(
                key.derive(f"size {size}"), numbers[rows], size, None if tweaks is None else tweaks[rows], undo=undo
            )
    return result


def _cycle_walk(key: KeyMaterial, numbers: Array, size: int, tweaks: Array | None, *, undo: bool) -> Array:
    """Apply FF1 over the next power of two, again and again until the result is below the size (cycle walking)."""
    cipher = ff1.decrypt if undo else ff1.encrypt
    bits = (size - 1).bit_length()
    shift = np.uint64(bits - bits // 2)
    low = (np.uint64(1) << shift) - np.uint64(1)
    result = numbers.copy()
    outside = np.arange(len(numbers))
    while len(outside):
        current = result[outside]
        tweak = b"" if tweaks is None else tweaks[outside].astype(">u8").view(np.uint8).reshape(-1, 8)
        left, right = cipher(key, 2, bits, current >> shift, current & low, tweak)
        current = left << shift | right
        result[outside] = current
        outside = outside[current >= size]
    return result


@lru_cache(maxsize=64)
def _single_cycle(key: KeyMaterial, size: int) -> Array:
    """Return each number's successor in a keyed order of all of them, so that none maps to itself."""
    blocks = np.zeros((size, 2), "<u8")
    blocks[:, 0] = np.arange(size)
    # The low bits hold the number itself, which settles ties and lets a plain sort do.
    drawn = key.derive(f"cycle {size}").encrypt(blocks)[:, 0] << np.uint64(20) | blocks[:, 0]
    order = np.sort(drawn) & np.uint64(2**20 - 1)
    successors = np.empty(size, np.uint32)
    successors[order] = np.roll(order, -1)
    return successors
