"""Finds the leaves of JSON documents that differ from one another in nothing else, without reading their tokens."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import polars as pl

from masking.arrays import Array, ranks_within, starts_of
from masking.documents.json_tokens import JsonTokens, Token, UnbalancedJson, counts_by_text, quotes_in
from masking.joined import JoinedTexts

FEWEST_QUOTES = 50_000
"""Documents of one shape must have so many quotes together. Fewer are read as quickly one by one."""
_MOST_SHAPES = 8
_BARE = "^(?:[-+.0-9eE]+|true|false)$"
_FIRST_BYTES = np.array([256**count - 1 for count in range(9)], np.uint64)


@dataclass(frozen=True)
class Shape:
    """These documents are the model with other leaves. The starts and ends have a row for each, and omit quotes."""

    model: JsonTokens
    rows: Array
    starts: Array
    ends: Array


def common_shapes(documents: pl.Series, joined: JoinedTexts) -> Iterator[Shape]:
    """Yield large groups of documents that have one shape. No document is in two."""
    quotes = quotes_in(joined)
    counts = counts_by_text(quotes, joined)
    firsts = starts_of(counts)
    left = np.arange(len(counts))
    for _ in range(_MOST_SHAPES):
        sizes, frequencies = np.unique(counts[left], return_counts=True)
        totals = sizes * frequencies * (frequencies > 1)
        if totals.max(initial=0) < FEWEST_QUOTES:
            return
        count = sizes[totals.argmax()]
        rows = left[counts[left] == count]
        own_quotes = quotes.take(firsts[rows, None] + np.arange(count))
        anchors = np.column_stack([joined.starts[rows] - 1, own_quotes, joined.ends[rows]])
        with suppress(UnbalancedJson):
            shape = _like(JsonTokens(documents.slice(rows[len(rows) // 2], 1)), rows, anchors, joined)
            if len(shape.rows) * count >= FEWEST_QUOTES:
                rows = shape.rows
                yield shape
        left = np.setdiff1d(left, rows, assume_unique=True)


def _like(model: JsonTokens, rows: Array, anchors: Array, joined: JoinedTexts) -> Shape:
    """Return those documents that have the model's shape. A document's anchors are its quotes and its two ends."""
    leaves = np.flatnonzero(model.kinds >= Token.BARE)
    own_starts, own_ends = model.spans(leaves)
    own_anchors = np.concatenate([[-1], quotes_in(model.joined), model.joined.ends])
    before = np.searchsorted(own_anchors, own_starts) - 1
    after = np.searchsorted(own_anchors, own_ends)
    starts = anchors.take(before, axis=1) + (own_starts - own_anchors[before])
    ends = anchors.take(after, axis=1) + (own_ends - own_anchors[after])

    # All that lies between the leaves must be the model's: first in its length, then in its bytes.
    own_gaps = np.append(0, own_ends)
    sizes = np.append(own_starts, model.joined.ends) - own_gaps
    gaps = np.column_stack([anchors[:, 0] + 1, ends])
    fits = (np.column_stack([starts, anchors[:, -1]]) - gaps == sizes).all(axis=1) & (starts <= ends).all(axis=1)
    at = np.flatnonzero(fits)
    is_alike = _bytes_at(joined, gaps.take(at, axis=0), sizes) == _bytes_at(model.joined, own_gaps[None], sizes)
    at = at[is_alike.all(axis=1)]
    bare = np.flatnonzero(model.kinds[leaves] == Token.BARE)
    texts = joined.between(starts[:, bare][at].ravel(), ends[:, bare][at].ravel())
    at = at[texts.str.contains(_BARE).to_numpy().reshape(len(at), len(bare)).all(axis=1)]
    return Shape(model, rows[at], starts.take(at, axis=0), ends.take(at, axis=0))


def _bytes_at(joined: JoinedTexts, starts: Array, sizes: Array) -> Array:
    """Return the bytes of stretches, eight to a number. `starts` has a row for each text, and all have these sizes."""
    counts = -(-sizes // 8)
    stretches = np.repeat(np.arange(len(sizes)), counts)
    offsets = 8 * ranks_within(counts)
    eights = np.ndarray(len(joined.data), "<u8", joined.data + bytes(8), strides=(1,))
    found: Array = eights[starts.take(stretches, axis=1) + offsets]
    found &= _FIRST_BYTES[np.minimum(sizes[stretches] - offsets, 8)]
    return found
