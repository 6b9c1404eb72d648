"""Lays a column's texts end to end for searching. A span is a `start` and an `end`, in characters of the whole."""

import unicodedata
from collections.abc import Callable
from functools import cached_property

import numpy as np
import polars as pl

from masking.arrays import Array, distinct_rows, ranks_within, starts_of, translated, where
from masking.joined import JoinedTexts
from masking.patterns import MATCH_MARK, in_ascii, marked

EntityFinder = Callable[[pl.Series], pl.DataFrame]
"""Such a function takes texts, and returns each named entity's `row`, `start`, `end` and `label` (PER, LOC...)."""

_NOTHING = pl.DataFrame(schema={"start": pl.Int64, "end": pl.Int64})
_OTHER, _LETTER, _DIGIT, _SIGN = range(4)
_ASCII_CLASSES = np.array([_DIGIT if chr(p).isdigit() else int(chr(p).isalpha()) for p in range(128)], np.uint8)
_FIRST_BYTES = np.array([256**count - 1 for count in range(9)], np.uint64)
_WITHOUT_SPACES = ("CJK", "HIRAGANA", "KATAKANA", "HANGUL", "THAI", "LAO", "KHMER", "MYANMAR")


def folded(words: pl.Series) -> pl.Series:
    """Return the words in small letters and without accents."""
    return where(
        words.str.to_lowercase(),
        words.str.len_bytes() > words.str.len_chars(),
        lambda some: some.str.normalize("NFKD").str.replace_all(r"\p{Mn}", ""),
    )


def spans(starts: Array | pl.Series, ends: Array | pl.Series) -> pl.DataFrame:
    return pl.DataFrame({"start": np.asarray(starts, np.int64), "end": np.asarray(ends, np.int64)})


def edges_of_words(is_in_word: Array, is_break: Array) -> tuple[Array, Array]:
    """Return where words start and end. `is_break` tells of each two neighbouring characters whether they are apart."""
    is_edge = np.ones(len(is_in_word) + 1, bool)
    is_edge[1:-1] = is_break
    return np.flatnonzero(is_edge[:-1] & is_in_word), np.flatnonzero(is_edge[1:] & is_in_word) + 1


