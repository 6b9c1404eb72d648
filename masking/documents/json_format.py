"""Reads and writes JSON, a whole column at once. Whatever is not changed keeps its spelling."""

import json

import numpy as np
import polars as pl

from masking.arrays import Array, distinct_rows, ranks_within, where
from masking.documents.format import (
    INDEX_MARK,
    KEY_MARK,
    PARTS,
    DecompressionBudget,
    DocumentFormat,
    ParsedDocuments,
    PartRole,
    refuse_if_too_deep,
)
from masking.documents.json_tokens import JsonTokens, Token, UnbalancedJson
from masking.errors import Unmaskable

_NUMBER = r"^-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?$"
_HALF = r"\\u[dD][89a-fA-F]"
_HALVES = r"\\u[dD][89abAB]..\\u[dD][c-fC-F].."
_CONTROLS = {chr(code): json.dumps(chr(code))[1:-1] for code in [*range(32), ord('"'), ord("\\")]}


def _unescaped(strings: pl.Series) -> pl.Series:
    def decode(escaped: pl.Series) -> pl.Series:
        try:
            return ('"' + escaped + '"').str.json_decode(pl.String)
        except pl.exceptions.ComputeError:
            raise Unmaskable("holds JSON with a broken escape, such as half of a character.") from None

    return where(strings, strings.str.contains("\\", literal=True), decode)


def _quoted(texts: pl.Series) -> pl.Series:
    needs_escape = texts.str.contains(r'[\x00-\x1f"\\]')
    return '"' + where(texts, needs_escape, lambda some: some.str.replace_many(_CONTROLS)) + '"'


def _written(texts: pl.Series, was_bare: pl.Series) -> pl.Series:
    """Write the texts as JSON values. A string stays a string, and a number stays a number if its rule gave one."""

    def bare_if_possible(some: pl.Series) -> pl.Series:
        bare = some.str.replace("^(-?)0+([0-9])", "${1}${2}")
        stays_bare = bare.str.contains(_NUMBER) | bare.is_in(["true", "false"])
        return bare.zip_with(stays_bare.fill_null(False), _quoted(some))

    return where(texts, was_bare, bare_if_possible, _quoted).fill_null("null")


def _paths(names: pl.Series, name_ids: Array, depths: Array, opens: Array) -> tuple[pl.Series, Array]:
    """Return the distinct paths, and the index of each value's path. Documents of one shape share their paths."""
    deepest = int(depths.max(initial=0))
    refuse_if_too_deep(deepest, "JSON")
    key_steps = KEY_MARK + names.alias("")
    paths = pl.Series([""])
    path_ids = np.zeros(len(name_ids), np.uint32)
    members = np.flatnonzero(depths == 0)
    for level in range(1, deepest + 1):
        containers = members[opens.take(members)]
        members = np.flatnonzero(depths == level)
        counts = np.diff(np.searchsorted(members, containers), append=len(members))
        steps = pl.concat([key_steps, INDEX_MARK + pl.int_range(counts.max(), eager=True).cast(pl.String).alias("")])
        named = name_ids.take(members)
        step_ids = np.where(named < 0, len(names) + ranks_within(counts), named)
        parent_ids = np.repeat(path_ids.take(containers).astype(np.int64), counts)
        firsts, numbers = distinct_rows(pl.Series(parent_ids * len(steps) + step_ids))
        path_ids[members] = len(paths) + numbers
        paths = pl.concat([paths, paths.gather(parent_ids[firsts]) + steps.gather(step_ids[firsts])], rechunk=True)
    return paths, path_ids


