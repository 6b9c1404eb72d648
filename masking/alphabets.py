"""Sorts every character into an alphabet, within which a shape-keeping mask may replace it.

The tables come from Unicode 3.2, the one version that Python freezes, so an upgrade changes no result.
"""

from collections import defaultdict
from dataclasses import dataclass
from functools import cache
from string import ascii_lowercase, ascii_uppercase, digits
from unicodedata import ucd_3_2_0 as unicode

import numpy as np

from masking.arrays import Array

_SURROGATES = range(0xD800, 0xE000)
_SMALLEST_ALPHABET = 8
# Cuts that keep a result inside the code page of its original: Latin-1, and the 64 Russian letters.
_CUTS = (0x100, 0x410, 0x450, 0x10000)


@dataclass(frozen=True)
class Alphabets:
    """Arrays by code point. Punctuation, symbols and spaces are alphabets of one."""

    size: Array
    position: Array
    start: Array
    members: Array
    plain: Array
    """The first of 0-9, a-z or A-Z, whichever is most like the character."""
    lower: Array


@cache
def alphabets(*, ascii_only: bool) -> Alphabets:
    count = 0x80 if ascii_only else 0x110000
    identity = np.arange(count, dtype=np.uint8 if ascii_only else np.uint32)
    size, position = np.ones(count, np.uint32), np.zeros(count, np.uint32)
    start, plain, lower = identity.astype(np.uint32), identity.copy(), identity.copy()
    members, offset = [identity], count
    pairs = [([*map(ord, digits)], []), ([*map(ord, ascii_lowercase)], [*map(ord, ascii_uppercase)])]
    for small, capital in pairs if ascii_only else pairs + _other_alphabets():
        is_digit = unicode.category(chr(small[0])) == "Nd"
        for letters, like in ((small, "0" if is_digit else "a"), (capital, "A")):
            size[letters], position[letters], start[letters] = len(letters), np.arange(len(letters)), offset
            plain[letters], lower[letters] = ord(like), small[: len(letters)]
            members.append(np.array(letters, identity.dtype))
            offset += len(letters)
    return Alphabets(size, position, start, np.concatenate(members), plain, lower)


def _other_alphabets() -> list[tuple[list[int], list[int]]]:
    """Each alphabet beyond ASCII with its capitals in the same order, if it has any."""
    groups: dict[tuple[object, ...], list[int]] = defaultdict(list)
    names: dict[str, int] = {}
    for point in range(0x80, 0x110000):
        category = unicode.category(chr(point))
        if category in ("Cn", "Co"):
            # Unknown then, so it may be a letter now.
            groups["unknown", point >> 12].append(point)
        elif category[0] in "LMN" and point not in _SURROGATES:
            names[unicode.name(chr(point), f"UNNAMED {point}")] = point
    capital_of = {
        point: capital
        for name, point in names.items()
        if "SMALL LETTER" in name and (capital := names.get(name.replace("SMALL LETTER", "CAPITAL LETTER")))
    }
    capitals = set(capital_of.values())
    for name, point in names.items():
        if point not in capitals:
            kind = (unicode.category(chr(point)) == "Nd", unicode.category(chr(point))[0], point in capital_of)
            groups[kind, name.split()[0], sum(point >= cut for cut in _CUTS)].append(point)
    merged: dict[object, list[int]] = defaultdict(list)
    for group, points in groups.items():
        merged[group if len(points) >= _SMALLEST_ALPHABET else group[0]] += points
    return [(points, [capital_of[p] for p in points if p in capital_of]) for points in merged.values()]
