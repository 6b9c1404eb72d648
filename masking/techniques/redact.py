from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from pydantic import Field, model_validator

from masking.columns import ColumnKind
from masking.context import Context, Unmaskable
from masking.inspection.corpus import Corpus
from masking.inspection.findings import find, merged
from masking.inspection.own_values import find_own
from masking.inspection.rewriting import replacements_for, rewritten
from masking.inspection.template import Character, Replacement, Style, Template, TypeNames, labels_of, unknown_types
from masking.step import Step
from masking.technique import KeyedOptions, Residue, Technique
from masking.techniques.json_paths import JsonOptions, mask_json
from masking.words import Locale

_PIECE_BYTES = 2 * 2**20  # finding names takes some forty times the text's own memory


class RedactOptions(KeyedOptions, frozen=True):
    template: str | None = Field(default=None, pattern=r"^[\w.-]+$", description="The inspection template to apply.")
    info_types: TypeNames = Field(
        default=[], description="In place of a template: what to look for. By default, all the usual info types."
    )
    replace: Style | None = Field(
        default=None,
        description="char, info_type (its name), nothing, or fake (one that agrees with the masked columns). "
        "By default the template's way, else char.",
    )
    char: Character | None = Field(default=None, description="Replaces each character of a finding. By default #.")
    own_values: bool = Field(default=True, description="Also finds what the row has in its masked columns.")
    locale: Locale = Field(default="en", description="The language of fake names and streets.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.template and self.info_types:
            raise ValueError("Give a template or info_types, not both.")
        if self.char and self.replace not in (None, "char"):
            raise ValueError(f"char has no use with replace: {self.replace}. Remove one.")
        if problems := list(unknown_types(self.info_types, [])):
            raise ValueError(" ".join(problems))
        return self

    @property
    def _own_way(self) -> Replacement | None:
        return Replacement(replace=self.replace or "char", char=self.char or "#") if self.replace or self.char else None

    def template_in(self, templates: Mapping[str, Template]) -> Template:
        """With the rule's own way of replacing, if it has one."""
        if self.template and self.template not in templates:
            raise Unmaskable(f"needs the template {self.template}, and there is none. Add it, or correct the name.")
        template = templates[self.template] if self.template else Template(info_types=self.info_types)
        return template.model_copy(update={"replacements": [self._own_way]}) if self._own_way else template

    def in_words(self) -> str:
        what = f"what the template {self.template} finds" if self.template else labels_of(self.template_in({}).reported)
        way = self._own_way or (None if self.template else Replacement())
        return f"It looks for {what}{', and for the masked values of its own row' if self.own_values else ''}." + (
            f" They are replaced with {way.in_words()}." if way else ""
        )


@dataclass(frozen=True)
class Redaction:
    corpus: Corpus
    findings: pl.DataFrame
    texts: pl.Series


def redact(values: pl.Series, options: RedactOptions, context: Context) -> Redaction:
    template = options.template_in(context.resources.templates)
    corpus = Corpus(values, context.resources.find_entities if template.wants_model else None)
    own = find_own(corpus, context.masked_columns() if options.own_values else [])
    found = merged(pl.concat([find(corpus, template, context.column), own], how="diagonal"))
    texts = rewritten(corpus, found, replacements_for(corpus, found, template.replacements, context, options.locale))
    if (room := context.type.max_length) and (too_long := texts.str.len_chars() > room).any():
        hidden = rewritten(corpus, found, replacements_for(corpus, found, [], context, options.locale))
        texts = hidden.zip_with(too_long, texts)
    return Redaction(corpus, found, texts)


def mask_redacted(values: pl.Series, options: RedactOptions, context: Context) -> pl.Series:
    if context.kind == ColumnKind.JSON:
        every_leaf = Step(technique="redact", options=options.model_dump(exclude_none=True, exclude={"domain"}))
        return mask_json(values, JsonOptions(paths={"$": every_leaf.as_written()}), context)
    pieces = np.cumsum(values.str.len_bytes().to_numpy(), dtype=np.int64) // _PIECE_BYTES
    results = []
    for rows in np.split(np.arange(len(values)), np.flatnonzero(np.diff(pieces)) + 1):
        within = context.take(rows)
        done = redact(values.gather(rows), options, within)
        # Without the fakes, which may equal some other row's original by chance.
        within.note_unreplaced(rewritten(done.corpus, done.findings, pl.repeat(" | ", len(done.findings), eager=True)))
        results.append(done.texts)
    return pl.concat(results, rechunk=True)


REDACT = Technique(
    name="redact",
    summary="Replaces only the personal data that it finds in a text.",
    reveals="The rest of the text, with whatever was not found in it.",
    example="Call Ida Quill on (617) 555-0142, or write to ida@northmail.test.",
    residue=Residue.PART,
    accepts=frozenset({ColumnKind.TEXT, ColumnKind.JSON}),
    options=RedactOptions,
    has_parts=True,
    finds=True,
    sets_length=True,
    trims=False,
    mask=mask_redacted,
)
