"""Declares `redact`, which replaces only the personal data that it finds in a text or a document."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
import polars as pl
from pydantic import Field, model_validator

from masking.arrays import Array, distinct_rows, has_many_repeats, scattered
from masking.columns import TEXT, ColumnKind
from masking.context import Context
from masking.detectors import BY_DEFAULT
from masking.documents.format import PartRole
from masking.documents.json_format import TYPED_JSON
from masking.documents.reader import EVERY_FORMAT, Documents, key_prefixes_of, may_hold_documents, pieces_of
from masking.errors import Unmaskable
from masking.info_types import InfoType
from masking.inspection.corpus import Corpus
from masking.inspection.rewriting import FakeSettings, replacements_for, same_length_fakes
from masking.inspection.searching import Search
from masking.inspection.template import Character, Replacement, Style, Template, TypeNames, labels_of, unknown_types
from masking.options import KeyedOptions
from masking.technique import Residue, Technique
from masking.words import Locale

_FAKES = [Replacement(replace="fake")]
_IN_PROSE = [name for name in BY_DEFAULT if name != InfoType.URL]
_SCOPES = {
    "known": Template(replacements=_FAKES),
    "patterns": Template(
        info_types=[name for name in _IN_PROSE if name not in (InfoType.PERSON_NAME, InfoType.LOCATION_COORDINATES)],
        min_likelihood="LIKELY",
        min_likelihoods={InfoType.IP_ADDRESS.value: "POSSIBLE"},
        replacements=_FAKES,
        use_model=False,
    ),
    "prose": Template(info_types=_IN_PROSE, replacements=_FAKES),
}
_SCOPES_IN_WORDS = {
    "known": "",
    "patterns": "contact details, addresses, numbers and secrets whose form leaves no doubt",
    "prose": "names, contact details, addresses, numbers and secrets",
}
_IN_KEYS = Template(
    info_types=[InfoType.EMAIL_ADDRESS, InfoType.PHONE_NUMBER, InfoType.US_SOCIAL_SECURITY_NUMBER, InfoType.IP_ADDRESS],
    min_likelihood="LIKELY",
    min_likelihoods={InfoType.IP_ADDRESS.value: "POSSIBLE"},
    use_model=False,
)


class RedactOptions(KeyedOptions, frozen=True):
    template: str | None = Field(default=None, pattern=r"^[\w.-]+$", description="The inspection template to apply.")
    info_types: TypeNames = Field(
        default=[], description="In place of a template: what to look for. By default, all the usual info types."
    )
    scope: Literal["known", "patterns", "prose"] | None = Field(
        default=None,
        description="In place of those, and with fakes. known: only the values that the run masks elsewhere. "
        "patterns: also what its form gives away, such as an e-mail address. prose: also names. "
        "All three leave links and plain ids.",
    )
    replace: Style | None = Field(
        default=None,
        description="char, info_type (its name), nothing, or fake (one that agrees with the masked columns). "
        "By default the template's way, else char.",
    )
    char: Character | None = Field(default=None, description="Replaces each character of a finding. By default #.")
    own_values: bool = Field(default=True, description="Also finds what the row has in its masked columns.")
    distinct: bool | None = Field(
        default=None, description="With fakes: no two values get the same one, so that it may mask a unique column."
    )
    locale: Locale = Field(default="en", description="The language of fake names and streets.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if sum(map(bool, (self.template, self.info_types, self.scope))) > 1:
            raise ValueError("Give a template, info_types or a scope, not two of them.")
        if self.distinct and not (self.replace == "fake" or (self.scope and not self._own_way)):
            raise ValueError("distinct needs replace: fake.")
        if self.char and self.replace not in (None, "char"):
            raise ValueError(f"char has no use with replace: {self.replace}. Remove one.")
        if problems := list(unknown_types(self.info_types, [])):
            raise ValueError(" ".join(problems))
        return self

    @property
    def _own_way(self) -> Replacement | None:
        return Replacement(replace=self.replace or "char", char=self.char or "#") if self.replace or self.char else None

    def template_in(self, templates: Mapping[str, Template]) -> Template:
        """Return the template to apply, with the rule's own way of replacing if it has one."""
        if self.template and self.template not in templates:
            raise Unmaskable(f"needs the template {self.template}, and there is none. Add it, or correct the name.")
        if self.scope:
            template = _SCOPES[self.scope]
        else:
            template = templates[self.template] if self.template else Template(info_types=self.info_types)
        return template.model_copy(update={"replacements": [self._own_way]}) if self._own_way else template

    def sought(self, templates: Mapping[str, Template]) -> list[str]:
        """Return the info types that the rule detects."""
        return [] if self.scope == "known" else self.template_in(templates).reported

    def traits(self) -> dict[str, Any]:
        return {"one_to_one": True} if self.distinct else {}

    def in_words(self) -> str:
        if self.scope:
            detected = _SCOPES_IN_WORDS[self.scope]
        elif self.template:
            detected = f"what the template {self.template} finds"
        else:
            detected = labels_of(self.template_in({}).reported)
        masked = "the values that the run masks elsewhere" + (" or in its own row" if self.own_values else "")
        said = f"It looks for {detected}, and for {masked}." if detected else f"It looks only for {masked}."
        way = self._own_way
        if not way and self.scope:
            way = _FAKES[0]
        elif not way and not self.template:
            way = Replacement()
        return f"{said} They are replaced with {way.in_words()}." if way else said


