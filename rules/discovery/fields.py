"""Takes a sampled column apart into fields: all its values, or those under one key of its rows."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import polars as pl

from connections.catalogue import Column, Table
from connections.names import Place
from masking.columns import ColumnKind
from masking.distinctive import looks_random
from masking.inspection.corpus import folded
from masking.lexicon import WordFlags, is_known_as, look_up
from masking.tokens import elements_of
from rules.applying.pooling import without_nulls
from rules.discovery.decision import RuleDecision
from rules.discovery.evidence import ValueEvidence
from rules.discovery.key_values import names_values, possible_keys
from rules.discovery.sampling import TableSample

TEXTS = (ColumnKind.TEXT, ColumnKind.JSON, ColumnKind.DOCUMENT)
OTHER_KEYS = ""
_MOST_JUDGED = 500
_MOST_JUDGED_BYTES = 150_000
_FEWEST_ROWS_FOR_A_SECOND_KEY = 3
IS_NAME = is_known_as(WordFlags.POPULAR_FIRST_NAME | WordFlags.POPULAR_LAST_NAME) & ~is_known_as(
    WordFlags.EVERYDAY_WORD
)
_ROW_KEY = r"^[\w .:/-]{1,100}$"


@dataclass(eq=False)
class SampledField:
    """This holds values that share one meaning: a whole column's, or those under one key."""

    name: str
    """This is the name of the column or the key, which hints at what the values are."""
    kind: ColumnKind
    values: pl.Series
    key: str | None = None
    """This is the field's key in the documents, or `OTHER_KEYS`. It is None for whole cells."""
    are_keys: bool = False
    """If this is true, the values are the documents' own keys."""
    evidence: ValueEvidence = field(default_factory=lambda: ValueEvidence(0))
    decision: RuleDecision = field(default_factory=RuleDecision)

    @cached_property
    def distinct(self) -> pl.Series:
        distinct = without_nulls(self.values).unique(maintain_order=True)
        # All samples are held at once, so none is held twice without need.
        return self.values if len(distinct) == len(self.values) else distinct

    @cached_property
    def judged(self) -> pl.Series:
        """Return those of the distinct values by which the field is judged."""
        return within_bytes(self.distinct.head(_MOST_JUDGED), _MOST_JUDGED_BYTES)


@dataclass(eq=False)
class RowGroup:
    """This holds a column's rows or, in a table of keys and values, the rows of one key."""

    name: str
    selected: tuple[str, ...]
    """These rows have these values in the first of the column's `keys`, or in both."""
    fields: list[SampledField]
    formats: set[str]
    opaque_share: float = 0
    """This is the share of cells that are unreadable bytes, or documents beyond the reader's limits."""


@dataclass(eq=False)
class ColumnAnalysis:
    """This holds one column's sample and fields while discovery decides on them."""

    sample: TableSample
    column: Column
    keys: tuple[Column, ...]
    groups: list[RowGroup]
    override: RuleDecision | None = None
    """This decision, made for the neighbouring columns' sake or after the rehearsal, overrules the fields' own."""

    @property
    def table(self) -> Table:
        return self.sample.table

    @property
    def place(self) -> Place:
        return Place(self.table.name, self.column.name)

    @property
    def values(self) -> pl.Series:
        return self.sample.texts[self.column.name]

    @property
    def fields(self) -> list[SampledField]:
        return [one for group in self.groups for one in group.fields]

    @property
    def whole(self) -> SampledField | None:
        """Return the column's only field, or None if it holds documents or the values of several keys."""
        fields = self.fields
        return fields[0] if not self.keys and len(fields) == 1 and fields[0].key is None else None


def within_bytes(values: pl.Series, most: int) -> pl.Series:
    """Return as many of the first values as fit, but at least three."""
    if values.estimated_size() <= most:
        return values
    return values.head(max(int((values.str.len_bytes().cum_sum() <= most).sum()), 3))


def analysis_of(sample: TableSample, column: Column, labels: Mapping[Place, Mapping[str, str]]) -> ColumnAnalysis:
    """Take a sampled column apart. `labels` gives the names of attributes, for each column that holds their ids."""
    values = sample.texts[column.name]
    for keys in possible_keys(sample.table, column):
        if names_values(sample.texts[keys[-1].name], values):
            groups = [
                _group(_name_of(selected, keys, sample.table, labels), selected, some, column)
                for selected, some in _by_key(values, [sample.texts[key.name] for key in keys])
            ]
            if groups or not values.count():
                return ColumnAnalysis(sample, column, keys, groups)
    return plain_analysis_of(sample, column)


def plain_analysis_of(sample: TableSample, column: Column) -> ColumnAnalysis:
    values = sample.texts[column.name]
    values = elements_of(values.drop_nulls()) if column.is_array else values
    return ColumnAnalysis(sample, column, (), [_group(column.name, (), without_nulls(values), column)])


def _by_key(values: pl.Series, keys: list[pl.Series]) -> Iterator[tuple[tuple[str, ...], pl.Series]]:
    """Yield the values under each key.

    A key that could be someone's data is left out, so its rows take the rule for keys that come later.
    """
    rows = pl.DataFrame({"value": values, "first": keys[0], "second": keys[-1]})
    rows = rows.filter(_may_be_named(keys[0]))
    for (first,), some in sorted(rows.partition_by("first", as_dict=True).items()):
        narrowed = some.filter(_may_be_named(some["second"])).partition_by("second", as_dict=True)
        if len(keys) == 1 or some.height < _FEWEST_ROWS_FOR_A_SECOND_KEY * max(len(narrowed), 1):
            yield (first,), some["value"].drop_nulls()
        else:
            yield from (((first, second), part["value"].drop_nulls()) for (second,), part in sorted(narrowed.items()))


def _may_be_named(keys: pl.Series) -> pl.Series:
    is_uuid = keys.str.contains("^[0-9a-f-]{36}$")
    is_plain = keys.str.contains(_ROW_KEY) & ~keys.str.contains("[0-9]{7}|[0-9a-f]{16}")
    is_plain &= ~_has_name(keys.str.extract_all(r"\b\p{Lu}\p{Ll}+\b"))
    return (is_uuid | (is_plain & ~(looks_random(keys) & (keys.str.len_bytes() >= 16)))).fill_null(False)


def _has_name(words: pl.Series) -> pl.Series:
    """Return which of these lists of words have a popular name that is no everyday word."""
    frame = pl.DataFrame({"word": words}).with_row_index().explode("word").drop_nulls()
    frame = frame.with_columns(known=look_up(folded(frame["word"]))).filter(IS_NAME)
    return pl.int_range(len(words), dtype=pl.UInt32, eager=True).is_in(frame["index"].implode())


def _name_of(
    selected: tuple[str, ...], keys: tuple[Column, ...], table: Table, labels: Mapping[Place, Mapping[str, str]]
) -> str:
    key = keys[len(selected) - 1]
    return labels.get(Place(table.name, key.name), {}).get(selected[-1], selected[-1])


def _group(name: str, selected: tuple[str, ...], values: pl.Series, column: Column) -> RowGroup:
    kind = ColumnKind.TEXT if column.kind in TEXTS or column.is_binary else column.kind
    return RowGroup(name, selected, [SampledField(name, kind, values)], set())
