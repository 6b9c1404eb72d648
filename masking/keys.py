"""Defines the masking key, and the keyed randomness that every technique draws from."""

import hmac
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import polars as pl
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from masking.arrays import Array, Characters, ranks_within, utf8_bytes

DEFAULT_KEY = "default"
"""This is the name of the masking key of a job that names none."""
KEY_BYTES = 32
_DATA_BYTES = 12  # of a 16-byte block; the other four number the block
_PADDINGS = pl.Series(["\x01".ljust(_DATA_BYTES - used, "\0") for used in range(_DATA_BYTES)])


@dataclass(frozen=True)
class KeyMaterial:
    secret: bytes = field(repr=False)

    def derive(self, purpose: str) -> "KeyMaterial":
        return KeyMaterial(hmac.digest(self.secret, purpose.encode(), "sha256"))

    @property
    def fingerprint(self) -> str:
        return self.derive("fingerprint").secret[:8].hex()

    def cipher(self) -> Callable[[Array], Array]:
        """Return a function that encrypts each 16-byte row with AES, in one call. Only one thread may use it."""
        # ECB is the bare block cipher, from which FF1 and the functions below are built.
        encryptor = Cipher(algorithms.AES(self.secret), modes.ECB()).encryptor()  # noqa: S305

        def encrypt(blocks: Array) -> Array:
            source = np.ascontiguousarray(blocks)
            result = np.empty(source.nbytes + 16, np.uint8)
            encryptor.update_into(source.reshape(-1).view(np.uint8).data, result.data)
            return result[:-16].view(source.dtype).reshape(source.shape)

        return encrypt

    def encrypt(self, blocks: Array) -> Array:
        return self.cipher()(blocks)

    def digest(self, values: pl.Series) -> Array:
        """Return a keyed pseudorandom hash of each text, as two 64-bit words.

        It is Bernstein's protected counter sum. Unlike HMAC or CMAC it chains nothing, so two AES calls serve a whole
        column, however long its values are.
        """
        whole_blocks, rest = np.divmod(values.str.len_bytes().to_numpy(), np.uint32(_DATA_BYTES))
        counts = whole_blocks.astype(np.int64) + 1
        padded = values + _PADDINGS.gather(rest)
        blocks = np.empty((counts.sum(), 4), "<u4")
        blocks[:, :3] = utf8_bytes(padded).view("<u4").reshape(-1, 3)
        blocks[:, 3] = ranks_within(counts)
        sums = self.derive("inner").encrypt(blocks.view("<u8"))
        if len(blocks) > len(values):
            sums = np.bitwise_xor.accumulate(sums, axis=0, out=sums).take(np.cumsum(counts) - 1, axis=0)
            sums[1:] ^= sums[:-1].copy()
        return self.derive("outer").encrypt(sums)

    def hex_digest(self, values: pl.Series) -> pl.Series:
        digits = np.frombuffer(self.digest(values).tobytes().hex().encode(), np.uint8)
        return Characters(digits, np.full(len(values), 32)).to_series()

    def stream(self, seeds: Array, counts: Array) -> Array:
        """Return `counts[i]` pseudorandom 32-bit words for each two-word seed, end to end."""
        block_counts = (counts + 3) // 4
        blocks = np.repeat(seeds, block_counts, axis=0)
        ranks = ranks_within(block_counts)
        blocks[:, 0] ^= ranks.astype(np.uint64)
        words = self.derive("stream").encrypt(blocks).view("<u4").reshape(-1)
        if len(words) and (counts == counts[0]).all():
            return words.reshape(len(counts), -1)[:, : counts[0]].reshape(-1)
        wanted: Array = words[ranks_within(block_counts * 4) < np.repeat(counts, block_counts * 4)]
        return wanted
