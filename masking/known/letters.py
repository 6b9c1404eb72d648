"""Reduces a corpus to its letters and digits, so that two spellings of one value have one hash."""

import secrets
import unicodedata
from functools import cache

import numpy as np

from masking.arrays import Array, translated
from masking.inspection.corpus import edges_of_words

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
_ASCII_LETTERS = _ASCII[1].tobytes().ljust(256)
_ASCII_OTHERS = bytes(np.flatnonzero(_ASCII[0] == _OTHER).tolist())


def _classes_and_letters(points: Array) -> tuple[Array, Array]:
    """Return the class of every character, and the letters and digits alone."""
    if points.itemsize == 1:
        kept = points.tobytes().translate(_ASCII_LETTERS, _ASCII_OTHERS)
        return translated(points, _ASCII[0]), np.frombuffer(kept, np.uint8)
    others = np.flatnonzero(points >= 128)
    distinct, numbers = np.unique(points[others], return_inverse=True)
    read = np.array([_read(point) for point in distinct.tolist()], np.uint32).reshape(-1, 2)
    narrow = points.astype(np.uint8)
    classes = translated(narrow, _ASCII[0]).copy()
    classes[others] = read[numbers, 0]
    letters = translated(narrow, _ASCII[1]).astype(np.uint32)
    letters[others] = read[numbers, 1]
    return classes, letters[classes != _OTHER]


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
        classes, self._letters = _classes_and_letters(points)
        self._powers, self._inverses = _usual_powers()
        self._sums = np.zeros(len(self._letters) + 1, np.uint64)
        np.multiply(self._letters, self._powers[: len(self._letters)], out=self._sums[1:])
        np.cumsum(self._sums, out=self._sums)

        goes_on = (classes[1:] == classes[:-1]) | ((classes[1:] == _SMALL) & (classes[:-1] == _CAPITAL))
        self.places, after = edges_of_words(classes != _OTHER, ~goes_on | (classes[1:] == _SIGN))
        """This is where each word begins among all the characters. Its start and end count only letters and digits."""
        lengths = after - self.places
        self.ends = np.cumsum(lengths)
        self.starts = self.ends - lengths
        self.is_number = classes.take(self.places) == _DIGIT

    def heads(self, starts: Array) -> tuple[Array, Array]:
        """Return quick hashes, fit only for a filter, of the four and of the eight letters at each place."""
        padded = np.append(self._letters.astype(np.uint8, copy=False), np.zeros(8, np.uint8))
        eights = np.ndarray(len(self._letters), "<u8", padded, strides=(1,))[starts]
        return (eights & np.uint64(2**32 - 1)) * _MIXER, eights * _MIXER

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
