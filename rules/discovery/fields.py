"""Takes a sampled column apart into fields: the values under one key of its rows, or of its documents."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import polars as pl

from connections.catalogue import Column, Table
from connections.names import Place
from masking.columns import ColumnKind
from masking.distinctive import looks_random
from masking.documents.format import PartRole
from masking.documents.reader import EVERY_FORMAT, Documents
from masking.errors import Unmaskable
from masking.inspection.corpus import folded
from masking.lexicon import WORD, WordFlags, is_known_as, look_up
from masking.tokens import elements_of
from rules.discovery.classifying import named_by, words_of
from rules.discovery.decision import RuleDecision
from rules.discovery.evidence import ValueEvidence
from rules.discovery.key_values import names_values, possible_keys
from rules.discovery.sampling import TableSample

TEXTS = (ColumnKind.TEXT, ColumnKind.JSON, ColumnKind.DOCUMENT)
OTHER_KEYS = ""
_MOST_DOCUMENT_KEYS = 200
_MOST_DOCUMENT_BYTES = 2**20
_FEWEST_ROWS_FOR_A_SECOND_KEY = 3
_DOCUMENT_KEY = r"^[\pL0-9_:@-]{0,4}\pL[\pL_ :-]{0,40}[0-9]?$"
_IS_NAME = is_known_as(WordFlags.POPULAR_FIRST_NAME | WordFlags.POPULAR_LAST_NAME) & ~is_known_as(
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
    return ColumnAnalysis(sample, column, (), [_group(column.name, (), values.drop_nulls(), column)])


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
    frame = frame.with_columns(known=look_up(folded(frame["word"]))).filter(_IS_NAME)
    return pl.int_range(len(words), dtype=pl.UInt32, eager=True).is_in(frame["index"].implode())


def _name_of(
    selected: tuple[str, ...], keys: tuple[Column, ...], table: Table, labels: Mapping[Place, Mapping[str, str]]
) -> str:
    key = keys[len(selected) - 1]
    return labels.get(Place(table.name, key.name), {}).get(selected[-1], selected[-1])


def _group(name: str, selected: tuple[str, ...], values: pl.Series, column: Column) -> RowGroup:
    if column.kind not in TEXTS and not column.is_binary:
        return RowGroup(name, selected, [SampledField(name, column.kind, values)], set())
    plain = RowGroup(name, selected, [SampledField(name, ColumnKind.TEXT, values)], set())
    if values.is_empty():
        return plain
    distinct = values.unique(maintain_order=True)
    distinct = distinct.head(max(int((distinct.str.len_bytes().cum_sum() <= _MOST_DOCUMENT_BYTES).sum()), 3))
    try:
        documents = Documents(distinct, EVERY_FORMAT)
    except Unmaskable:
        return RowGroup(
            name, selected, [SampledField(name, ColumnKind.TEXT, values.clear())], {"bytes"}, opaque_share=1
        )
    if not documents.has_documents:
        return plain
    leaves = documents.leaves
    opaque = leaves.filter(pl.col("role") == PartRole.AMONG_OPAQUE)["row"].n_unique()
    leaves = leaves.filter(pl.col("role") != PartRole.AMONG_OPAQUE, pl.col("text").str.strip_chars() != "")
    formats = {name for name, _ in documents.formats}
    # A token may hold base64, and is a token all the same.
    if formats == {"base64 or hex"} and (leaves["path"] == "").all() and distinct.str.contains(r"^\S{1,100}$").all():
        return plain
    return RowGroup(name, selected, list(_fields_of(leaves, name)), formats, opaque / len(distinct))


def _fields_of(leaves: pl.DataFrame, name: str) -> Iterator[SampledField]:
    is_key = pl.col("role") == PartRole.KEY
    keys = leaves.filter(is_key)["text"]
    if len(keys):
        yield SampledField("", ColumnKind.TEXT, keys, OTHER_KEYS, are_keys=True)
    leaves = leaves.filter(~is_key)
    yield SampledField(name, ColumnKind.TEXT, leaves.filter(path="")["text"])
    leaves = leaves.filter(pl.col("path") != "")
    if leaves.is_empty():
        return
    steps = leaves.select("path").unique().with_columns(key=pl.col("path").str.extract_all(r"\x01[^\x01\x02]*"))
    steps = steps.explode("key").with_columns(pl.col("key").str.slice(1))
    usual = steps["key"].drop_nulls().value_counts().sort("count", "key", descending=True)["key"]
    named = _storable(usual).head(_MOST_DOCUMENT_KEYS)
    # Under a key that is itself a value, a leaf is named by the key above that.
    nearest = steps.filter(pl.col("key").is_in(named.implode())).group_by("path").agg(pl.col("key").last())
    leaves = leaves.join(nearest, on="path", how="left", maintain_order="left").fill_null(OTHER_KEYS)
    for (key,), some in sorted(leaves.partition_by("key", as_dict=True).items()):
        kind = ColumnKind.TEXT
        if (some["role"] == PartRole.BARE).all():
            kind = ColumnKind.INTEGER if some["text"].str.contains("^-?[0-9]+$").all() else ColumnKind.DECIMAL
            kind = ColumnKind.BOOLEAN if some["text"].str.contains("^(?i:true|false|yes|no)$").all() else kind
        yield SampledField(key, kind, some["text"], key)


def _storable(keys: pl.Series) -> pl.Series:
    """Return the keys that read like code, and so may be written into a rule. Others may be someone's data."""
    keys = keys.filter(keys.str.contains(_DOCUMENT_KEY) & ~looks_random(keys))
    words = pl.Series([word for key in keys for word in words_of(key).split()], dtype=pl.String)
    known = look_up(folded(words)).to_frame("known")
    names = set(words.filter(known.select(_IS_NAME).to_series()))
    plain = set(words.filter(known.select(is_known_as(WORD)).to_series()))

    def is_storable(key: str) -> bool:
        rest = words_of(key)
        for detector in named_by(key):
            rest = re.sub(rf"\b(?:{detector.column_names})\b", "", rest)
        others = [word for word in rest.split() if not word.isdigit()]
        return not names.intersection(others) and (not key[0].isupper() or plain.issuperset(others))

    return keys.filter(pl.Series([is_storable(key) for key in keys], dtype=pl.Boolean))
