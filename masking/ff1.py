"""Implements the FF1 encryption of NIST SP 800-38G over arrays, with one AES call for each round."""

from collections.abc import Callable

import numpy as np

from masking.arrays import Array
from masking.keys import KeyMaterial

ROUNDS = 10
MIN_DOMAIN = 1_000_000


def encrypt(
    key: KeyMaterial, radix: int, length: int, left: Array, right: Array, tweak: Array | bytes = b""
) -> tuple[Array, Array]:
    """Encrypt numerals of `length` digits, each given as the numbers that its two halves spell.

    The left half has `length // 2` digits. A half must be under 2**64 in radix 2, else under 2**56.
    The tweak is one for all, or a row of bytes for each numeral.
    """
    add_round = _round_function(key, radix, length, tweak, len(left))
    for number in range(ROUNDS):
        left, right = right, add_round(number, left, right)
    return left, right


def decrypt(
    key: KeyMaterial, radix: int, length: int, left: Array, right: Array, tweak: Array | bytes = b""
) -> tuple[Array, Array]:
    """Undo `encrypt`, for halves under 2**63."""
    add_round = _round_function(key, radix, length, tweak, len(left))
    for number in reversed(range(ROUNDS)):
        modulus = np.uint64(radix ** ((length + number % 2) // 2))
        added = add_round(number, np.zeros_like(left), left)
        left, right = (right + modulus - added) % modulus, left
    return left, right


def _round_function(
    key: KeyMaterial, radix: int, length: int, tweak: Array | bytes, count: int
) -> Callable[[int, Array, Array], Array]:
    """Return a function that adds to one half what a round makes of the other."""
    if radix**length < MIN_DOMAIN:
        raise ValueError("FF1 is not secure on fewer than a million values.")
    half_lengths = (length // 2, length - length // 2)
    half_bytes = ((radix ** half_lengths[1] - 1).bit_length() + 7) // 8
    tweaks = np.frombuffer(tweak, np.uint8).reshape(1, -1) if isinstance(tweak, bytes) else tweak
    fixed = _fixed_part(key, radix, length, tweaks, half_bytes)
    high, low = (np.ascontiguousarray(word) for word in fixed.view("<u8").T)
    blocks = np.empty((count, 2), "<u8")
    cipher = key.cipher()

    def add_round(number: int, half: Array, other: Array) -> Array:
        numbered = np.frombuffer((number << 8 * half_bytes).to_bytes(16), "<u8")
        np.bitwise_xor(high, numbered[0], out=blocks[:, 0])
        np.bitwise_xor(other.byteswap(), low ^ numbered[1], out=blocks[:, 1])
        return _add(half, cipher(blocks), 4 * ((half_bytes + 3) // 4) + 4, radix ** half_lengths[number % 2])

    return add_round


def _fixed_part(key: KeyMaterial, radix: int, length: int, tweaks: Array, half_bytes: int) -> Array:
    """Return CBC-MAC's input to its last block, leaving out the round number and the half."""
    size = tweaks.shape[1]
    header = bytes([1, 2, 1, *radix.to_bytes(3), ROUNDS, length // 2 % 256, *length.to_bytes(4), *size.to_bytes(4)])
    message = np.zeros((len(tweaks), (size + half_bytes + 16) // 16 * 16), np.uint8)
    message[:, :size] = tweaks
    state: Array = np.frombuffer(header, np.uint8).reshape(1, 16)
    for start in range(0, message.shape[1], 16):
        state = key.encrypt(state) ^ message[:, start : start + 16]
    return state


def _add(half: Array, blocks: Array, used_bytes: int, modulus: int) -> Array:
    """Add to each half the number in its block's first bytes, modulo `modulus`."""
    if modulus & (modulus - 1) == 0:
        last_word = np.ndarray(len(blocks), ">u8", blocks, offset=used_bytes - 8, strides=16)
        total: Array = last_word.astype(np.uint64)
        total += half
        total &= np.uint64(modulus - 1)
        return total
    remainder = np.zeros(len(blocks), np.uint64)
    for byte in blocks.view(np.uint8).T[:used_bytes]:
        remainder = (remainder << np.uint64(8) | byte) % np.uint64(modulus)
    return (half + remainder) % np.uint64(modulus)
