"""Reads and writes JSON, a whole column at once. Whatever is not changed keeps its spelling."""

import json
from dataclasses import replace

import numpy as np
import polars as pl

from masking.arrays import Array, distinct_rows, ranks_within, utf8_bytes, where
from masking.documents.format import (
    INDEX_MARK,
    KEY_MARK,
    PARTS,
    DecompressionBudget,
    DocumentFormat,
    ParsedDocuments,
    PartRole,
    combined,
    refuse_if_too_deep,
)
from masking.documents.json_shapes import Shape, common_shapes
from masking.documents.json_tokens import JsonTokens, Token, UnbalancedJson
from masking.errors import Unmaskable
from masking.joined import JoinedTexts

_NUMBER = r"^-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?$"
_HALF = r"\\u[dD][89a-fA-F]"
_HALVES = r"\\u[dD][89abAB]..\\u[dD][c-fC-F].."
_CONTROLS = {chr(code): json.dumps(chr(code))[1:-1] for code in [*range(32), ord('"'), ord("\\")]}


def _unescaped(texts: pl.Series, documents: JoinedTexts, is_bare: Array | None = None) -> pl.Series:
    def decode(escaped: pl.Series) -> pl.Series:
        try:
            return ('"' + escaped + '"').str.json_decode(pl.String)
        except pl.exceptions.ComputeError:
            raise Unmaskable("holds JSON with a broken escape, such as half of a character.") from None

    if b"\\" not in documents.data:
        return texts
    has_escape = texts.str.contains("\\", literal=True)
    return where(texts, has_escape if is_bare is None else has_escape & pl.Series(~is_bare), decode)


def _escaped(texts: pl.Series) -> pl.Series:
    octets = utf8_bytes(texts)
    if not ((octets < ord(" ")) | (octets == ord('"')) | (octets == ord("\\"))).any():
        return texts
    return where(texts, texts.str.contains(r'[\x00-\x1f"\\]'), lambda some: some.str.replace_many(_CONTROLS))


def _bare_if_possible(texts: pl.Series) -> pl.Series:
    bare = texts.str.replace("^(-?)0+([0-9])", "${1}${2}")
    stays_bare = bare.str.contains(_NUMBER) | bare.is_in(["true", "false"])
    return bare.zip_with(stays_bare.fill_null(False), '"' + _escaped(texts) + '"')


def _rewritten(documents: JoinedTexts, starts: Array, ends: Array, was_bare: Array, texts: pl.Series) -> pl.Series:
    """Write the texts in place of leaves or keys. A string stays a string, and a number a number if it can."""
    written = where(texts, pl.Series(was_bare), _bare_if_possible, _escaped)
    loses_quotes = texts.is_null().to_numpy() & ~was_bare
    return documents.rewritten(starts - loses_quotes, ends + loses_quotes, written.fill_null("null"))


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
        names = _unescaped(spelt.gather(first_uses), tokens.joined)

        values = np.flatnonzero(kinds >= np.uint8(Token.OPEN))
        name_ids = np.full(len(kinds), -1, np.int32)
        name_ids[self._keys + 2] = self._name_ids  # a colon lies between a key and its value
        value_kinds = kinds.take(values)
        opens = value_kinds == np.uint8(Token.OPEN)
        paths, path_ids = _paths(names, name_ids.take(values), tokens.depths.take(values), opens)

        leaves = np.flatnonzero(value_kinds >= np.uint8(Token.BARE))
        self._leaves = values.take(leaves)
        is_bare = value_kinds.take(leaves) == np.uint8(Token.BARE)
        first_keys = self._keys[first_uses]
        texts = _unescaped(tokens.texts(self._leaves), tokens.joined, is_bare)
        roles = np.where(is_bare, np.int8(PartRole.BARE), np.int8(PartRole.STRING))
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
        if count < len(positions):
            name_ids = positions[count:] - len(self._leaves)
            uses = np.flatnonzero(np.isin(self._name_ids, name_ids))
            keys = texts[count:].fill_null("").gather(np.searchsorted(name_ids, self._name_ids[uses]))
            changed = np.append(changed, self._keys[uses])
            order = np.argsort(changed)
            changed = changed[order]
            texts = pl.concat([texts[:count], keys.alias(texts.name)]).gather(order)
        tokens = self._tokens
        return _rewritten(tokens.joined, *tokens.spans(changed), tokens.kinds[changed] == Token.BARE, texts)


def _cut_by_tokens(texts: pl.Series, rows: Array) -> ParsedDocuments:
    if not len(rows):
        return ParsedDocuments(rows, PARTS.to_frame(), lambda positions, news: news)
    try:
        parts = _Parts(JsonTokens(texts.gather(rows)))
    except UnbalancedJson as error:  # SQLite lets a JSON column hold anything
        return _cut_by_tokens(texts, np.delete(rows, error.rows))
    return ParsedDocuments(rows, parts.parts, parts.join)


def _cut_by_shape(texts: pl.Series, joined: JoinedTexts, shape: Shape) -> ParsedDocuments:
    """Return the parts that `_Parts` would, from those of the shape's model."""
    model = _Parts(shape.model).parts
    count, width = shape.starts.shape
    keys = model[width:]
    roles = np.tile(model["role"].to_numpy()[:width], count)
    leaves = {
        "owner": np.repeat(np.arange(count), width),
        "text": _unescaped(joined.between(shape.starts.ravel(), shape.ends.ravel()), joined),
        "path": model["path"].gather(np.tile(np.arange(width, dtype=np.uint32), count)),
        "role": roles,
    }

    def join(positions: Array, news: pl.Series) -> pl.Series:
        if (positions >= len(roles)).any():
            return _cut_by_tokens(texts, shape.rows).join(positions, news)
        own = joined if count == len(texts) else JoinedTexts(texts.gather(shape.rows))
        moved = (own.starts - joined.starts[shape.rows]).take(positions // width)
        starts, ends = (edges.take(positions) + moved for edges in (shape.starts, shape.ends))
        return _rewritten(own, starts, ends, roles.take(positions) == np.int8(PartRole.BARE), news)

    return ParsedDocuments(shape.rows, pl.concat([pl.DataFrame(leaves, schema=PARTS), keys]), join)


def _cut(texts: pl.Series, rows: Array) -> ParsedDocuments:
    documents = texts.gather(rows)
    joined = JoinedTexts(documents)
    groups = [_cut_by_shape(documents, joined, shape) for shape in common_shapes(documents, joined)]
    if not groups:
        return _cut_by_tokens(texts, rows)
    others = np.delete(np.arange(len(rows)), np.concatenate([group.rows for group in groups]))
    whole = combined([*groups, _cut_by_tokens(documents, others)])
    return replace(whole, rows=rows[whole.rows])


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
