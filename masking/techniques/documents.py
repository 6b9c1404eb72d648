"""Declares `json` and `document`, which give each part of a document its own rule."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl
from pydantic import Field, field_validator

from masking.arrays import Array, distinct_rows, scattered, where
from masking.columns import TEXT, ColumnKind
from masking.context import Context
from masking.documents.flat_formats import LIST
from masking.documents.format import PartRole
from masking.documents.json_format import TYPED_JSON, rows_with_json
from masking.documents.json_parts import JsonParts, json_parts
from masking.documents.paths import count_steps, path_pattern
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
        is_left = np.ones(len(paths), bool)
        for path, step in [*self.by_precedence(), ("$", _SCRAMBLE)]:
            is_covered = is_left & paths.str.contains(path_pattern(path)).to_numpy()
            is_left &= ~is_covered
            if is_covered.any():
                yield step, is_covered

    def steps(self) -> list[MaskingStep]:
        return [*self.paths.values(), _SCRAMBLE]

    def in_words(self) -> str:
        said = [f"\n{path.lstrip('$.') or 'Other parts'}: {step.in_words()}" for path, step in self.by_precedence()]
        return "".join(said) + ("" if "$" in self.paths else "\nAnything else in it is scrambled.")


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
                changes.append((at, _apply(step, leaves[at], cells, context)))
    return leaves["text"] if context.is_dry else scattered(leaves["text"], changes)


def _apply(step: MaskingStep, leaves: pl.DataFrame, cells: pl.Series, context: Context) -> pl.Series:
    inside = context.take(leaves["row"].to_numpy())
    if step.technique == "scramble" and not step.options:
        return _scramble_leaves(leaves, cells, inside)
    key_prefixes = key_prefixes_of(leaves) if step.declaration.has_parts else None
    return step.apply_inside(leaves["text"], replace(inside, key_prefixes=key_prefixes))


def _scramble_leaves(leaves: pl.DataFrame, cells: pl.Series, context: Context) -> pl.Series:
    texts = leaves["text"]
    is_bare = leaves["role"] == PartRole.BARE
    is_boolean = (is_bare & texts.is_in(["true", "false"])).to_numpy()
    changes = []
    at = np.flatnonzero(~is_boolean)
    if len(at):
        # Scrambling an exponent's letter would make the number text.
        others = where(texts.gather(at), is_bare.gather(at), lambda some: some.str.replace("([0-9])[eE].*", "${1}"))
        changes.append((at, _SCRAMBLE.apply_inside(others, context.take(at))))
    at = np.flatnonzero(is_boolean)
    if len(at):
        changes.append((at, _drawn_booleans(leaves["row"].to_numpy()[at], cells, context)))
    return scattered(texts, changes)


def _drawn_booleans(owners: Array, cells: pl.Series, context: Context) -> pl.Series:
    """Draw booleans from each whole cell's hash. A result that followed from a boolean alone would give it away."""
    ranks = pl.DataFrame({"owner": owners}).select(pl.int_range(pl.len()).over("owner")).to_series().to_numpy()
    drawn = context.key.digest(cells)[owners, 0] >> ranks.astype(np.uint64) % np.uint64(64)
    return pl.Series(["false", "true"]).gather(drawn & np.uint64(1))


def _mask_json_parts(
    groups: list[JsonParts], cells: pl.Series, options: PathOptions, context: Context
) -> Iterator[tuple[list[pl.DataFrame], pl.Series]]:
    """Mask the keys, and then each rule's leaves. Yield the parts of every group, and the new texts of them all."""

    def together(own_parts: list[pl.DataFrame], *, with_paths: bool = False) -> pl.DataFrame:
        frames = []
        for group, parts in zip(groups, own_parts, strict=True):
            columns = [parts["text"], parts["role"], pl.Series("row", group.rows.take(parts["owner"].to_numpy()))]
            if with_paths:
                columns.append(group.paths.gather(parts["path_id"]).alias("path"))
            frames.append(pl.DataFrame(columns))
        whole = pl.concat(frames, rechunk=True)
        return whole.with_columns(lead=pl.lit(TYPED_JSON.lead)) if with_paths else whole

    own_parts = [group.keys for group in groups]
    if not context.is_dry and len(keys := together(own_parts)):
        yield own_parts, mask_keys(keys["text"], context.take(keys["row"].to_numpy()))
    edges = np.cumsum([len(group.paths) for group in groups])[:-1]
    for step, is_covered in options.steps_for(pl.concat(group.paths for group in groups)):
        if step.masks or not context.is_dry:
            own_parts = [group.leaves(own) for group, own in zip(groups, np.split(is_covered, edges), strict=True)]
            if len(leaves := together(own_parts, with_paths=step.declaration.has_parts)):
                yield own_parts, _apply(step, leaves, cells, context)


def _written_json(
    groups: list[JsonParts], masked: list[tuple[list[pl.DataFrame], pl.Series]]
) -> Iterator[tuple[Array, pl.Series]]:
    """Yield the rows and the new documents of each group in which a part has changed."""
    changes: list[list[pl.DataFrame]] = [[] for _ in groups]
    for own_parts, texts in masked:
        start = 0
        for own_changes, parts in zip(changes, own_parts, strict=True):
            news = texts.slice(start, len(parts))
            start += len(parts)
            is_changed = news.ne_missing(parts["text"])
            if is_changed.any():
                own_changes.append(pl.DataFrame({"position": parts["position"], "text": news}).filter(is_changed))
    for group, own_changes in zip(groups, changes, strict=True):
        if own_changes:
            changed = pl.concat(own_changes, rechunk=True)
            positions = changed["position"].to_numpy()
            order = np.argsort(positions, kind="stable")  # which merges the sorted runs
            yield group.rows, group.join(positions.take(order), changed["text"].gather(order))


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
