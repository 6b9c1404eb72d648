"""Lays a column's texts end to end as UTF-8, so that NumPy can read them and stretches can be cut or replaced."""

from functools import cached_property

import numpy as np
import polars as pl

from masking.arrays import Array, slices_of, starts_of


class JoinedTexts:
    """This holds texts without NULLs, each followed by a space. Every position counts bytes."""

    def __init__(self, texts: pl.Series) -> None:
        self._whole = pl.concat([texts, pl.Series(["" if len(texts) else " "])]).str.join(" ").cast(pl.Binary)
        sizes = texts.str.len_bytes().to_numpy().astype(np.int64)
        self.starts = starts_of(sizes + 1)
        self.ends = self.starts + sizes

    @cached_property
    def data(self) -> bytes:
        data: bytes = self._whole.item()
        return data

    @cached_property
    def has_backslash(self) -> bool:
        return b"\\" in self.data

    @property
    def octets(self) -> Array:
        return np.frombuffer(self.data, np.uint8)

    def between(self, starts: Array, ends: Array) -> pl.Series:
        return slices_of(self._whole, starts, ends - starts)

    def rewritten(self, starts: Array, ends: Array, replacements: pl.Series) -> pl.Series:
        """Return the texts with these stretches replaced. The stretches are in order, and do not overlap."""
        replacements = replacements.fill_null("").alias("")
        kept = self.between(np.append(0, ends), np.append(starts, self.ends[-1]))
        in_turn = np.empty(len(kept) + len(replacements), np.uint32)
        in_turn[::2] = np.arange(len(kept))
        in_turn[1::2] = np.arange(len(kept), len(in_turn))
        whole = pl.concat([kept, replacements], rechunk=True).gather(in_turn).str.join("")
        growth = replacements.str.len_bytes().to_numpy() - (ends - starts)
        moved = np.append(0, np.cumsum(growth))[np.append(np.searchsorted(starts, self.starts), len(starts))]
        return slices_of(whole.cast(pl.Binary), self.starts + moved[:-1], self.ends - self.starts + np.diff(moved))
