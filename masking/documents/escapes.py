"""Undoes the escapes inside a text: those of URLs, HTML, mail, and of JSON and other code."""

import html
import re
from functools import lru_cache
from urllib.parse import unquote_to_bytes

import numpy as np
import polars as pl

from masking.arrays import Array
from masking.inspection.corpus import Corpus

_HEX = "[0-9A-Fa-f]"
ESCAPE = (
    rf"(?:%(?:25)*{_HEX}{{2}})+|&(?:amp;)*(?:#[0-9]{{2,7}}|#[xX]{_HEX}{{2,6}}|[A-Za-z]{{2,8}});"
    rf"|(?:\\+u{_HEX}{{4}})+|(?:\\+x{_HEX}{{2}})+|\\+[nrt/]|(?:=[89A-F][0-9A-F]){{2,}}"
)


def _text_of(data: bytes) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data.decode("latin-1")


@lru_cache(maxsize=10_000)
def _unescaped(escape: str) -> str:
    if escape.startswith("&"):
        return html.unescape(re.sub("^&(?:amp;)+(?=.)", "&", escape)) or " "
    if escape.startswith(("%", "=")):
        return _text_of(unquote_to_bytes(re.sub("%(?:25)+(?=[0-9A-Fa-f]{2})|=", "%", escape)))
    kind = escape.lstrip("\\")[0]
    if kind in "ux":
        data = bytes.fromhex(re.sub(r"[\\ux]", "", escape))
        return data.decode("utf-16-be", "replace") if kind == "u" else _text_of(data)
    return {"n": "\n", "r": "\r", "t": "\t"}.get(kind, kind)


class Unescaped:
    """This holds those texts of a corpus that have escapes, with the escapes undone."""

    def __init__(self, corpus: Corpus) -> None:
        self.rows = np.flatnonzero(corpus.texts.str.contains(ESCAPE).to_numpy())
        self._outer = corpus
        self.corpus = self._escaped = corpus.subset(self.rows)
        if not len(self.rows):
            return
        self._escapes = self._escaped.matches(ESCAPE)
        quotes = self._escaped.quotes(self._escapes)
        distinct = quotes.unique()
        plain = quotes.replace_strict(distinct, pl.Series([_unescaped(one) for one in distinct], dtype=pl.String))
        self._lengths = plain.str.len_chars().to_numpy().astype(np.int64)
        self.corpus = corpus.with_texts(self._escaped.rewritten(self._escapes, plain))

    def in_original(self, found: pl.DataFrame) -> pl.DataFrame:
        """Map spans of the unescaped texts back to the original ones.

        A span covers all of any escape that it touches.
        """
        old_starts, old_ends = (self._escapes[edge].to_numpy() for edge in ("start", "end"))
        removed: Array = np.cumsum(old_ends - old_starts - self._lengths)
        new_ends = old_ends - removed
        starts = found["start"].to_numpy()
        ends = found["end"].to_numpy()
        before = np.concatenate(([0], removed))
        starts = starts + before[np.searchsorted(new_ends, starts, side="right")]
        ends = ends + before[np.searchsorted(new_ends - self._lengths, ends)]
        for edges, bounds in ((starts, old_starts), (ends, old_ends)):
            last = (np.searchsorted(old_starts, edges) - 1).clip(0)
            is_inside = (old_starts[last] < edges) & (edges < old_ends[last])
            edges[is_inside] = bounds[last[is_inside]]
        rows = self._escaped.rows_of(starts)
        moved = self._outer.starts[self.rows[rows]] - self._escaped.starts[rows]
        return found.with_columns(start=starts + moved, end=ends + moved)
