"""Reduces a corpus to its letters and digits, so that two spellings of one value have one hash."""

import secrets
import unicodedata
from functools import cache

import numpy as np

from masking.arrays import Array

_OTHER, _SMALL, _CAPITAL, _DIGIT, _SIGN = range(5)
_WITHOUT_SPACES = ("CJK", "HIRAGANA", "KATAKANA", "HANGUL", "THAI", "LAO", "KHMER", "MYANMAR")
# The key of the hashes. It never leaves this process, and no masked value depends on it.
_BASE = secrets.randbits(61) << 3 | 5
_MIXER = np.uint64(secrets.randbits(64) | 1)
_USUAL_SIZE = 2**18


def _class_of(character: str) -> int:
    if character.isdecimal():
        return _DIGIT
    if not character.isalpha():
        return _OTHER
    if unicodedata.name(character, "").startswith(_WITHOUT_SPACES):
        return _SIGN
    return _CAPITAL if character.isupper() else _SMALL


@cache
def _read(point: int) -> tuple[int, int]:
    """Return a character's class, and the small letter without accents that it counts as."""
    character = chr(point)
    kind = _class_of(character)
    plain = character if kind == _SIGN else unicodedata.normalize("NFKD", character.lower())[0]
    return kind, ord(plain)


_ASCII = np.array([_read(point) for point in range(128)], np.uint8).T.copy()


def _classes_and_letters(points: Array) -> tuple[Array, Array]:
    if points.itemsize == 1:
        return _ASCII[0].take(points), _ASCII[1].take(points)
    table = np.zeros((2, max(int(points.max()) + 1, 128)), np.uint32)
    table[:, :128] = _ASCII
    for point in np.unique(points[points >= 128]).tolist():
        table[:, point] = _read(point)
    return table[0].take(points).astype(np.uint8), table[1].take(points)


def _powers_of(base: int, size: int) -> Array:
    factors = np.full(size, base, np.uint64)
    factors[0] = 1
    return np.cumprod(factors)


@cache
def _usual_powers() -> tuple[Array, Array]:
    return _powers_of(_BASE, _USUAL_SIZE + 1), _powers_of(pow(_BASE, -1, 2**64), _USUAL_SIZE + 1)


class RollingHashes:
    """This holds the letters and digits of a text, and hashes any stretch of them in constant time.

    A word is a run of letters or of digits. A capital after a small letter starts another.

    The hash is a polynomial in a secret base, so that of any stretch follows from two running sums.
    """

    MOST_CHARACTERS = _USUAL_SIZE

    def __init__(self, points: Array) -> None:
        classes, letters = _classes_and_letters(points)
        self.places = np.flatnonzero(classes)
        """These are the positions of the letters and digits among all the characters."""
        classes = classes.take(self.places)
        self._letters = letters.take(self.places)
        self._powers, self._inverses = _usual_powers()
        self._sums = np.zeros(len(classes) + 1, np.uint64)
        np.cumsum(self._letters * self._powers[: len(classes)], out=self._sums[1:])

        is_start = np.ones(len(classes), bool)
        goes_on = (classes[1:] == classes[:-1]) | ((classes[1:] == _SMALL) & (classes[:-1] == _CAPITAL))
        is_start[1:] = (np.diff(self.places) > 1) | ~goes_on | (classes[1:] == _SIGN)
        self.starts = np.flatnonzero(is_start)
        self.ends = np.append(self.starts[1:], len(classes))[: len(self.starts)]
        self.is_number = classes.take(self.starts) == _DIGIT

    def hashes(self, starts: Array, ends: Array) -> Array:
        """Return the hash of each stretch of letters. A stretch is cut off at the last letter."""
        sums = self._sums.take(ends, mode="clip") - self._sums.take(starts)
        plain = sums * self._inverses.take(starts)
        mixed: Array = (plain ^ plain >> np.uint64(32)) * _MIXER
        return mixed

    def leading_digits(self, starts: Array) -> Array:
        """Return the number that the first three digits at each place spell."""
        digits = [self._letters.take(starts + step, mode="clip").astype(np.int64) - ord("0") for step in range(3)]
        leading: Array = (digits[0] * 100 + digits[1] * 10 + digits[2]).clip(0, 999)
        return leading
