"""Finds the leaves of JSON documents that differ from one another in nothing else, without reading their tokens."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import polars as pl

from masking.arrays import Array, ranks_within, starts_of, translated
from masking.documents.json_tokens import JsonTokens, Token, UnbalancedJson, counts_by_text, quotes_in
from masking.joined import JoinedTexts

FEWEST_QUOTES = 50_000
"""Documents of one shape must have so many quotes together. Fewer are read as quickly one by one."""
_MOST_SHAPES = 8
_BARE = "^(?:[-+.0-9eE]+|true|false)$"
_IS_NO_NUMERAL = np.array([chr(byte) not in "-+.0123456789eE" for byte in range(256)], np.uint8)
_FIRST_BYTES = np.array([256**count - 1 for count in range(9)], np.uint64)


@dataclass(frozen=True)
class Shape:
    """These documents are the model with other leaves. The starts and ends have a row a leaf, and omit quotes."""

    model: JsonTokens
    rows: Array
    starts: Array
    ends: Array


def common_shapes(documents: pl.Series, joined: JoinedTexts) -> Iterator[Shape]:
    """Yield large groups of documents that have one shape. No document is in two."""
    quotes = quotes_in(joined)
    counts = counts_by_text(quotes, joined)
    firsts = starts_of(counts)
    is_left = np.ones(len(counts), bool)
    for _ in range(_MOST_SHAPES):
        frequencies = np.bincount(counts[is_left])
        totals = np.arange(len(frequencies)) * frequencies * (frequencies > 1)
        if totals.max(initial=0) < FEWEST_QUOTES:
            return
        count = totals.argmax()
        rows = np.flatnonzero(is_left & (counts == count))
        with suppress(UnbalancedJson):
            model = JsonTokens(documents.slice(rows[len(rows) // 2], 1))
            shape = _like(model, rows, quotes, firsts[rows], joined)
            if len(shape.rows) * count >= FEWEST_QUOTES:
                rows = shape.rows
                yield shape
        is_left[rows] = False


def _like(model: JsonTokens, rows: Array, quotes: Array, firsts: Array, joined: JoinedTexts) -> Shape:
    """Return those documents that have the model's shape. Each has as many `quotes` as it, from one of `firsts` on."""
    leaves = np.flatnonzero(model.kinds >= Token.BARE)
    own_starts, own_ends = model.spans(leaves)
    own_gaps = np.append(0, own_ends)
    sizes = np.append(own_starts, model.joined.ends) - own_gaps

    # A leaf ends, and a gap begins, as far before the next quote or the document's end as in the model.
    own_anchors = np.append(quotes_in(model.joined), model.joined.ends)
    after = np.searchsorted(own_anchors, own_ends)
    gaps = np.empty((len(sizes), len(rows)), np.int64)
    gaps[0] = joined.starts[rows]
    ends = gaps[1:]
    quotes.take(firsts + after[:, None], mode="clip", out=ends)
    ends[after == len(own_anchors) - 1] = joined.ends[rows]
    ends -= (own_anchors[after] - own_ends)[:, None]
    starts = gaps[:-1] + sizes[:-1, None]

    # The gaps must be the model's. They then hold all the quotes, so that no leaf has one.
    fits = (starts <= ends).all(axis=0) & (gaps[-1] + sizes[-1] == joined.ends[rows])
    rows, gaps, starts = _only(fits, rows, gaps, starts)
    eights = _eights(joined)
    is_alike = _bytes_at(eights, gaps, sizes) == _bytes_at(_eights(model.joined), own_gaps[:, None], sizes)
    rows, starts, ends = _only(is_alike.all(axis=0), rows, starts, gaps[1:])
    bare = np.flatnonzero(model.kinds[leaves] == Token.BARE)
    is_bare = _are_bare(joined, eights, starts[bare].ravel(), ends[bare].ravel())
    fits = np.all(is_bare.reshape(len(bare), len(rows)), axis=0)
    return Shape(model, *_only(fits, rows, starts, ends))


def _only(is_kept: Array, *arrays: Array) -> tuple[Array, ...]:
    """Keep some documents in arrays whose last axis has an entry for each."""
    return arrays if is_kept.all() else tuple(array.compress(is_kept, axis=-1) for array in arrays)


def _eights(joined: JoinedTexts) -> Array:
    """Return, for each place in the texts, the eight bytes from there on as one number."""
    return np.ndarray(len(joined.data), "<u8", joined.data + bytes(8), strides=(1,))


def _are_bare(joined: JoinedTexts, eights: Array, starts: Array, ends: Array) -> Array:
    """Return which stretches are a number, true or false. Short numbers are told without cutting them out."""
    sizes = ends - starts
    strays = translated(eights[starts].view(np.uint8), _IS_NO_NUMERAL).view("<u8")
    is_bare: Array = (strays & _FIRST_BYTES.take(sizes, mode="clip") == 0) & (sizes > 0) & (sizes <= 8)
    others = np.flatnonzero(~is_bare)
    if len(others):
        is_bare[others] = joined.between(starts[others], ends[others]).str.contains(_BARE).to_numpy()
    return is_bare


def _bytes_at(eights: Array, starts: Array, sizes: Array) -> Array:
    """Return the bytes of stretches, eight to a number. `starts` has a row for each of the sizes."""
    counts = -(-sizes // 8)
    stretches = np.repeat(np.arange(len(sizes)), counts)
    offsets = 8 * ranks_within(counts)
    places = starts[stretches]
    places += offsets[:, None]
    found: Array = eights[places]
    found &= _FIRST_BYTES[np.minimum(sizes[stretches] - offsets, 8), None]
    return found