class _Parts:
    """This cuts JSON documents into parts: every leaf, and each distinct key once.

    A key that is replaced is replaced wherever it stands.
    """

    def __init__(self, tokens: JsonTokens) -> None:
        self._tokens = tokens
        kinds = tokens.kinds
        self._keys = np.flatnonzero(kinds == np.uint8(Token.KEY))
        spelt = tokens.texts(self._keys)
        first_uses, self._name_ids = distinct_rows(spelt)
        names = _unescaped(spelt.gather(first_uses))

        values = np.flatnonzero(kinds >= np.uint8(Token.OPEN))
        name_ids = np.full(len(kinds), -1, np.int32)
        name_ids[self._keys + 2] = self._name_ids  # a colon lies between a key and its value
        value_kinds = kinds.take(values)
        opens = value_kinds == np.uint8(Token.OPEN)
        paths, path_ids = _paths(names, name_ids.take(values), tokens.depths.take(values), opens)

        leaves = np.flatnonzero(value_kinds >= np.uint8(Token.BARE))
        self._leaves = values.take(leaves)
        self._is_bare = value_kinds.take(leaves) == np.uint8(Token.BARE)
        first_keys = self._keys[first_uses]
        texts = where(tokens.texts(self._leaves), pl.Series(~self._is_bare & tokens.has_escapes), _unescaped)
        roles = np.where(self._is_bare, np.int8(PartRole.BARE), np.int8(PartRole.STRING))
        with_paths = np.append(leaves, np.searchsorted(values, first_keys).clip(max=len(values) - 1))
        parts = {
            "owner": tokens.owners.take(np.append(self._leaves, first_keys)).astype(np.int64),
            "text": pl.concat([texts.alias(""), names.alias("")], rechunk=True),
            "path": paths.gather(path_ids.take(with_paths)),
            "role": np.append(roles, np.full(len(names), PartRole.KEY, np.int8)),
        }
        self.parts = pl.DataFrame(parts, schema=PARTS)

    def join(self, positions: Array, texts: pl.Series) -> pl.Series:
        count = int(np.searchsorted(positions, len(self._leaves)))
        changed = self._leaves[positions[:count]]
        written = _written(texts[:count], pl.Series(self._is_bare[positions[:count]]))
        if count == len(positions):
            return self._tokens.rewritten(changed, written)
        name_ids = positions[count:] - len(self._leaves)
        uses = np.flatnonzero(np.isin(self._name_ids, name_ids))
        keys = _quoted(texts[count:].fill_null("")).gather(np.searchsorted(name_ids, self._name_ids[uses]))
        changed = np.append(changed, self._keys[uses])
        order = np.argsort(changed)
        return self._tokens.rewritten(changed[order], pl.concat([written.alias(""), keys.alias("")]).gather(order))


def _cut(texts: pl.Series, rows: Array) -> ParsedDocuments:
    if not len(rows):
        return ParsedDocuments(rows, PARTS.to_frame(), lambda positions, news: news)
    try:
        parts = _Parts(JsonTokens(texts.gather(rows)))
    except UnbalancedJson as error:  # SQLite lets a JSON column hold anything
        return _cut(texts, np.delete(rows, error.rows))
    return ParsedDocuments(rows, parts.parts, parts.join)


def _cut_if_valid(texts: pl.Series, budget: DecompressionBudget) -> ParsedDocuments:
    is_valid = texts.str.json_path_match("$").is_not_null() | (texts == "null")
    has_halves = texts.str.contains(_HALF)
    if has_halves.any():  # a text that was cut short may end in half a character
        is_valid &= ~has_halves | ~texts.str.replace_all(_HALVES, "").str.contains(_HALF)
    return _cut(texts, np.flatnonzero(is_valid.to_numpy()))


JSON = DocumentFormat("JSON", r'^\s*[\[{"]', _cut_if_valid)
ANY_JSON = DocumentFormat("JSON", "^", _cut_if_valid)
"""This format also takes a number, true, false or null that stands alone."""
TYPED_JSON = DocumentFormat("JSON", "^", lambda texts, budget: _cut(texts, np.arange(len(texts))))
"""This format checks only that quotes and brackets close, so it is for a column whose type is JSON."""
