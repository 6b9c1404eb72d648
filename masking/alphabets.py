"""Sorts every character into an alphabet, within which a shape-keeping mask may replace it.

The tables come from Unicode 3.2, the one version that Python freezes, so an upgrade changes no result.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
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
    """These arrays describe each character's alphabet, and are indexed by code point.

    Each punctuation mark, symbol and space is an alphabet by itself, so no mask changes it.
    """

    size: Array
    position: Array
    start: Array
    members: Array
    plain: Array
    """This is "0", "a" or "A", whichever starts the ASCII alphabet that is most like the character."""
    lower: Array


@cache
def alphabets(*, ascii_only: bool) -> Alphabets:
    count = 0x80 if ascii_only else 0x110000
    identity = np.arange(count, dtype=np.uint8 if ascii_only else np.uint32)
    size = np.ones(count, np.uint32)
    position = np.zeros(count, np.uint32)
    start = identity.astype(np.uint32)
    plain = identity.copy()
    lower = identity.copy()
    members = [identity]
    offset = count
    pairs = [([*map(ord, digits)], []), ([*map(ord, ascii_lowercase)], [*map(ord, ascii_uppercase)])]
    for small, capital in pairs if ascii_only else pairs + _other_alphabets():
        is_digit = unicode.category(chr(small[0])) == "Nd"
        for letters, like in ((small, "0" if is_digit else "a"), (capital, "A")):
            size[letters] = len(letters)
            position[letters] = np.arange(len(letters))
            start[letters] = offset
            plain[letters] = ord(like)
            lower[letters] = small[: len(letters)]
            members.append(np.array(letters, identity.dtype))
            offset += len(letters)
    return Alphabets(size, position, start, np.concatenate(members), plain, lower)


@cache
def in_code_page(code_page: str) -> Array:
    """Return, by code point, whether the code page has the character.

    A character that no mask changes counts as being in every code page.
    """
    is_held: Array = alphabets(ascii_only=False).size == 1
    characters = "".join(map(chr, range(0x10000)))
    held = set(characters.encode(code_page, "ignore").decode(code_page, "ignore"))
    is_held[[*map(ord, held)]] = True
    return is_held


@cache
def alphabets_within(code_page: str) -> Alphabets:
    """Return the alphabets, each cut down to the letters that the code page has."""
    table = alphabets(ascii_only=False)
    is_held = in_code_page(code_page)
    letters = np.flatnonzero(is_held & (table.size > 1))
    letters = letters[np.argsort(table.position[letters], kind="stable")]
    groups = [letters[table.start[letters] == start] for start in np.unique(table.start[letters])]
    lower = table.lower.copy()
    for group in groups:
        if not is_held[lower[group]].all():  # these capitals have no one alphabet of small letters here
            lower[group] = group
    return replace(_regrouped(table, groups), lower=lower)


@cache
def hexadecimal_alphabets() -> Alphabets:
    """Return alphabets for ASCII text in which hexadecimal digits stay so, and zeros stay where they are."""
    groups = (np.frombuffer(group, np.uint8) for group in (b"0", b"123456789", b"abcdef", b"ABCDEF"))
    return _regrouped(alphabets(ascii_only=True), groups)


def _regrouped(table: Alphabets, groups: Iterable[Array]) -> Alphabets:
    size = table.size.copy()
    position = table.position.copy()
    start = table.start.copy()
    members = [table.members]
    for group in groups:
        size[group] = len(group)
        position[group] = np.arange(len(group))
        start[group] = sum(map(len, members))
        members.append(group.astype(table.members.dtype))
    return replace(table, size=size, position=position, start=start, members=np.concatenate(members))


def _other_alphabets() -> list[tuple[list[int], list[int]]]:
    """Return each alphabet beyond ASCII, with its capitals in the same order if it has any."""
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
