"""Opens the documents among sampled values, and makes a field of the values under each of their keys."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import polars as pl

from masking.columns import ColumnKind
from masking.distinctive import looks_random
from masking.documents.format import PartRole
from masking.documents.reader import EVERY_FORMAT, PIECE_BYTES, Documents
from masking.errors import Unmaskable
from masking.inspection.corpus import folded
from masking.lexicon import WORD, is_known_as, look_up
from rules.applying.pooling import bytes_of, in_pools, pooled
from rules.applying.threads import in_threads
from rules.discovery.classifying import named_by, words_of
from rules.discovery.fields import IS_NAME, OTHER_KEYS, TEXTS, ColumnAnalysis, RowGroup, SampledField, within_bytes

_MOST_KEYS = 200
_MOST_BYTES = 2**20
_KEY = r"^[\pL0-9_:@-]{0,4}\pL[\pL_ :-]{0,40}[0-9]?$"

_Cells = tuple[RowGroup, pl.Series]
"""This is a group of rows with the distinct values that are to be opened."""


def open_documents(analyses: Sequence[ColumnAnalysis], tick: Callable[[], None]) -> None:
    """In each group of rows that holds documents, replace the field of whole cells with the documents' fields."""
    texts = [analysis for analysis in analyses if analysis.column.kind in TEXTS or analysis.column.is_binary]
    groups = [group for analysis in texts for group in analysis.groups if len(group.fields[0].values)]
    cells = ((group, within_bytes(group.fields[0].distinct, _MOST_BYTES)) for group in groups)
    list(in_threads(_open, in_pools(cells, lambda one: bytes_of(one[1]), 2 * PIECE_BYTES), tick))


def _open(pool: list[_Cells]) -> None:
    cells, owners = pooled([distinct for _, distinct in pool])
    try:
        documents = Documents(cells, EVERY_FORMAT)
    except Unmaskable:
        _open_each(pool)
        return
    formats: dict[int, set[str]] = defaultdict(set)
    for name, rows in documents.formats:
        for owner in np.unique(owners[rows]).tolist():
            formats[owner].add(name)
    leaves = documents.leaves.with_columns(owner=owners[documents.leaves["row"].to_numpy()])
    leaves = leaves.filter(pl.col("owner").is_in(list(formats)))
    is_opaque = pl.col("role") == PartRole.AMONG_OPAQUE
    opaque = dict(leaves.filter(is_opaque).group_by("owner").agg(pl.col("row").n_unique()).rows())
    leaves = leaves.filter(~is_opaque, pl.col("text").str.strip_chars() != "")
    with_paths = set(leaves.filter(pl.col("path") != "")["owner"].unique())
    opened = {}
    for owner, own_formats in formats.items():
        group, distinct = pool[owner]
        # A token may hold base64, and is a token all the same.
        is_only_encoded = own_formats == {"base64 or hex"} and owner not in with_paths
        if not (is_only_encoded and distinct.str.contains(r"^\S{1,100}$").all()):
            group.formats = own_formats
            group.opaque_share = opaque.get(owner, 0) / len(distinct)
            opened[owner] = group
    if opened:
        _give_fields(opened, leaves)


def _open_each(pool: list[_Cells]) -> None:
    """Open the groups one by one, and take a group that is beyond the reader's limits for opaque."""
    if len(pool) > 1:
        for cells in pool:
            _open([cells])
        return
    group, distinct = pool[0]
    group.fields = [SampledField(group.name, ColumnKind.TEXT, distinct.clear())]
    group.formats = {"bytes"}
    group.opaque_share = 1


def _give_fields(groups: dict[int, RowGroup], leaves: pl.DataFrame) -> None:
    is_key = pl.col("role") == PartRole.KEY
    keys = _texts_by_owner(leaves.filter(is_key))
    pathless = _texts_by_owner(leaves.filter(~is_key, path=""))
    for owner, group in groups.items():
        whole = SampledField(group.name, ColumnKind.TEXT, pathless.get(owner, leaves["text"].clear()))
        own_keys = [SampledField("", ColumnKind.TEXT, keys[owner], OTHER_KEYS, are_keys=True)] if owner in keys else []
        group.fields = [*own_keys, whole]
    for owner, field in _keyed_fields(leaves.filter(~is_key, pl.col("path") != "")):
        groups[owner].fields.append(field)


def _texts_by_owner(leaves: pl.DataFrame) -> dict[int, pl.Series]:
    parts = leaves.select("owner", "text").partition_by("owner", as_dict=True)
    return {owner: some["text"] for (owner,), some in parts.items()}


def _keyed_fields(leaves: pl.DataFrame) -> Iterator[tuple[int, SampledField]]:
    leaves = leaves.join(_nearest_keys(leaves), on=["owner", "path"], how="left", maintain_order="left")
    leaves = leaves.select("owner", "text", "role", pl.col("key").fill_null(OTHER_KEYS))
    for (owner, key), some in sorted(leaves.partition_by("owner", "key", as_dict=True).items()):
        kind = ColumnKind.TEXT
        if (some["role"] == PartRole.BARE).all():
            kind = ColumnKind.INTEGER if some["text"].str.contains("^-?[0-9]+$").all() else ColumnKind.DECIMAL
            kind = ColumnKind.BOOLEAN if some["text"].str.contains("^(?i:true|false|yes|no)$").all() else kind
        yield owner, SampledField(key, kind, some["text"], key)


def _nearest_keys(leaves: pl.DataFrame) -> pl.DataFrame:
    """Return the `key` that names each `owner`'s `path`. Under a key that is itself a value, it is the one above."""
    steps = (
        leaves.select("owner", "path").unique().with_columns(key=pl.col("path").str.extract_all(r"\x01[^\x01\x02]*"))
    )
    steps = steps.explode("key").with_columns(pl.col("key").str.slice(1))
    steps = steps.filter(pl.col("key").is_in(_storable(steps["key"].drop_nulls().unique()).implode()))
    usual = steps.group_by("owner", "key").len().sort("len", "key", descending=True)
    named = usual.filter(pl.int_range(pl.len()).over("owner") < _MOST_KEYS)
    steps = steps.join(named, on=["owner", "key"], how="semi", maintain_order="left")
    return steps.group_by("owner", "path").agg(pl.col("key").last())


def _storable(keys: pl.Series) -> pl.Series:
    """Return the keys that read like code, and so may be written into a rule. Others may be someone's data."""
    keys = keys.filter(keys.str.contains(_KEY) & ~looks_random(keys))
    words = pl.Series([word for key in keys for word in words_of(key).split()], dtype=pl.String)
    known = look_up(folded(words)).to_frame("known")
    names = set(words.filter(known.select(IS_NAME).to_series()))
    plain = set(words.filter(known.select(is_known_as(WORD)).to_series()))

    def is_storable(key: str) -> bool:
        rest = words_of(key)
        for detector in named_by(key):
            rest = re.sub(rf"\b(?:{detector.column_names})\b", "", rest)
        others = [word for word in rest.split() if not word.isdigit()]
        return not names.intersection(others) and (not key[0].isupper() or plain.issuperset(others))

    return keys.filter(pl.Series([is_storable(key) for key in keys], dtype=pl.Boolean))