@dataclass(frozen=True)
class Redaction:
    corpus: Corpus
    findings: pl.DataFrame
    texts: pl.Series

    @property
    def rest(self) -> pl.Series:
        """Return the texts without their fakes, for the checks: a fake may equal another row's original by chance."""
        return self.corpus.rewritten(self.findings, pl.repeat(" | ", len(self.findings), eager=True))


def redact(values: pl.Series, options: RedactOptions, context: Context) -> Redaction:
    """Redact texts that are no documents."""
    template = options.template_in(context.resources.templates)
    detected = None if options.scope == "known" else template
    corpus = Corpus(values, context.resources.find_entities if detected and template.wants_model else None)
    known = context.resources.known_values(values)
    found = Search(detected, known, options.own_values, spares_ids=bool(options.scope)).findings(corpus, context)
    fake_settings = FakeSettings(options.locale, known, bool(options.distinct))
    texts = corpus.rewritten(found, replacements_for(corpus, found, template.replacements, context, fake_settings))
    room = context.type.max_length
    if room and (is_too_long := texts.str.len_chars() > room).any():
        if options.scope or options.distinct:
            short = same_length_fakes(corpus, found, context)
        else:
            short = replacements_for(corpus, found, [], context, fake_settings)
        texts = corpus.rewritten(found, short).zip_with(is_too_long, texts)
    return Redaction(corpus, found, texts)


def mask_keys(keys: pl.Series, context: Context, template: Template = _IN_KEYS) -> pl.Series:
    """Replace personal data in documents' keys. It always gets fakes, so that no two keys become the same."""
    firsts = np.flatnonzero(keys.is_first_distinct().to_numpy())
    corpus = Corpus(keys.gather(firsts))
    context = replace(context.take(firsts), key_prefixes=None)
    known = context.resources.known_values(corpus.texts)
    found = Search(template, known, own_values=False, spares_ids=True).findings(corpus, context)
    if found.is_empty():
        context.note_unreplaced(corpus.texts)
        return keys
    # A key such as "mark" or "page" is no name.
    is_detected_name = (pl.col("info_type") == InfoType.PERSON_NAME.value) & pl.col("origin").is_null()
    found = found.filter(~is_detected_name | pl.col("quote").str.contains(r"\s"))
    fakes = replacements_for(corpus, found, _FAKES, context, FakeSettings("en", known, distinct=True))
    done = Redaction(corpus, found, corpus.rewritten(found, fakes))
    context.note_unreplaced(done.rest)
    return keys.replace(corpus.texts, done.texts) if len(found) else keys


