"""Declares `json` and `document`, which give each part of a document its own rule."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl
from pydantic import Field, field_validator

from masking.arrays import Array, distinct_rows, scattered, where
from masking.columns import TEXT, ColumnKind
from masking.context import Context
from masking.documents.flat_formats import LIST
from masking.documents.format import PartRole
from masking.documents.json_format import TYPED_JSON, rows_with_json
from masking.documents.json_parts import JsonParts, SomeParts, json_parts
from masking.documents.paths import count_steps, first_covering, path_pattern
from masking.documents.reader import DOCUMENTS, Documents, key_prefixes_of
from masking.step import InnerRule, MaskingStep, NestingOptions
from masking.technique import Technique
from masking.techniques.redact import mask_keys, mask_within_length

_SCRAMBLE = MaskingStep(technique="scramble")


class PathOptions(NestingOptions, frozen=True):
    paths: dict[str, InnerRule] = Field(
        default={},
        max_length=500,
        description=(
            "A rule for each path, such as $.contact.email, $.kids[*].name or $..phone. "
            "It covers everything under the path, "
            "unless a path with more names does. Other leaves are scrambled."
        ),
    )

    @field_validator("paths", mode="before")
    @classmethod
    def _mapping(cls, paths: object) -> object:
        if isinstance(paths, list):
            raise ValueError("give each path once, with its rule, as in $.email: email.")
        return paths

    @field_validator("paths")
    @classmethod
    def _readable(cls, paths: dict[str, MaskingStep]) -> dict[str, MaskingStep]:
        for path in paths:
            path_pattern(path)
        return paths

    def by_precedence(self) -> list[tuple[str, MaskingStep]]:
        """Return the paths with their rules, the most specific first. Among equals, a mask wins over keep.

        The order in which they were written cannot count, because JSON does not keep it.
        """

        def rank(entry: tuple[str, MaskingStep]) -> tuple[int, int, int, str]:
            named, steps = count_steps(entry[0])
            return -named, entry[1].declaration.residue, -steps, entry[0]

        return sorted(self.paths.items(), key=rank)

    def steps_for(self, paths: pl.Series) -> Iterator[tuple[MaskingStep, Array]]:
        """Yield the rules that apply to any of these parts' paths, each with a flag for every path."""
        written, steps = zip(*self.by_precedence(), ("$", _SCRAMBLE), strict=True)
        numbers = first_covering(written, paths)
        for number in np.unique(numbers):
            yield steps[number], numbers == number

    def steps(self) -> list[MaskingStep]:
        return [*self.paths.values(), _SCRAMBLE]

    def in_words(self) -> str:
        said = [f"\n{path.lstrip('$.') or 'Other parts'}: {step.in_words()}" for path, step in self.by_precedence()]
        return "".join(said) + ("" if "$" in self.paths else "\nAnything else in it is scrambled.")


class _Leaves(NamedTuple):
    """This holds the leaves that have one rule. Only a rule that has parts needs their `key_prefixes`."""

    texts: pl.Series
    rows: Array
    roles: Array
    key_prefixes: pl.Series | None


def _mask_leaves(leaves: pl.DataFrame, cells: pl.Series, options: PathOptions, context: Context) -> pl.Series:
    """Return the new text of each leaf."""
    if leaves.is_empty():
        return leaves["text"]
    owners = leaves["row"].to_numpy()
    roles = leaves["role"].to_numpy()
    is_key = np.isin(roles, (PartRole.KEY, PartRole.MARKUP))
    changes = []
    at = np.flatnonzero(is_key)
    if len(at) and not context.is_dry:
        changes.append((at, mask_keys(leaves["text"].gather(at), context.take(owners[at]))))
    firsts, path_ids = distinct_rows(leaves["path"])
    for step, is_covered in options.steps_for(leaves["path"].gather(firsts)):
        if step.masks or not context.is_dry:
            at = np.flatnonzero(is_covered.take(path_ids) & ~is_key)
            if len(at):
                key_prefixes = key_prefixes_of(leaves[at]) if step.declaration.has_parts else None
                some = _Leaves(leaves["text"].gather(at), owners[at], roles[at], key_prefixes)
                changes.append((at, _apply(step, some, cells, context)))
    return leaves["text"] if context.is_dry else scattered(leaves["text"], changes)


def _apply(step: MaskingStep, leaves: _Leaves, cells: pl.Series, context: Context) -> pl.Series:
    inside = context.take(leaves.rows)
    if step.technique == "scramble" and not step.options:
        return _scramble_leaves(leaves, cells, inside)
    return step.apply_inside(leaves.texts, replace(inside, key_prefixes=leaves.key_prefixes))


def _scramble_leaves(leaves: _Leaves, cells: pl.Series, context: Context) -> pl.Series:
    texts = leaves.texts
    is_bare = pl.Series(leaves.roles == PartRole.BARE)
    is_boolean = (is_bare & texts.is_in(["true", "false"])).to_numpy()
    changes = []
    at = np.flatnonzero(~is_boolean)
    if len(at):
        # Scrambling an exponent's letter would make the number text.
        others = where(texts.gather(at), is_bare.gather(at), lambda some: some.str.replace("([0-9])[eE].*", "${1}"))
        changes.append((at, _SCRAMBLE.apply_inside(others, context.take(at))))
    at = np.flatnonzero(is_boolean)
    if len(at):
        changes.append((at, _drawn_booleans(leaves.rows[at], cells, context)))
    return scattered(texts, changes)


