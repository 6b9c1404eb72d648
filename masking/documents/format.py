"""Defines what a format declares: how to recognise its documents, cut them into parts, and join them again."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np
import polars as pl

from masking.arrays import Array, starts_of
from masking.errors import Unmaskable

DEEPEST_NESTING = 100
MOST_EXPANDED_BYTES = 128 * 2**20
KEY_MARK = "\x01"
INDEX_MARK = "\x02"
"""In a part's path, these stand before each key and each index."""
PARTS = pl.Schema({"owner": pl.Int64, "text": pl.String, "path": pl.String, "role": pl.Int8})


class PartRole(IntEnum):
    """This says what a part is within its document."""

    STRING = 0
    """A string may itself hold another document."""
    BARE = 1
    """A bare part is a number, true or false."""
    KEY = 2
    MARKUP = 3
    """Markup is a comment, a tag or a class name."""
    FRAGMENT = 4
    """A fragment is text that stands round an encoded run, or among bytes."""
    AMONG_OPAQUE = 5
    """Such a part is text among bytes of which most cannot be read, as in a picture."""


class DecompressionBudget:
    """This limits how far compressed cells may expand, so that they cannot fill the memory."""

    def __init__(self) -> None:
        self.left = MOST_EXPANDED_BYTES

    def spend(self, size: int) -> None:
        self.left -= size
        if self.left <= 0:
            raise Unmaskable(
                f"holds compressed data that expands to more than {MOST_EXPANDED_BYTES // 2**20} MB. "
                "Rule it nullify or constant, or copy the table empty."
            )


def refuse_if_too_deep(depth: int, name: str) -> None:
    if depth > DEEPEST_NESTING:
        raise Unmaskable(f"holds {name} that is nested more than {DEEPEST_NESTING} deep.")


@dataclass(frozen=True)
class ParsedDocuments:
    """This holds several documents of one format, cut into parts."""

    rows: Array
    """These are the positions of the given texts that are documents of the format."""
    parts: pl.DataFrame
    """The parts have the schema `PARTS` and are in order. A part's `owner` is its document's position in `rows`."""
    join: Callable[[Array, pl.Series], pl.Series]
    """This function takes the positions of some parts, in order, and their new texts. It returns all documents."""


@dataclass(frozen=True)
class DocumentFormat:
    name: str
    pattern: str
    """Every document of the format matches this pattern, though other texts may too."""
    cut: Callable[[pl.Series, DecompressionBudget], ParsedDocuments]
    lead: str = '"{}": "'
    """This is how a key is written just before its value. Some detectors go by the word before a value."""


class Part(NamedTuple):
    text: str
    path: str = ""
    role: PartRole = PartRole.STRING


class ParsedDocument(NamedTuple):
    """This holds one document, cut into parts."""

    parts: Sequence[Part]
    join: Callable[[Mapping[int, str | None]], str]
    """This function rebuilds the document from new texts, keyed by the parts' positions. None stands for NULL."""


class Span(NamedTuple):
    """This is a part with its place in the document's text, and the function that writes a new text there."""

    start: int
    end: int
    part: Part
    write: Callable[[str | None], str]


def spliced(text: str, spans: Sequence[Span]) -> ParsedDocument:
    """Return a text's parts, which are joined again by rewriting only the spans that changed."""

    def join(changes: Mapping[int, str | None]) -> str:
        pieces = []
        done = 0
        for position in sorted(changes):
            span = spans[position]
            pieces += [text[done : span.start], span.write(changes[position])]
            done = span.end
        return "".join(pieces) + text[done:]

    return ParsedDocument([span.part for span in spans], join)


def one_by_one(
    split: Callable[[str, DecompressionBudget], ParsedDocument | None],
) -> Callable[[pl.Series, DecompressionBudget], ParsedDocuments]:
    """Turn a parser of single documents into one of whole columns, for a format that no pattern can cut."""

    def cut(texts: pl.Series, budget: DecompressionBudget) -> ParsedDocuments:
        originals = texts.to_list()
        distinct = {text: split(text, budget) for text in dict.fromkeys(originals)}
        found = {row: one for row, text in enumerate(originals) if (one := distinct[text]) is not None}
        rows = np.array(list(found), np.int64)
        splits = list(found.values())
        counts = np.array([len(one.parts) for one in splits], np.int64)
        owners = np.repeat(np.arange(len(splits)), counts)
        firsts = starts_of(counts)
        parts = [part for one in splits for part in one.parts]
        columns = {
            "owner": owners,
            "text": [part.text for part in parts],
            "path": [part.path for part in parts],
            "role": [int(part.role) for part in parts],
        }

        def join(positions: Array, news: pl.Series) -> pl.Series:
            changes: dict[int, dict[int, str | None]] = {}
            whose = owners[positions]
            for owner, position, new in zip(whose.tolist(), (positions - firsts[whose]).tolist(), news, strict=True):
                changes.setdefault(owner, {})[position] = new
            written = [
                one.join(changes[owner]) if owner in changes else originals[row]
                for owner, (row, one) in enumerate(found.items())
            ]
            return pl.Series(written, dtype=pl.String)

        return ParsedDocuments(rows, pl.DataFrame(columns, schema=PARTS), join)

    return cut