def mask_within_length(
    cells: pl.Series, mask: Callable[[pl.Series, Context], pl.Series], context: Context
) -> pl.Series:
    """Mask documents piece by piece. In one that comes out too long, each leaf gets no more room than it had."""
    results = []
    for rows in pieces_of(cells, counts_repeats=False):
        some = cells.gather(rows)
        masked = mask(some, replace(context.take(rows), type=TEXT))
        room = context.type.max_length
        if room and (is_too_long := masked.str.len_chars() > room).any():
            at = np.flatnonzero(is_too_long.fill_null(False).to_numpy())
            tight = replace(context.take(rows[at]), type=TEXT.model_copy(update={"max_length": 1}))
            masked = scattered(masked, [(at, mask(some.gather(at), tight))])
        results.append(masked.alias(""))
    return pl.concat(results, rechunk=True)


def _distinct_cases(texts: pl.Series, options: RedactOptions, context: Context) -> tuple[Array, Array]:
    """Group the texts that are sure to be redacted alike, as `distinct_rows` does."""
    if not has_many_repeats(texts):
        return np.arange(len(texts)), np.arange(len(texts))
    keys = [] if context.key_prefixes is None else [context.key_prefixes]
    own = context.masked_columns() if options.own_values else []
    return distinct_rows(texts, *keys, *(side for column in own for side in (column.original, column.masked)))


def _redact_each_once(
    texts: pl.Series, options: RedactOptions, context: Context, cases: tuple[Array, Array] | None = None
) -> pl.Series:
    firsts, numbers = cases or _distinct_cases(texts, options, context)
    results = []
    rests = []
    for piece in pieces_of(texts.gather(firsts)):
        done = redact(texts.gather(firsts[piece]), options, context.take(firsts[piece]))
        results.append(done.texts)
        rests.append(done.rest)
    context.note_unreplaced(pl.concat(rests, rechunk=True).gather(numbers))
    return pl.concat(results, rechunk=True).gather(numbers)


def _redact_leaves(leaves: pl.DataFrame, options: RedactOptions, context: Context) -> pl.Series:
    owners = leaves["row"].to_numpy()
    is_key = (leaves["role"] == PartRole.KEY).to_numpy()
    changes = []
    at = np.flatnonzero(is_key)
    if len(at):
        template = _IN_KEYS if options.scope else options.template_in(context.resources.templates)
        changes.append((at, mask_keys(leaves["text"].gather(at), context.take(owners[at]), template)))
    at = np.flatnonzero(~is_key)
    if len(at):
        within = context.take(owners[at])
        if (leaves["path"] != "").any():
            own = key_prefixes_of(leaves[at])
            within = replace(
                within,
                key_prefixes=own if within.key_prefixes is None else own.zip_with(own != "", within.key_prefixes),
            )
        changes.append((at, _redact_each_once(leaves["text"].gather(at), options, within)))
    return scattered(leaves["text"], changes)


def mask_redacted(values: pl.Series, options: RedactOptions, context: Context) -> pl.Series:
    outermost = [TYPED_JSON] if context.kind == ColumnKind.JSON else EVERY_FORMAT

    def mask(cells: pl.Series, within: Context) -> pl.Series:
        documents = Documents(cells, outermost, EVERY_FORMAT)
        return documents.written(_redact_leaves(documents.leaves, options, within))

    if context.is_dry:
        return values
    if context.kind == ColumnKind.TEXT and not context.type.max_length:
        # Plain texts that repeat need no cutting, so all the work is done on the distinct ones.
        firsts, numbers = _distinct_cases(values, options, context)
        if len(firsts) < len(values) and not may_hold_documents(values.gather(firsts), outermost):
            return _redact_each_once(values, options, replace(context, type=TEXT), (firsts, numbers))
    return mask_within_length(values, mask, context)


REDACT = Technique(
    name="redact",
    summary="Replaces only the personal data that it finds in a text or a document.",
    reveals="The rest of the text, with whatever was not found in it.",
    example="Call Ida Quill on (617) 555-0142, or write to ida@northmail.test.",
    residue=Residue.PART,
    accepts=frozenset({ColumnKind.TEXT, ColumnKind.JSON, ColumnKind.DOCUMENT}),
    options=RedactOptions,
    has_parts=True,
    finds=True,
    opens_documents=True,
    sets_length=True,
    trims=False,
    mask=mask_redacted,
)