def _drawn_booleans(owners: Array, cells: pl.Series, context: Context) -> pl.Series:
    """Draw booleans from each whole cell's hash. A result that followed from a boolean alone would give it away."""
    ranks = pl.DataFrame({"owner": owners}).select(pl.int_range(pl.len()).over("owner")).to_series().to_numpy()
    drawn = context.key.digest(cells)[owners, 0] >> ranks.astype(np.uint64) % np.uint64(64)
    return pl.Series(["false", "true"]).gather(drawn & np.uint64(1))


def _together(groups: list[JsonParts], own_parts: list[SomeParts], *, with_prefixes: bool = False) -> _Leaves:
    """Return as one some parts of each group."""
    pairs = list(zip(groups, own_parts, strict=True))
    key_prefixes = None
    if with_prefixes:
        paths = pl.concat(group.paths.gather(parts.path_ids) for group, parts in pairs)
        key_prefixes = key_prefixes_of(paths.to_frame("path").with_columns(lead=pl.lit(TYPED_JSON.lead)))
    return _Leaves(
        pl.concat([parts.texts for parts in own_parts], rechunk=True),
        np.concatenate([group.rows.take(parts.owners) for group, parts in pairs]),
        np.concatenate([parts.roles for parts in own_parts]),
        key_prefixes,
    )


def _mask_json_parts(
    groups: list[JsonParts], cells: pl.Series, options: PathOptions, context: Context
) -> Iterator[tuple[list[SomeParts], pl.Series]]:
    """Mask the keys, and then each rule's leaves. Yield the parts of every group, and the new texts of them all."""
    own_parts = [group.keys for group in groups]
    keys = _together(groups, own_parts)
    if len(keys.rows) and not context.is_dry:
        yield own_parts, mask_keys(keys.texts, context.take(keys.rows))
    edges = np.cumsum([len(group.paths) for group in groups])[:-1]
    for step, is_covered in options.steps_for(pl.concat(group.paths for group in groups)):
        if step.masks or not context.is_dry:
            own_parts = [group.leaves(own) for group, own in zip(groups, np.split(is_covered, edges), strict=True)]
            if any(len(parts.texts) for parts in own_parts):
                leaves = _together(groups, own_parts, with_prefixes=step.declaration.has_parts)
                yield own_parts, _apply(step, leaves, cells, context)


def _written_json(
    groups: list[JsonParts], masked: list[tuple[list[SomeParts], pl.Series]]
) -> Iterator[tuple[Array, pl.Series]]:
    """Yield the rows and the new documents of each group in which a part has changed."""
    changes: list[list[tuple[Array, pl.Series]]] = [[] for _ in groups]
    for own_parts, texts in masked:
        start = 0
        for own_changes, parts in zip(changes, own_parts, strict=True):
            news = texts.slice(start, len(parts.texts))
            start += len(news)
            is_changed = news.ne_missing(parts.texts)
            if is_changed.any():
                own_changes.append((parts.positions[is_changed.to_numpy()], news.filter(is_changed)))
    for group, own_changes in zip(groups, changes, strict=True):
        if own_changes:
            positions = np.concatenate([positions for positions, _ in own_changes])
            news = pl.concat([news for _, news in own_changes], rechunk=True)
            order = np.argsort(positions, kind="stable")  # which merges the sorted runs
            yield group.rows, group.join(positions.take(order), news.gather(order))


def mask_json(values: pl.Series, options: PathOptions, context: Context) -> pl.Series:
    rows = rows_with_json(values) if context.kind == ColumnKind.TEXT else np.arange(len(values))
    groups = list(json_parts(values, rows))
    masked = list(_mask_json_parts(groups, values, options, replace(context, type=TEXT))) if groups else []
    changes = [] if context.is_dry else list(_written_json(groups, masked))
    is_json = np.zeros(len(values), bool)
    for group in groups:
        is_json[group.rows] = True
    others = np.flatnonzero(~is_json)
    if len(others):
        changes.append((others, _SCRAMBLE.apply_inside(values.gather(others), context.take(others))))
    return values if context.is_dry else scattered(values, changes)


def mask_document(values: pl.Series, options: PathOptions, context: Context) -> pl.Series:
    outermost = [TYPED_JSON] if context.kind == ColumnKind.JSON else [*DOCUMENTS]
    if any(path.startswith("$[") and path[2:3] not in "'\"" for path in options.paths):
        outermost.append(LIST)

    def mask(cells: pl.Series, within: Context) -> pl.Series:
        documents = Documents(cells, outermost, DOCUMENTS)
        masked = _mask_leaves(documents.leaves, cells, options, within)
        return cells if within.is_dry else documents.written(masked)

    return mask_within_length(values, mask, context)


_REVEALS = "Its structure, its keys unless they are personal, the type of each leaf, and what its rules reveal."
JSON = Technique(
    name="json",
    summary="Masks a JSON document part by part.",
    reveals=_REVEALS,
    example='{"email": "ida@northmail.test", "theme": "dark", "pin": 4471}',
    example_options={"paths": {"$.email": "email", "$.theme": "keep"}},
    accepts=frozenset({ColumnKind.JSON, ColumnKind.TEXT}),
    options=PathOptions,
    has_parts=True,
    sets_length=True,
    mask=mask_json,
)
DOCUMENT = Technique(
    name="document",
    summary="Masks a document part by part, and writes it back in the same format and wrappers.",
    reveals=_REVEALS,
    example='a:2:{s:5:"email";s:18:"ida@northmail.test";s:5:"theme";s:4:"dark";}',
    example_options={"paths": {"$.email": "email", "$.theme": "keep"}},
    accepts=frozenset({ColumnKind.JSON, ColumnKind.TEXT, ColumnKind.DOCUMENT}),
    options=PathOptions,
    has_parts=True,
    opens_documents=True,
    sets_length=True,
    trims=False,
    mask=mask_document,
)
