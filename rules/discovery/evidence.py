"""Counts what sampled values look like. Many columns are measured at once, since a pattern is slow to compile."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from masking.arrays import Array
from masking.detector import Likelihood
from masking.detectors import BY_DEFAULT, DETECTORS
from masking.distinctive import HANDLE, looks_random, share_in_words
from masking.documents.reader import pieces_of
from masking.info_types import InfoType
from masking.inspection.corpus import Corpus, folded
from masking.inspection.findings import find, merged
from masking.inspection.template import Template
from masking.lexicon import PLACE, WORD, WordFlags, is_known_as, look_up
from rules.applying.pooling import bytes_of, in_pools, pooled
from rules.applying.threads import in_threads

_POOL_BYTES = 32 * 2**20
_LONGEST_WHOLE = 300
_SHORTEST_RANDOM = 16
_SHAPES = {
    "flag": r"^(?:-?[0-9]{1,4}|(?i:true|false|yes|no|on|off|[tfyn]))$",
    "number": r"^[-+]?[0-9]+(?:[.,][0-9]+)?(?:[eE][-+]?[0-9]+)?$",
    "long_number": "^[0-9]{8,}$",
    "timestamp": "^(?:1[0-9]{9}(?:[0-9]{3})?|(?:19|20)[0-9]{2}[01][0-9][0-3][0-9](?:[0-9]{6})?)$",
    "time": r"^(?:[0-9]{4}[-/][0-9]{1,2}(?:[-/][0-9]{1,2})?|[0-9]{1,2}[./-][0-9]{1,2}[./-][0-9]{2,4}|[0-9]+:[0-9]{2})"
    r"(?:[T :][0-9:.,]+ ?(?:Z|UTC|[AP]M|[+-][0-9:]+)?)?$",
    "uuid": "^[0-9a-fA-F]{8}-(?:[0-9a-fA-F]{4}-){3}[0-9a-fA-F]{12}$",
    "link": r"^(?:[a-z][a-z0-9+.-]*://|\.{0,2}/)\S*$",
    "typed_id": r"^[A-Za-z_][\w.:\\-]*[/,:#]-?[0-9]+$",
    "code": r"^[A-Z0-9]{1,5}$|^[^\pL]*$|^[\w-]*(?:[0-9]|\w(?:[._/\\]|::)\w)[\w./:\\-]*$",
    "handle": HANDLE,
    "point": r"^\(?-?[0-9]+\.[0-9]+, ?-?[0-9]+\.[0-9]+\)?$|^0[01][0-9A-F]{40,}$|^POINT",
    "digits": "[0-9]{3}",
    "mailbox": "@",
    "spaced": r"[\s[^\x00-\x7f]]",
    "internal": "^[#!$]|^[a-gi-z][a-z0-9+.-]*://",
    "titled": r"^\p{Lu}\p{Ll}+(?:[ -]\p{Lu}\p{Ll}+){0,2}$|^[\p{Lo} ]{2,20}$",
    "markup": "<[a-zA-Z/]",
}
_CALENDAR = (
    "^(?:january|february|march|april|may|june|july|august|september|october|november|december"
    "|jan|feb|mar|apr|jun|jul|aug|sep|oct|nov|dec|(?:mon|tues|wednes|thurs|fri|satur|sun)day|mon|tue|wed|thu|fri|sat|sun)$"
)
_REGION_CODE = "^[A-Z]{2}-[A-Z0-9]{1,3}$"
_INSIDE = Template(info_types=[name for name in BY_DEFAULT if name not in (InfoType.URL, InfoType.POSTAL_CODE)])


@dataclass
class ValueEvidence:
    """This counts what a field's sampled values look like. Each figure counts distinct values."""

    values: int
    all_words: int = 0
    longest: int = 0
    fits: Counter[tuple[str, int]] = field(default_factory=Counter)
    """This counts, by detector and least likelihood, the values that as a whole match one of its patterns."""
    holds: Counter[tuple[str, int]] = field(default_factory=Counter)
    """This counts, by detector and least likelihood, the values inside which it finds something."""
    kinds: Counter[str] = field(default_factory=Counter)
    """This counts the values of each kind that `_word_lists` and `_shapes` name."""

    @property
    def words(self) -> float:
        """Return the mean number of words in a value."""
        return self.share(self.all_words)

    def add(self, other: "ValueEvidence") -> None:
        """Add what was found in some more of the same field's values."""
        self.all_words += other.all_words
        self.longest = max(self.longest, other.longest)
        self.fits.update(other.fits)
        self.holds.update(other.holds)
        self.kinds.update(other.kinds)

    def share(self, count: int) -> float:
        return count / max(self.values, 1)

    def mostly(self, kind: str) -> bool:
        return self.share(self.kinds[kind]) >= 0.9


