"""Declares `json` and `document`, which give each part of a document its own rule."""

from dataclasses import replace

import numpy as np
import polars as pl
from pydantic import Field, field_validator

from masking.arrays import Array, distinct_rows, scattered, where
from masking.columns import TEXT, ColumnKind
from masking.context import Context
from masking.documents.flat_formats import LIST
from masking.documents.format import PartRole
from masking.documents.json_format import ANY_JSON, TYPED_JSON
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
    paths = leaves["path"].gather(firsts)
    rules = [*options.by_precedence(), ("$", _SCRAMBLE)]
    rule_of_path = np.argmax([paths.str.contains(path_pattern(path)).to_numpy() for path, _ in rules], axis=0)
    rule_ids = rule_of_path.astype(np.int16).take(path_ids)
    rule_ids[is_key] = -1
    for number, (_, step) in enumerate(rules):
        if context.is_dry and not step.masks:
            continue
        at = np.flatnonzero(rule_ids == number)
        if len(at):
            inside = context.take(owners[at])
            if step.technique == "scramble" and not step.options:
                masked = _scramble_leaves(leaves[at], cells, inside)
            else:
                key_prefixes = key_prefixes_of(leaves[at]) if step.declaration.has_parts else None
                masked = step.apply_inside(leaves["text"].gather(at), replace(inside, key_prefixes=key_prefixes))
            changes.append((at, masked))
    return leaves["text"] if context.is_dry else scattered(leaves["text"], changes)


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


def mask_json(values: pl.Series, options: PathOptions, context: Context) -> pl.Series:
    documents = Documents(values, [ANY_JSON if context.kind == ColumnKind.TEXT else TYPED_JSON], inner_formats=[])
    leaves = documents.leaves
    count = int((leaves["format"] == "").sum())  # the texts that are no JSON come first
    inside = _mask_leaves(leaves[count:], values, options, replace(context, type=TEXT))
    if count:
        others = _SCRAMBLE.apply_inside(leaves["text"][:count], context.take(leaves["row"][:count].to_numpy()))
        inside = pl.concat([others, inside.alias(others.name)], rechunk=True)
    return values if context.is_dry else documents.written(inside)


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
