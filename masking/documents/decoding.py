"""Decodes a cell in every way that needs no key, so that the leak scan sees all that a reader could."""

import base64
import re
from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from masking.documents.escapes import Unescaped
from masking.documents.format import PartRole
from masking.documents.reader import MOST_LAYERS, WRAPPERS, Documents
from masking.documents.wrappers import BYTES_PATTERN
from masking.inspection.corpus import Corpus

_MIXED_RUN = r"[A-Za-z0-9+/_-]{20,}"
_PRINTABLE_RUN = re.compile(rb"[\x20-\x7e]{10,}")


@dataclass(frozen=True)
class DecodedTexts:
    texts: pl.Series
    opaque_cells: int = 0
    """This counts the cells that were bytes in which only stray text could be read."""


def decodings_of(texts: pl.Series, depth: int = 0) -> Iterator[DecodedTexts]:
    """Yield the texts, and what they stand for once their wrappers and escapes are undone."""
    documents = Documents(texts, WRAPPERS)
    leaves = documents.leaves
    yield _with_wrapped(leaves, texts) if documents.has_documents else DecodedTexts(texts)
    stray = _inside_broken_runs(leaves["text"])
    if len(stray):
        yield DecodedTexts(stray)
    unescaped = Unescaped(Corpus(leaves["text"]))
    if len(unescaped.rows) and depth < MOST_LAYERS:
        yield from decodings_of(unescaped.corpus.texts, depth + 1)


def _with_wrapped(leaves: pl.DataFrame, texts: pl.Series) -> DecodedTexts:
    """Return the leaves, and the texts that wrap them: a token that happens to read as base64 is itself a value."""
    opaque = leaves.filter(pl.col("role") == PartRole.AMONG_OPAQUE)["row"].n_unique()
    wrapped = texts.gather(leaves.filter(pl.col("format") != "")["row"].unique())
    wrapped = wrapped.filter(~wrapped.str.contains(BYTES_PATTERN)).alias("text")
    return DecodedTexts(pl.concat([leaves["text"], wrapped]), opaque)


def _inside_broken_runs(texts: pl.Series) -> pl.Series:
    """Return the text in base64 that was cut short, joined to other letters, or mixed with other bytes."""
    runs = texts.filter(texts.str.contains(_MIXED_RUN)).str.extract_all(_MIXED_RUN).explode().drop_nulls()
    runs = runs.filter(runs.str.contains("[a-z][0-9]*[A-Z].*[A-Z]")).unique()
    if runs.is_empty():
        return runs
    whole = runs.str.join("AAAA").str.replace_many({"-": "+", "_": "/"}).item() + "AAAA"
    found = []
    for start in range(4):
        letters = whole[start:]
        found += _PRINTABLE_RUN.findall(base64.b64decode(letters[: len(letters) // 4 * 4]))
    return pl.Series(found, dtype=pl.Binary).cast(pl.String)