_Measured = dict[int, ValueEvidence]
"""This holds evidence by the position of its field."""


def measure(fields: Sequence[tuple[pl.Series, bool]], tick: Callable[[], None]) -> list[ValueEvidence]:
    """Return the evidence for each field, which is given as its distinct values and whether they are text."""
    evidence = [ValueEvidence(len(values)) for values, _ in fields]
    pools = in_pools(range(len(fields)), lambda number: bytes_of(fields[number][0]), _POOL_BYTES)
    pieces = (piece for numbers in pools for piece in _distinct_pieces(fields, np.array(numbers, np.uint32)))
    for measured in in_threads(_measure_piece, pieces, tick):
        for number, more in measured.items():
            evidence[number].add(more)
    return evidence


def _distinct_pieces(fields: Sequence[tuple[pl.Series, bool]], numbers: Array) -> Iterator[pl.DataFrame]:
    """Yield each `value` of the numbered fields once, with the list of every `field` that has it."""
    values, owners = pooled([fields[number][0] for number in numbers])
    is_text = np.array([fields[number][1] for number in numbers])
    frame = pl.DataFrame({"field": numbers[owners], "value": values, "is_text": is_text[owners]})
    distinct = frame.group_by("value", "is_text", maintain_order=True).agg("field")
    return (distinct[rows] for rows in pieces_of(distinct["value"]) if len(rows))


def _measure_piece(frame: pl.DataFrame) -> _Measured:
    """Measure each `value`, and count it for every `field` in its list."""
    evidence: _Measured = defaultdict(lambda: ValueEvidence(0))
    value = pl.col("value")
    _count_forms(frame.filter(value.str.len_bytes().is_between(3, _LONGEST_WHOLE)), evidence)
    _count_kinds(_shapes(frame), evidence)
    _count_sizes(frame, evidence)
    texts = frame.filter("is_text")
    short = texts.filter(value.str.len_bytes() <= _LONGEST_WHOLE)
    if len(short):
        _count_kinds(_word_lists(short), evidence)
    texts = texts.filter(value.str.contains(r"[\s@:=$_]|[0-9]{3}"))
    if len(texts):
        _count_inside(texts, evidence)
    return evidence


def _count_sizes(frame: pl.DataFrame, evidence: _Measured) -> None:
    value = pl.col("value")
    words = (value.str.count_matches(r"\s+\pL") + 1) * pl.col("is_text")
    sizes = frame.select("field", longest=value.str.len_chars(), words=words).explode("field")
    for number, longest, all_words in sizes.group_by("field").agg(pl.max("longest"), pl.sum("words")).rows():
        evidence[number].longest = longest
        evidence[number].all_words = all_words


def _count_kinds(kinds: pl.DataFrame, evidence: _Measured) -> None:
    for counts in kinds.explode("field").group_by("field").sum().to_dicts():
        evidence[counts.pop("field")].kinds.update(counts)


def _count_forms(frame: pl.DataFrame, evidence: _Measured) -> None:
    for name, detector in DETECTORS.items():
        best = np.zeros(len(frame), np.int8)
        for pattern in detector.patterns:
            # Without the word that leads to it, a form only supports a column's name.
            likelihood = Likelihood.VERY_UNLIKELY if pattern.preceded_by else pattern.likelihood
            best = np.maximum(best, pattern.fits(frame["value"]).to_numpy() * np.int8(likelihood))
        matching = frame.select("field", best=best).filter(pl.col("best") > 0).explode("field")
        for number, level, count in matching.group_by(pl.all()).len().rows():
            evidence[number].fits.update({(name, lower): count for lower in range(1, level + 1)})


