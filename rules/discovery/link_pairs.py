"""Finds the columns whose meaning a neighbour gives: an id beside its type, and a value beside its key."""

import re
from dataclasses import dataclass

from sqlglot import exp

from connections.catalogue import Column, Table
from masking.columns import NUMBERS, ColumnKind
from masking.expressions import parse
from rules.discovery.link_names import Words, split, without_id

_TYPE_WORDS = {"type", "class", "model", "kind", "table", "doctype"}
_KEY_WORDS = {"key", "name", "field", "attribute", "attr", "property", "prop", "setting", "option"}
_VALUE_WORDS = {"value", "val"}
ANY_ROW = {
    "object",
    "obj",
    "entity",
    "item",
    "record",
    "row",
    "target",
    "res",
    "resource",
    "ref",
    "foreign",
    "subject",
}
_KINDS = (ColumnKind.TEXT, ColumnKind.INTEGER, ColumnKind.UUID)


@dataclass(frozen=True)
class ColumnPair:
    """This pairs a column with the neighbour that says what it holds."""

    column: Column
    selector: Column
    """This is the neighbour whose value says what the column holds in that row."""
    is_key_value: bool = False


def pairs_of(table: Table) -> list[ColumnPair]:
    columns = [column for column in table.stored_columns if column.kind in _KINDS and not column.is_array]
    types = {column: stem for column in columns if (stem := _type_stem(split(column.name))) is not None}
    keys = [
        column for column in columns if set(without_id(split(column.name))[-1:] + split(column.name)[-1:]) & _KEY_WORDS
    ]
    pairs = []
    for column in columns:
        words = split(column.name)
        if set(words[-1:] + words[:1]) & _VALUE_WORDS:
            pairs += [ColumnPair(column, key, is_key_value=True) for key in keys if key != column]
        elif column not in types and words != without_id(words):
            selector = _type_of(without_id(words), types) or _abbreviated(without_id(words), column, columns)
            pairs += [ColumnPair(column, selector)] if selector else []
    return pairs


def _type_stem(words: Words) -> Words | None:
    """Return what stands before the word "type", if the name is that of a column of types."""
    if words[-1:] in (("id",), ("name",)):
        words = words[:-1]
    return words[:-1] if words and words[-1] in _TYPE_WORDS else None


def _type_of(stem: Words, types: dict[Column, Words]) -> Column | None:
    if not stem:
        return None
    if same := [column for column, other in types.items() if other == stem]:
        return same[0]
    if stem[-1] not in ANY_ROW:
        return None
    # to_object_id goes with to_content_type_id, and object_id with the plainest.
    fitting = [column for column, other in types.items() if other[: len(stem) - 1] == stem[:-1]]
    return min(fitting, key=lambda column: ("content" not in types[column], len(types[column])), default=None)


def _abbreviated(stem: Words, column: Column, columns: list[Column]) -> Column | None:
    """Return the column whose name the stem abbreviates, such as `property` for prop_key."""
    if len(stem) != 1 or len(stem[0]) < 3:
        return None
    texts = (other for other in columns if other != column and other.kind == ColumnKind.TEXT)
    return next((other for other in texts if re.fullmatch(rf"{stem[0]}[a-z]*", other.name.lower())), None)


def condition(selector: Column, values: list[str]) -> str:
    """Return SQL that is true where the selector has one of these values."""
    literals = [value if selector.kind in NUMBERS else exp.Literal.string(value).sql() for value in sorted(values)]
    test = f"= {literals[0]}" if len(literals) == 1 else f"IN ({', '.join(literals)})"
    try:
        if re.fullmatch(r"\w+", selector.name) and parse(f"{selector.name} {test}").reads == (selector.name,):
            return f"{selector.name} {test}"
    except ValueError:  # The name is a word of SQL.
        pass
    return f"{exp.to_identifier(selector.name, quoted=True).sql()} {test}"
