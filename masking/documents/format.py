"""What a format declares: how to tell its documents, cut them into parts, and put them together again."""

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
KEY_MARK, INDEX_MARK = "\x01", "\x02"
"""In a part's path, these stand before each key and each index."""
PARTS = pl.Schema({"owner": pl.Int64, "text": pl.String, "path": pl.String, "role": pl.Int8})


class Role(IntEnum):
    STRING = 0
    """It may be a document again."""
    BARE = 1
    """A number, or true or false."""
    KEY = 2
    MARKUP = 3
    """A comment, a tag or a class name."""
    FRAGMENT = 4
    """Text round an encoded run, or among bytes."""
    AMONG_OPAQUE = 5
    """Text among bytes of which most cannot be read, as in a picture."""


class Budget:
    """Stops compressed cells from filling the memory."""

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
class Cut:
    """Some documents of one format, in parts."""

    rows: Array
    """Which of the given texts are such documents."""
    parts: pl.DataFrame
    """As `PARTS`, in order. An owner is a position in `rows`."""
    join: Callable[[Array, pl.Series], pl.Series]
    """Takes the positions of some parts, in order, with their new texts. Returns all the documents."""


@dataclass(frozen=True)
class Format:
    name: str
    pattern: str
    """Every such document matches it."""
    cut: Callable[[pl.Series, Budget], Cut]
    lead: str = '"{}": "'
    """How a key reads just before its value, for the detectors that go by such words."""


class Part(NamedTuple):
    text: str
    path: str = ""
    role: Role = Role.STRING


class Split(NamedTuple):
    """One document, in parts."""

    parts: Sequence[Part]
    join: Callable[[Mapping[int, str | None]], str]
    """Takes new texts by the parts' positions. None stands for NULL."""


class Span(NamedTuple):
    start: int
    end: int
    part: Part
    write: Callable[[str | None], str]


def spliced(text: str, spans: Sequence[Span]) -> Split:
    """Return the parts of a text, in which only a changed part is written anew."""

    def join(changes: Mapping[int, str | None]) -> str:
        pieces, done = [], 0
        for position in sorted(changes):
            span = spans[position]
            pieces += [text[done : span.start], span.write(changes[position])]
            done = span.end
        return "".join(pieces) + text[done:]

    return Split([span.part for span in spans], join)


def one_by_one(split: Callable[[str, Budget], Split | None]) -> Callable[[pl.Series, Budget], Cut]:
    """Adapt a reader of single documents, for the formats that no pattern can cut."""

    def cut(texts: pl.Series, budget: Budget) -> Cut:
        originals = texts.to_list()
        distinct = {text: split(text, budget) for text in dict.fromkeys(originals)}
        found = {row: one for row, text in enumerate(originals) if (one := distinct[text]) is not None}
        rows, splits = np.array(list(found), np.int64), list(found.values())
        counts = np.array([len(one.parts) for one in splits], np.int64)
        owners, firsts = np.repeat(np.arange(len(splits)), counts), starts_of(counts)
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

        return Cut(rows, pl.DataFrame(columns, schema=PARTS), join)

    return cut