class Corpus:
    """This holds a column's texts end to end, so that one search covers all of them."""

    def __init__(self, texts: pl.Series, find_entities: EntityFinder | None = None) -> None:
        self.texts = texts.fill_null("").alias("text")
        self._find_entities = find_entities
        self.lengths = self.texts.str.len_chars().to_numpy().astype(np.int64)
        # A space lies between two texts, so that no span touches one of another text.
        self.starts = starts_of(self.lengths + 1)
        self.ends = self.starts + self.lengths
        self._is_ascii = bool(self.texts.str.len_bytes().sum() == self.lengths.sum())
        self._by_hint: dict[str, tuple[pl.Series, Array]] = {}

    def with_texts(self, texts: pl.Series) -> "Corpus":
        return Corpus(texts, self._find_entities)

    def subset(self, rows: Array) -> "Corpus":
        return self.with_texts(self.texts.gather(rows))

    @cached_property
    def points(self) -> Array:
        """Return the code point of each character. Each takes one byte if all are ASCII."""
        if self._byte_places is None:
            return self._joined.octets
        return np.frombuffer(self._joined.data.decode().encode("utf-32-le"), np.uint32)

    @cached_property
    def _joined(self) -> JoinedTexts:
        return JoinedTexts(self.texts)

    @cached_property
    def _byte_places(self) -> Array | None:
        """Return the byte at which each character begins, or None if all are ASCII."""
        if self._is_ascii:
            return None
        return np.flatnonzero(self._joined.octets & 0xC0 != 0x80)

    def _in_bytes(self, places: Array | pl.Series) -> Array:
        places = np.asarray(places, np.int64)
        return places if self._byte_places is None else self._byte_places.take(places)

    @cached_property
    def _searchable(self) -> pl.Series:
        if self._is_ascii:
            return self.texts
        has_cut = self.texts.str.contains(MATCH_MARK, literal=True)
        return where(self.texts, has_cut, lambda some: some.str.replace_all(MATCH_MARK, " ", literal=True))

    def rows_of(self, places: Array | pl.Series) -> Array:
        rows: Array = np.searchsorted(self.starts, np.asarray(places), side="right") - 1
        return rows

    def between(self, starts: Array | pl.Series, ends: Array | pl.Series) -> pl.Series:
        if not len(starts):
            return pl.Series(dtype=pl.String)
        return self._joined.between(self._in_bytes(starts), self._in_bytes(ends))

    def quotes(self, found: pl.DataFrame) -> pl.Series:
        """Return the text of each span."""
        return self.between(found["start"], found["end"])

    def before(self, found: pl.DataFrame, most: int) -> pl.Series:
        starts = found["start"].to_numpy()
        return self.between(np.maximum(starts - most, self.starts[self.rows_of(starts)]), starts)

    def after(self, found: pl.DataFrame, most: int) -> pl.Series:
        ends = found["end"].to_numpy()
        return self.between(ends, np.minimum(ends + most, self.ends[self.rows_of(ends)]))

    def rewritten(self, found: pl.DataFrame, replacements: pl.Series) -> pl.Series:
        """Return the texts with these spans replaced. The spans are in order, and do not overlap."""
        if found.is_empty():
            return self.texts
        return self._joined.rewritten(self._in_bytes(found["start"]), self._in_bytes(found["end"]), replacements)

    def matches(self, pattern: str, hint: str = "") -> pl.DataFrame:
        """Return the spans of the pattern's matches. With a hint, only the texts that match the hint are searched."""
        pattern = self._quickest(pattern)
        if not hint:
            return _matches(self._searchable, self.starts, pattern, marked)
        if hint not in self._by_hint:  # many patterns share one
            rows = self.rows_with(hint)
            self._by_hint[hint] = self._searchable.gather(rows), self.starts[rows]
        return _matches(*self._by_hint[hint], pattern, marked)

    def rows_with(self, pattern: str) -> Array:
        return np.flatnonzero(self._searchable.str.contains(self._quickest(pattern)).to_numpy())

    def _quickest(self, pattern: str) -> str:
        return in_ascii(pattern) if self._is_ascii else pattern

    def matches_in_windows(
        self, pattern: str, mark: Callable[[pl.Series, str], pl.Series], *, size: int, overlap: int
    ) -> pl.DataFrame:
        """Find matches in overlapping windows of the texts. A match in an overlap may be found twice."""
        counts = np.maximum(self.lengths - overlap - 1, 0) // (size - overlap) + 1
        starts = np.repeat(self.starts, counts) + ranks_within(counts) * (size - overlap)
        windows = self.between(starts, np.minimum(starts + size, np.repeat(self.ends, counts)))
        return _matches(Corpus(windows)._searchable, starts, pattern, mark)

    @cached_property
    def words(self) -> pl.DataFrame:
        """Return the `word_spans` with each word's `text` and `folded` text."""
        return self.word_spans.hstack(self.vocabulary[self.word_spans["entry"]])

    @property
    def word_spans(self) -> pl.DataFrame:
        """Return the span of each run of letters or of digits, with its `row` and its `entry` in the `vocabulary`."""
        return self._spans_and_vocabulary[0]

    @property
    def vocabulary(self) -> pl.DataFrame:
        """Return the `text` and the `folded` text of each distinct word."""
        return self._spans_and_vocabulary[1]

    @cached_property
    def _spans_and_vocabulary(self) -> tuple[pl.DataFrame, pl.DataFrame]:
        classes = translated(self.points, _classes_of(self.points))
        starts, ends = edges_of_words(classes != _OTHER, (classes[1:] != classes[:-1]) | (classes[1:] == _SIGN))
        counts = np.diff(np.searchsorted(starts, self.starts), append=len(starts))
        firsts, entries = distinct_rows(pl.Series(self._word_keys(starts, ends)))
        distinct = self.between(starts[firsts], ends[firsts])
        words = {"start": starts, "end": ends, "row": np.repeat(np.arange(len(counts)), counts), "entry": entries}
        return pl.DataFrame(words), pl.DataFrame({"text": distinct, "folded": folded(distinct)})

    def _word_keys(self, starts: Array, ends: Array) -> Array:
        """Return numbers that are equal where the words are. A short word's number is its own bytes."""
        first_bytes = self._in_bytes(starts)
        sizes = self._in_bytes(ends) - first_bytes
        data = self._joined.data
        keys: Array = np.ndarray(len(data), "<u8", data + bytes(8), strides=(1,))[first_bytes]
        keys &= _FIRST_BYTES.take(sizes, mode="clip")
        long = np.flatnonzero(sizes > 8)
        if len(long):
            keys[long] = distinct_rows(self.between(starts[long], ends[long]))[1] << 8  # no word begins with a zero
        return keys

    @cached_property
    def entities(self) -> pl.DataFrame | None:
        """Return the entities that the model finds, as spans with a `label`, or None if there is no model."""
        if not self._find_entities:
            return None
        found = self._find_entities(self.texts)
        offsets = self.starts[found["row"].to_numpy()]
        return spans(found["start"] + offsets, found["end"] + offsets).with_columns(label=found["label"])


def _matches(
    texts: pl.Series, offsets: Array, pattern: str, mark: Callable[[pl.Series, str], pl.Series]
) -> pl.DataFrame:
    rows = np.flatnonzero(texts.str.contains(pattern).to_numpy() if len(texts) else [])
    if not len(rows):
        return _NOTHING
    pieces = mark(texts.gather(rows) if len(rows) < len(texts) else texts, pattern).str.split(MATCH_MARK)
    counts = pieces.list.len().to_numpy().astype(np.int64)
    sizes = pieces.explode().str.len_chars().to_numpy()
    starts = starts_of(sizes.astype(np.int64))
    starts += np.repeat(offsets[rows] - starts[starts_of(counts)], counts)
    is_match = (ranks_within(counts) % 2 == 1) & (sizes > 0)
    return spans(starts[is_match], (starts + sizes)[is_match])


def _classes_of(points: Array) -> Array:
    """Return a table that gives the class of each of these code points."""
    table = np.full(max(int(points.max()) + 1, 128), _LETTER, np.uint8)
    for point in np.unique(points[points >= 128]).tolist():
        character = chr(point)
        if unicodedata.category(character)[0] not in "LM":
            table[point] = _DIGIT if character.isdecimal() else _OTHER
        elif unicodedata.name(character, "").startswith(_WITHOUT_SPACES):
            table[point] = _SIGN  # a word may begin or end at any of these
    table[:128] = _ASCII_CLASSES
    return table


def overlaps(found: pl.DataFrame, others: pl.DataFrame, *, wholly: bool = False) -> pl.Series:
    """Return whether each span overlaps one of the others. With `wholly`, it must lie entirely inside one."""
    others = others.sort("start")
    reach = np.concatenate(([-1], np.maximum.accumulate(others["end"].to_numpy())))
    starts = found["start"].to_numpy()
    ends = found["end"].to_numpy()
    if wholly:
        return pl.Series(reach[np.searchsorted(others["start"].to_numpy(), starts, side="right")] >= ends)
    return pl.Series(reach[np.searchsorted(others["start"].to_numpy(), ends)] > starts)
