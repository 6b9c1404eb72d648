"""Canonical values as JSON."""

import json

import polars as pl

from connections.catalogue import Column
from connections.stores.files.formats.base import spelt_out
from masking.arrays import where
from masking.columns import NUMBERS, ColumnKind

_LITERAL = r"^(?:-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?|true|false)$"
_ESCAPES = {chr(code): json.dumps(chr(code))[1:-1] for code in [*range(32), ord('"'), ord("\\")]}


def is_json(texts: pl.Series) -> pl.Series:
    return texts.str.json_path_match("$").is_not_null() | (texts == "null")


def json_of(values: pl.Series, column: Column, was_bare: pl.Series | None = None) -> pl.Series:
    """Spell the values as JSON. One that JSON has no literal for, such as NaN, becomes a string."""
    values = spelt_out(values, column)
    if column.kind == ColumnKind.JSON and not column.is_array:
        spelt = where(values, is_json(values), lambda some: some.str.replace_all("[\r\n]", " "), _quoted)
    elif column.kind in (*NUMBERS, ColumnKind.BOOLEAN):
        spelt = where(values, ~values.str.contains(_LITERAL), _quoted)
    elif was_bare is not None and was_bare.any():
        spelt = where(values, ~(was_bare & values.str.contains(_LITERAL)), _quoted)
    else:
        spelt = _quoted(values)
    return spelt.fill_null("null")


def _quoted(texts: pl.Series) -> pl.Series:
    return '"' + where(texts, texts.str.contains(r'[\x00-\x1f"\\]'), lambda some: some.str.replace_many(_ESCAPES)) + '"'
