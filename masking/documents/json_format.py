"""Declares the JSON formats, which read and write a whole column at once."""

import numpy as np
import polars as pl

from masking.arrays import Array
from masking.documents.format import PARTS, DocumentFormat, ParsedDocuments, combined
from masking.documents.json_parts import JsonParts, json_parts

_HALF = r"\\u[dD][89a-fA-F]"
_HALVES = r"\\u[dD][89abAB]..\\u[dD][c-fC-F].."


def rows_with_json(texts: pl.Series) -> Array:
    """Return the positions of the valid JSON, which includes a number, true, false or null that stands alone."""
    is_valid = texts.str.json_path_match("$").is_not_null() | (texts == "null")
    has_halves = texts.str.contains(_HALF)
    if has_halves.any():  # a text that was cut short may end in half a character
        is_valid &= ~has_halves | ~texts.str.replace_all(_HALVES, "").str.contains(_HALF)
    return np.flatnonzero(is_valid.to_numpy())


def _parsed(group: JsonParts) -> ParsedDocuments:
    frames = [
        pl.DataFrame(
            {"owner": some.owners, "text": some.texts, "path": group.paths.gather(some.path_ids), "role": some.roles}
        )
        for some in (group.leaves(np.ones(len(group.paths), bool)), group.keys)
    ]
    return ParsedDocuments(group.rows, pl.concat(frames), group.join)


def _cut(texts: pl.Series, rows: Array) -> ParsedDocuments:
    groups = [_parsed(group) for group in json_parts(texts, rows)]
    return combined(groups) if groups else ParsedDocuments(rows[:0], PARTS.to_frame(), lambda positions, news: news)


JSON = DocumentFormat("JSON", r'^\s*[\[{"]', lambda texts, budget: _cut(texts, rows_with_json(texts)))
TYPED_JSON = DocumentFormat("JSON", "^", lambda texts, budget: _cut(texts, np.arange(len(texts))))
"""This format checks only that quotes and brackets close, so it is for a column whose type is JSON."""
