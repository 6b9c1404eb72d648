"""Lets a technique for text mask a binary column."""

from dataclasses import replace
from typing import Protocol

import numpy as np
import polars as pl

from masking.arrays import Characters, scattered, where
from masking.columns import ColumnKind, ColumnType
from masking.context import Context
from masking.documents.content import content_of
from masking.documents.format import DecompressionBudget
from masking.keys import KeyMaterial
from masking.technique import Technique

_CONTINUATION = "[89ab][0-9a-f]"
_TEXT = (
    rf"^\\x(?:[2-6][0-9a-f]|7[0-9a-e]|0[9ad]|(?:c[2-9a-f]|d[0-9a-f]|e0[ab][0-9a-f]|e[1-9a-cef]{_CONTINUATION}"
    rf"|ed[89][0-9a-f]|(?:f0[9ab][0-9a-f]|f[1-3]{_CONTINUATION}|f48[0-9a-f]){_CONTINUATION}){_CONTINUATION})*(?:00)*$"
)


class TextRule(Protocol):
    """This is the part of a masking step that is needed to mask the text inside a binary value."""

    @property
    def declaration(self) -> Technique: ...

    def apply(self, values: pl.Series, context: Context) -> pl.Series: ...

    def apply_inside(self, values: pl.Series, context: Context) -> pl.Series: ...


def as_text(column: ColumnType) -> ColumnType:
    return ColumnType(kind=ColumnKind.TEXT, is_array=column.is_array, max_length=column.max_length)


def _holds_no_text(cells: pl.Series) -> pl.Series:
    """Return which cells are bytes that are not UTF-8 text. SQLite also lets plain text into a binary column."""
    return (cells.str.starts_with("\\x") & ~cells.str.contains(_TEXT)).fill_null(False)


def texts_in(cells: pl.Series) -> pl.Series:
    """Return the UTF-8 text of each cell, without the zero bytes that fill a fixed width. Other cells stay."""

    def decode(some: pl.Series) -> pl.Series:
        return some.str.slice(2).str.decode("hex").cast(pl.String).str.strip_chars_end("\0")

    return where(cells, cells.str.contains(_TEXT), decode)


def random_bytes(cells: pl.Series, key: KeyMaterial) -> pl.Series:
    """Return other bytes for each cell, as many as it has."""
    sizes = (cells.str.len_bytes().to_numpy().astype(np.int64) - 2) // 2
    drawn = key.stream(key.digest(cells), sizes).astype(np.uint8)
    return "\\x" + Characters(np.frombuffer(drawn.tobytes().hex().encode(), np.uint8), 2 * sizes).to_series()


def mask_binary(cells: pl.Series, step: TextRule, context: Context) -> pl.Series:
    """Mask the text in binary cells. Bytes that hold nothing the technique can read become random bytes."""
    context = replace(context, type=as_text(context.type))
    is_opaque = _holds_no_text(cells).to_numpy()
    changes = []
    rows = np.flatnonzero(~is_opaque)
    if len(rows):
        changes.append((rows, _mask_texts(cells.gather(rows), step, context.take(rows))))
    rows = np.flatnonzero(is_opaque)
    is_readable = np.array([_can_read(step, cell) for cell in cells.gather(rows)], bool)
    readable = rows[is_readable]
    if len(readable):
        unlimited = replace(context.take(readable), type=ColumnType(kind=ColumnKind.TEXT))
        changes.append((readable, step.apply(cells.gather(readable), unlimited)))
    rest = rows[~is_readable]
    if len(rest) and not context.is_dry:
        context.stats.filled += len(rest)
        changes.append((rest, random_bytes(cells.gather(rest), context.base_key.derive("bytes"))))
    return scattered(cells, changes)


def _can_read(step: TextRule, cell: str) -> bool:
    technique = step.declaration
    if technique.finds or not technique.opens_documents:
        return technique.finds
    return content_of(bytes.fromhex(cell[2:]), DecompressionBudget(), takes_runs=False) is not None


def _mask_texts(cells: pl.Series, step: TextRule, context: Context) -> pl.Series:
    texts = texts_in(cells)
    results = step.apply(texts, context)
    # The column's limit counts bytes, where a technique counts characters.
    room = context.type.max_length
    if room and (is_too_long := results.str.len_bytes() > room).any():
        rows = np.flatnonzero(is_too_long.fill_null(False).to_numpy())
        tight = replace(context.take(rows), type=context.type.model_copy(update={"max_length": 1}))
        results = scattered(results, [(rows, step.apply_inside(texts.gather(rows), tight))])
    encoded = "\\x" + results.str.encode("hex")
    is_filled_up = cells.str.ends_with("00") & (cells.str.len_bytes() > encoded.str.len_bytes())
    filled = encoded.str.pad_end(pl.lit(cells.str.len_bytes()), "0").zip_with(is_filled_up.fill_null(False), encoded)
    return filled.zip_with(cells.str.starts_with("\\x").fill_null(False), results)