def _count_inside(texts: pl.DataFrame, evidence: _Measured) -> None:
    corpus = Corpus(texts["value"])
    found = merged(find(corpus, _INSIDE))
    found = found.with_columns(row=corpus.rows_of(found["start"]))
    best = found.group_by("row", "info_type").agg(pl.col("likelihood").max())
    best = best.with_columns(field=texts["field"].gather(best["row"])).explode("field")
    for number, name, level, count in best.group_by("field", "info_type", "likelihood").len().rows():
        evidence[number].holds.update({(name, lower): count for lower in range(1, level + 1)})


def _shapes(frame: pl.DataFrame) -> pl.DataFrame:
    values = frame["value"].str.head(_LONGEST_WHOLE)
    has = {name: values.str.contains(pattern) for name, pattern in _SHAPES.items()}
    is_mixed = looks_random(values) & ~has["link"] & ~has["uuid"] & ~has["time"] & ~values.str.contains("@")
    return frame.select(
        "field",
        **has,
        mixed=is_mixed,
        random=is_mixed & (values.str.len_bytes() >= _SHORTEST_RANDOM),
        wordy=(share_in_words(values, WORD | PLACE) >= 0.6) | values.str.contains(f"(?i){_CALENDAR}"),
    )


def _word_lists(frame: pl.DataFrame) -> pl.DataFrame:
    text = folded(frame["value"])
    words = text.str.extract_all(r"\p{L}{2,}")
    is_namelike = text.str.contains(r"^(?:\p{L}[\p{L}'\x{2019}.-]*[0-9]{0,3},? ?){1,5}$")
    is_namelike &= ~text.str.contains(_CALENDAR) & ~frame["value"].str.contains(_REGION_CODE)
    c = pl.col
    names = WordFlags.FIRST_NAME | WordFlags.LAST_NAME | WordFlags.RARE_LAST_NAME

    def read(parts: pl.Series) -> pl.DataFrame:
        is_popular = is_known_as(WordFlags.POPULAR_FIRST_NAME | WordFlags.POPULAR_LAST_NAME)
        is_nothing_else = ~is_known_as(WORD | PLACE) | (is_popular & ~is_known_as(WordFlags.EVERYDAY_WORD))
        return (
            look_up(parts)
            .to_frame("known")
            .select(
                first=is_known_as(WordFlags.FIRST_NAME),
                last=is_known_as(WordFlags.LAST_NAME | WordFlags.RARE_LAST_NAME),
                plain=is_known_as(WORD) & ~is_known_as(WordFlags.LAST_NAME),
                unknown=c("known") == 0,
                only_name=is_known_as(names) & ~is_known_as(WordFlags.MAJOR_PLACE) & is_nothing_else,
            )
        )

    head = read(words.list.first())
    tail = read(words.list.last())
    one = is_namelike & (words.list.len() == 1)
    several = is_namelike & (words.list.len() > 1)
    in_order = head["first"] & (tail["last"] | tail["unknown"])
    is_double = several & ~head["first"] & (words.list.len() <= 3) & ~head["plain"]
    return frame.select(
        "field",
        first_name=one & head["first"],
        last_name=(one | is_double) & tail["last"],
        full_name=several & (in_order | (text.str.contains(",") & head["last"] & tail["first"])),
        only_name=is_namelike & (head["only_name"] | tail["only_name"]),
        place=look_up(text).to_frame("known").select(is_known_as(PLACE)).to_series(),
        major_place=look_up(text).to_frame("known").select(is_known_as(WordFlags.MAJOR_PLACE)).to_series(),
        numbered=frame["value"].str.contains(r"^[0-9]{1,6}[A-Za-z]?,?(?: \p{Lu}\S+){2}"),
        gender=text.is_in(["m", "f"]),
        letters=text.str.contains(r"\p{L}{2}"),
    )
