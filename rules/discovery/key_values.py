"""Finds the tables of keys and values, in which a key, or the row that its id points to, names each value."""

import re
from collections.abc import Mapping

import polars as pl

from connections.catalogue import Column, Table
from masking.columns import ColumnKind
from rules.discovery.classifying import words_of

MOST_KEYS = 2000
"""A table with more distinct keys is no table of keys and values."""
_VALUE = re.compile(r"(?:\w+ )?(?:value|val)(?: (?:text|string|str|json|compact|raw|date|datetime|int|blob))?|answer")
_TYPED_VALUE = re.compile(r"address|code|number|identifier|detail")
"""Beside a column named `type`, a column with such a name holds whatever the type says."""
_KEYS = [
    re.compile(r"(?:\w+ )?(?:key|property|prop ?name|attribute|attr|setting|option|field|variable|param|parameter)"),
    re.compile(r"(?:\w+ )?(?:attribute|attr|field|property|setting|option|key|question|variable)(?: definition)? id"),
    re.compile(r"(?:(?:meta|option|setting|attribute|field|param|property|config|variable|key) )?name"),
    re.compile(r"(?:(?:contact|value|address|identifier|phone) )?(?:type|kind|medium|channel)(?: id)?"),
]
_LABELS = ("code", "key", "name", "label", "title", "slug")
_KEY_KINDS = (ColumnKind.TEXT, ColumnKind.INTEGER, ColumnKind.UUID, ColumnKind.OTHER)


def possible_keys(table: Table, column: Column) -> list[tuple[Column, ...]]:
    """Return the columns whose values may say what this one holds, likeliest first. A second one narrows the first."""
    words = words_of(column.name)
    if column.is_array or column.name in table.primary_key[:1] or words.startswith("default "):
        return []
    if _VALUE.fullmatch(words):
        patterns = _KEYS
    elif _TYPED_VALUE.fullmatch(words):
        patterns = _KEYS[-1:]
    else:
        return []
    others = [c for c in table.stored_columns if c != column and c.kind in _KEY_KINDS and not c.is_array]
    others = [other for other in others if other.kind != ColumnKind.INTEGER or table.primary_key != (other.name,)]
    possible: list[tuple[Column, ...]] = []
    for pattern in patterns:
        found = [other for other in others if pattern.fullmatch(words_of(other.name))]
        possible += [tuple(found[:2])] if pattern is _KEYS[0] and found else [(other,) for other in found]
    return possible


def is_only_typed(keys: tuple[Column, ...]) -> bool:
    """Return whether the key is only a type, which may say nothing of the value, as an account's does of its code."""
    return bool(_KEYS[-1].fullmatch(words_of(keys[0].name)))


def names_values(keys: pl.Series, values: pl.Series) -> bool:
    """Return whether most values have a key, and the keys read like code or recur, unlike labels that people type."""
    keys = keys.filter(values.is_not_null())
    if keys.null_count() > 0.5 * len(keys) or keys.n_unique() > MOST_KEYS:
        return False
    return keys.str.contains(r"\s").sum() <= 0.1 * len(keys) or len(keys) >= 3 * keys.n_unique()


def labels_of(columns: Mapping[str, pl.Series], key: str) -> dict[str, str]:
    """Return the name of each row of a table of attributes, by its key."""
    by_word = {words_of(name).rpartition(" ")[2]: name for name in reversed(list(columns)) if name != key}
    label = next((by_word[word] for word in _LABELS if word in by_word), None)
    if label is None:
        return {}
    rows = zip(columns[key].to_list(), columns[label].to_list(), strict=True)
    return {number: name for number, name in rows if number and name}
