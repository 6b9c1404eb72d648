"""Reads and writes JSON, cutting a whole column with one pattern. Whatever is not changed keeps its spelling."""

import json

import numpy as np
import polars as pl

from masking.arrays import Array, scattered, where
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
from masking.errors import Unmaskable
from masking.tokens import QUOTED, TokenizedTexts

# A piece is one leaf or bracket, after the commas, spaces and key that lead up to it.
_PIECE = rf'(?s)[\s,]*(?:{QUOTED}\s*:\s*)?(?:{QUOTED}|[\[\]{{}}]|[^\s,"\[\]{{}}]+)|\s+$'
_NUMBER = r"^-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?$"
_HALF = r"\\u[dD][89a-fA-F]"
_HALVES = r"\\u[dD][89abAB]..\\u[dD][c-fC-F].."
_CONTROLS = {chr(code): json.dumps(chr(code))[1:-1] for code in [*range(32), ord('"'), ord("\\")]}


def _unquoted(strings: pl.Series) -> pl.Series:
    def decode(escaped: pl.Series) -> pl.Series:
        try:
            return escaped.str.json_decode(pl.String)
        except pl.exceptions.ComputeError:
            raise Unmaskable("holds JSON with a broken escape, such as half of a character.") from None

    has_escape = strings.str.contains("\\", literal=True)
    return where(strings, has_escape, decode, lambda plain: plain.str.slice(1).str.head(-1))


def _quoted(texts: pl.Series) -> pl.Series:
    needs_escape = texts.str.contains(r'[\x00-\x1f"\\]')
    return '"' + where(texts, needs_escape, lambda some: some.str.replace_many(_CONTROLS)) + '"'


def _written(texts: pl.Series, was_bare: pl.Series) -> pl.Series:
    """Write the texts as JSON values. A string stays a string, and a number stays a number if its rule gave one."""
    bare = where(texts, was_bare, lambda some: some.str.replace("^(-?)0+([0-9])", "${1}${2}"))
    stays_bare = was_bare & (bare.str.contains(_NUMBER) | bare.is_in(["true", "false"]))
    return bare.zip_with(stays_bare.fill_null(False), _quoted(texts)).fill_null("null")


def _paths(names: pl.Series, name_ids: Array, opens: Array, closes: Array) -> tuple[pl.Series, Array]:
    """Return the distinct paths, and the index of each piece's path. Documents of one shape share their paths."""
    depth = np.cumsum(opens.astype(np.int32) - closes) - opens
    refuse_if_too_deep(depth.max(), "JSON")
    steps = pl.concat([KEY_MARK + names.alias(""), pl.Series([""])])
    paths = pl.Series([""])
    path_ids = np.zeros(len(name_ids), np.int64)
    for level in range(1, depth.max() + 1):
        members = np.flatnonzero((depth == level) & ~closes)
        containers = np.flatnonzero((depth == level - 1) & opens)
        parents = containers[np.searchsorted(containers, members) - 1]
        indexes = np.arange(len(members)) - np.searchsorted(members, parents)
        named = name_ids[members]
        frame = pl.DataFrame({"parent": path_ids[parents], "name": named, "index": np.where(named < 0, indexes, -1)})
        distinct = frame.unique().with_row_index("id", len(paths))
        step = (
            pl.when(pl.col("name") >= 0)
            .then(pl.lit(steps).gather(pl.col("name")))
            .otherwise(INDEX_MARK + pl.col("index").cast(pl.String))
        )
        paths = pl.concat([paths, distinct.select(pl.lit(paths).gather(pl.col("parent")) + step).to_series()])
        path_ids[members] = frame.join(distinct, on=frame.columns, maintain_order="left")["id"].to_numpy()
    return paths, path_ids


class _Pieces:
    """This cuts JSON documents into parts: every leaf, and each distinct key once.

    A key that is replaced is replaced wherever it stands.
    """

    def __init__(self, documents: pl.Series) -> None:
        tokens = TokenizedTexts.of(documents.str.extract_all(_PIECE))
        self._tokens = tokens
        rest = tokens.texts.str.strip_chars_start(" \t\r\n,")
        is_keyed = rest.str.contains(rf"(?s)^{QUOTED}\s*:")
        self._keys = where(rest, is_keyed, lambda some: some.str.extract(rf"(?s)^{QUOTED}", 0)).set(~is_keyed, None)
        self._leaves = rest.str.slice(pl.lit(self._keys.str.len_chars().fill_null(0))).str.strip_chars_start(" \t\r\n:")
        opens, closes = (self._leaves.is_in(list(marks)).to_numpy() for marks in ("[{", "]}"))

        first_uses = np.flatnonzero((self._keys.is_first_distinct() & is_keyed).to_numpy())
        spelt = self._keys.gather(first_uses)
        numbers = pl.int_range(len(spelt), eager=True)
        self._name_ids = self._keys.replace_strict(spelt, numbers, default=-1, return_dtype=pl.Int64).to_numpy()
        names = _unquoted(spelt)
        paths, path_ids = _paths(names, self._name_ids, opens, closes)

        self._at = np.flatnonzero(~opens & ~closes & (~self._leaves.is_in(["null", ""])).to_numpy())
        leaves = self._leaves.gather(self._at)
        owners = tokens.owners
        self._is_bare = ~leaves.str.starts_with('"')
        values = {
            "owner": owners[self._at],
            "text": where(leaves, ~self._is_bare, _unquoted),
            "path": paths.gather(path_ids[self._at]),
            "role": np.where(self._is_bare.to_numpy(), PartRole.BARE, PartRole.STRING),
        }
        keys = {
            "owner": owners[first_uses],
            "text": names,
            "path": paths.gather(path_ids[first_uses]),
            "role": np.full(len(names), PartRole.KEY),
        }
        self.parts = pl.concat([pl.DataFrame(values).cast(PARTS), pl.DataFrame(keys).cast(PARTS)], rechunk=True)

    def join(self, positions: Array, texts: pl.Series) -> pl.Series:
        count = int(np.searchsorted(positions, len(self._at)))
        pieces = self._tokens.texts
        if count:
            at = self._at[positions[:count]]
            old = pieces.gather(at)
            leads = old.str.head(pl.lit(old.str.len_chars() - self._leaves.gather(at).str.len_chars()))
            pieces = scattered(pieces, [(at, leads + _written(texts[:count], self._is_bare.gather(positions[:count])))])
        if count < len(positions):
            pieces = self._with_keys(pieces, positions[count:] - len(self._at), texts[count:])
        return TokenizedTexts(pieces, self._tokens.counts).joined()

    def _with_keys(self, pieces: pl.Series, name_ids: Array, names: pl.Series) -> pl.Series:
        at = np.flatnonzero(np.isin(self._name_ids, name_ids))
        old = pieces.gather(at)
        rest = old.str.strip_chars_start(" \t\r\n,")
        before = old.str.head(pl.lit(old.str.len_chars() - rest.str.len_chars()))
        after = rest.str.slice(pl.lit(self._keys.gather(at).str.len_chars()))
        keys = _quoted(names.fill_null("")).gather(np.searchsorted(name_ids, self._name_ids[at]))
        return scattered(pieces, [(at, before + keys + after)])


def _cut(texts: pl.Series, rows: Array) -> ParsedDocuments:
    if not len(rows):
        return ParsedDocuments(rows, PARTS.to_frame(), lambda positions, news: news)
    pieces = _Pieces(texts.gather(rows))
    return ParsedDocuments(rows, pieces.parts, pieces.join)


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
"""This format does not validate its texts, so it is for a column whose type guarantees valid JSON."""
