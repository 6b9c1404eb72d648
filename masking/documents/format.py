"""Defines what a format declares: how to recognise its documents, cut them into parts, and join them again."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache
from itertools import groupby, pairwise
from operator import itemgetter
from typing import NamedTuple, cast

import numpy as np
import polars as pl

from masking.arrays import Array, distinct_rows, ranks_within, starts_of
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


def combined(groups: Sequence[ParsedDocuments]) -> ParsedDocuments:
    """Return as one the documents of several groups, which were cut from the same texts."""
    groups = [group for group in groups if len(group.rows)]
    owners = np.cumsum([0, *(len(group.rows) for group in groups)])
    edges = np.cumsum([0, *(len(group.parts) for group in groups)])
    parts = [group.parts.with_columns(pl.col("owner") + owners[number]) for number, group in enumerate(groups)]

    def join(positions: Array, news: pl.Series) -> pl.Series:
        cuts = pairwise(np.searchsorted(positions, edges).tolist())
        return pl.concat(
            group.join(positions[start:end] - edge, news[start:end]).alias("")
            for group, edge, (start, end) in zip(groups, edges[:-1], cuts, strict=True)
        )

    return ParsedDocuments(np.concatenate([group.rows for group in groups]), pl.concat(parts, rechunk=True), join)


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
        firsts, numbers = distinct_rows(texts)
        distinct, sizes = _parts_of(split(text, budget) for text in texts.gather(firsts).to_list())
        rows = np.flatnonzero(sizes[numbers] >= 0)
        counts = sizes[numbers[rows]]
        owners = np.repeat(np.arange(len(rows)), counts)
        ranks = ranks_within(counts)
        parts = distinct[np.repeat(starts_of(sizes.clip(0))[numbers[rows]], counts) + ranks]

        def join(positions: Array, news: pl.Series) -> pl.Series:
            written = texts.gather(rows).to_list()
            read = lru_cache(maxsize=100)(lambda text: split(text, DecompressionBudget()))
            changes = zip(owners[positions].tolist(), ranks[positions].tolist(), news.to_list(), strict=True)
            for owner, own in groupby(changes, key=itemgetter(0)):
                document = cast(ParsedDocument, read(written[owner]))
                written[owner] = document.join({rank: new for _, rank, new in own})
            return pl.Series(written, dtype=pl.String)

        return ParsedDocuments(rows, parts.select(pl.Series("owner", owners), pl.all()), join)

    return cut


def _parts_of(documents: Iterable[ParsedDocument | None]) -> tuple[pl.DataFrame, Array]:
    """Return all the parts, and how many each document has, with -1 for a text that is none.

    A document that changes is read again. Keeping them all would cost as much time, in the garbage collector.
    """
    texts = list[str]()
    paths = list[str]()
    roles = list[int]()
    sizes = []
    for document in documents:
        sizes.append(-1 if document is None else len(document.parts))
        for text, path, role in document.parts if document else ():
            texts.append(text)
            paths.append(path)
            roles.append(role)
    columns = {"text": texts, "path": paths, "role": np.array(roles, np.int8)}
    return pl.DataFrame(columns, schema={name: PARTS[name] for name in columns}), np.array(sizes, np.int64)
