"""Cuts JSON documents into leaves and keys, and writes new ones. Whatever is not changed keeps its spelling."""

import json
from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np
import polars as pl

from masking.arrays import Array, distinct_rows, ranks_within, utf8_bytes, where
from masking.documents.format import INDEX_MARK, KEY_MARK, PartRole, refuse_if_too_deep
from masking.documents.json_shapes import Shape, common_shapes
from masking.documents.json_tokens import JsonTokens, Token, UnbalancedJson
from masking.errors import Unmaskable
from masking.joined import JoinedTexts

_NUMBER = r"^-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?$"
_CONTROLS = {chr(code): json.dumps(chr(code))[1:-1] for code in [*range(32), ord('"'), ord("\\")]}


class SomeParts(NamedTuple):
    """This holds some of a `JsonParts`. `owners` are positions in its `rows`, and `path_ids` in its `paths`."""

    positions: Array
    owners: Array
    texts: pl.Series
    roles: Array
    path_ids: Array


class JsonParts(Protocol):
    """This holds the parts of some JSON documents: every leaf, and then each distinct key once.

    A key that is replaced is replaced wherever it stands.
    """

    rows: Array
    paths: pl.Series
    keys: SomeParts

    def leaves(self, is_wanted: Array) -> SomeParts:
        """Cut out the leaves of some paths, in order. `is_wanted` has a flag for each of `paths`."""

    def join(self, positions: Array, texts: pl.Series) -> pl.Series:
        """Return all the documents, with new texts for the parts at these positions, which are in order."""


def json_parts(texts: pl.Series, rows: Array) -> Iterator[JsonParts]:
    """Yield the documents at these rows in groups. Those whose quotes or brackets do not close are in none."""
    if not len(rows):
        return
    documents = texts if len(rows) == len(texts) else texts.gather(rows)
    joined = JoinedTexts(documents)
    is_left = np.ones(len(rows), bool)
    for shape in common_shapes(documents, joined):
        is_left[shape.rows] = False
        yield _PartsByShape(documents, joined, shape, rows[shape.rows])
    rows = rows[is_left]
    while len(rows):
        try:
            tokens = JsonTokens(texts.gather(rows))
        except UnbalancedJson as error:  # SQLite lets a JSON column hold anything
            rows = np.delete(rows, error.rows)
        else:
            yield _PartsByTokens(tokens, rows)
            return


def _unescaped(texts: pl.Series, documents: JoinedTexts, is_bare: Array | None = None) -> pl.Series:
    def decode(escaped: pl.Series) -> pl.Series:
        try:
            return ('"' + escaped + '"').str.json_decode(pl.String)
        except pl.exceptions.ComputeError:
            raise Unmaskable("holds JSON with a broken escape, such as half of a character.") from None

    if not documents.has_backslash:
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
    steps = [KEY_MARK + name for name in names.to_list()]
    paths = [""]
    path_ids = np.zeros(len(name_ids), np.uint32)
    members = np.flatnonzero(depths == 0)
    for level in range(1, deepest + 1):
        containers = members[opens.take(members)]
        members = np.flatnonzero(depths == level)
        counts = np.diff(np.searchsorted(members, containers), append=len(members))
        steps += [f"{INDEX_MARK}{index}" for index in range(len(steps) - len(names), counts.max())]
        named = name_ids.take(members)
        step_ids = np.where(named < 0, len(names) + ranks_within(counts), named)
        parent_ids = np.repeat(path_ids.take(containers).astype(np.int64), counts)
        firsts, numbers = distinct_rows(pl.Series(parent_ids * len(steps) + step_ids))
        path_ids[members] = len(paths) + numbers
        pairs = zip(parent_ids[firsts].tolist(), step_ids[firsts].tolist(), strict=True)
        paths += [paths[parent] + steps[step] for parent, step in pairs]
    return pl.Series(paths), path_ids


class _PartsByTokens:
    """This finds the parts of any documents."""

    def __init__(self, tokens: JsonTokens, rows: Array) -> None:
        self.rows = rows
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
        self.paths, path_ids = _paths(names, name_ids.take(values), tokens.depths.take(values), opens)

        leaves = np.flatnonzero(value_kinds >= np.uint8(Token.BARE))
        self._leaves = values.take(leaves)
        self.path_ids = path_ids.take(leaves)
        is_bare = value_kinds.take(leaves) == np.uint8(Token.BARE)
        self.roles = np.where(is_bare, np.int8(PartRole.BARE), np.int8(PartRole.STRING))

        first_keys = self._keys[first_uses]
        self.keys = SomeParts(
            len(leaves) + np.arange(len(names)),
            tokens.owners.take(first_keys).astype(np.int64),
            names,
            np.full(len(names), PartRole.KEY, np.int8),
            path_ids.take(np.searchsorted(values, first_keys).clip(max=len(values) - 1)),
        )

    def leaves(self, is_wanted: Array) -> SomeParts:
        at = np.flatnonzero(is_wanted.take(self.path_ids))
        leaves = self._leaves.take(at)
        roles = self.roles.take(at)
        texts = _unescaped(self._tokens.texts(leaves), self._tokens.joined, roles == np.int8(PartRole.BARE))
        return SomeParts(at, self._tokens.owners.take(leaves).astype(np.int64), texts, roles, self.path_ids.take(at))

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


class _PartsByShape:
    """This gives the parts that `_PartsByTokens` would, from those of the shape's model."""

    def __init__(self, documents: pl.Series, joined: JoinedTexts, shape: Shape, rows: Array) -> None:
        self.rows = rows
        self._documents = documents
        self._joined = joined
        self._shape = shape
        self._model = _PartsByTokens(shape.model, rows[:1])
        self.paths = self._model.paths
        keys = self._model.keys
        self.keys = keys._replace(positions=shape.starts.size + np.arange(len(keys.texts)))

    def leaves(self, is_wanted: Array) -> SomeParts:
        model = self._model
        width, count = self._shape.starts.shape
        at = np.flatnonzero(is_wanted.take(model.path_ids))
        starts, ends = (edges[at].T.ravel() for edges in (self._shape.starts, self._shape.ends))
        owners = np.arange(count)
        return SomeParts(
            (owners * width + at[:, None]).T.ravel(),
            np.repeat(owners, len(at)),
            _unescaped(self._joined.between(starts, ends), self._joined),
            np.tile(model.roles[at], count),
            np.tile(model.path_ids[at], count),
        )

    def join(self, positions: Array, texts: pl.Series) -> pl.Series:
        shape = self._shape
        if (positions >= shape.starts.size).any():
            return _PartsByTokens(JsonTokens(self._documents.gather(shape.rows)), self.rows).join(positions, texts)
        width, count = shape.starts.shape
        owners = positions // width
        leaves = positions - owners * width
        at = leaves * count + owners
        starts, ends = shape.starts.take(at), shape.ends.take(at)
        joined = self._joined
        if count < len(self._documents):
            joined = JoinedTexts(self._documents.gather(shape.rows))
            moved = (joined.starts - self._joined.starts[shape.rows]).take(owners)
            starts, ends = starts + moved, ends + moved
        return _rewritten(joined, starts, ends, (self._model.roles == PartRole.BARE).take(leaves), texts)
