"""Counts what sampled values look like. Many columns are measured at once, since a pattern is slow to compile."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from masking.detector import Likelihood
from masking.detectors import BY_DEFAULT, DETECTORS
from masking.distinctive import HANDLE, looks_random, share_in_words
from masking.info_types import InfoType
from masking.inspection.corpus import Corpus, folded
from masking.inspection.findings import find, merged
from masking.inspection.template import Template
from masking.lexicon import PLACE, WORD, WordFlags, is_known_as, look_up

_MOST_VALUES = 500
_MOST_BYTES = 150_000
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
    words: float = 0
    """This is the mean number of words in a value."""
    longest: int = 0
    fits: Counter[tuple[str, int]] = field(default_factory=Counter)
    """This counts, by detector and least likelihood, the values that as a whole match one of its patterns."""
    holds: Counter[tuple[str, int]] = field(default_factory=Counter)
    """This counts, by detector and least likelihood, the values inside which it finds something."""
    kinds: Counter[str] = field(default_factory=Counter)
    """This counts the values of each kind that `_word_lists` and `_shapes` name."""

    def share(self, count: int) -> float:
        return count / max(self.values, 1)

    def mostly(self, kind: str) -> bool:
        return self.share(self.kinds[kind]) >= 0.9


def measure(fields: Sequence[tuple[pl.Series, bool]]) -> list[ValueEvidence]:
    """Return the evidence for each field, which is given as its values and whether they are text."""
    distinct = [distinct_of(values) for values, _ in fields]
    evidence = [ValueEvidence(len(values)) for values in distinct]
    if not any(map(len, distinct)):
        return evidence
    owners = np.repeat(np.arange(len(fields)), [len(values) for values in distinct])
    frame = pl.DataFrame({"field": owners, "value": pl.concat(distinct, rechunk=True)})
    _count_forms(frame.filter(pl.col("value").str.len_bytes().is_between(3, _LONGEST_WHOLE)), evidence)
    for counts in _shapes(frame).group_by("field").sum().to_dicts():
        evidence[counts.pop("field")].kinds.update(counts)
    for number, longest in frame.group_by("field").agg(pl.col("value").str.len_chars().max()).rows():
        evidence[number].longest = longest
    texts = frame.filter(pl.Series(np.array([is_text for _, is_text in fields])[owners]))
    for number, words in texts.group_by("field").agg((pl.col("value").str.count_matches(r"\s+\pL") + 1).mean()).rows():
        evidence[number].words = words
    short = texts.filter(pl.col("value").str.len_bytes() <= _LONGEST_WHOLE)
    if len(short):
        for counts in _word_lists(short).group_by("field").sum().to_dicts():
            evidence[counts.pop("field")].kinds.update(counts)
    texts = texts.filter(pl.col("value").str.contains(r"[\s@:=$_]|[0-9]{3}"))
    if len(texts):
        _count_inside(texts, evidence)
    return evidence


def distinct_of(values: pl.Series) -> pl.Series:
    if values.is_empty():
        return values.alias("value")
    some = values.drop_nulls().unique(maintain_order=True).head(_MOST_VALUES).alias("value")
    return some.head(max(int((some.str.len_bytes().cum_sum() <= _MOST_BYTES).sum()), 3))


def _count_forms(frame: pl.DataFrame, evidence: list[ValueEvidence]) -> None:
    for name, detector in DETECTORS.items():
        best = np.zeros(len(frame), np.int8)
        for pattern in detector.patterns:
            # Without the word that leads to it, a form only supports a column's name.
            likelihood = Likelihood.VERY_UNLIKELY if pattern.preceded_by else pattern.likelihood
            best = np.maximum(best, pattern.fits(frame["value"]).to_numpy() * np.int8(likelihood))
        matching = frame.select("field", best=best).filter(pl.col("best") > 0)
        for number, level, count in matching.group_by(pl.all()).len().rows():
            evidence[number].fits.update({(name, lower): count for lower in range(1, level + 1)})


def _count_inside(texts: pl.DataFrame, evidence: list[ValueEvidence]) -> None:
    corpus = Corpus(texts["value"])
    found = merged(find(corpus, _INSIDE))
    found = found.with_columns(row=corpus.rows_of(found["start"]))
    best = found.group_by("row", "info_type").agg(pl.col("likelihood").max())
    best = best.with_columns(field=texts["field"].gather(best["row"]))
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
