"""Loads the templates and the model that `redact` rules need, and redacts typed text with them."""

import secrets
from collections.abc import Iterable, Mapping
from typing import Annotated

import polars as pl
from pydantic import BaseModel, Field

from governance.errors import Refusal, listing
from governance.models import User
from governance.roles import Permission, require
from masking.context import Context, Resources
from masking.detector import Likelihood
from masking.errors import Unmaskable
from masking.inspection.template import Template
from masking.keys import KEY_BYTES, KeyMaterial
from masking.step import MaskingStep
from masking.techniques.redact import RedactOptions, redact
from rules.inspection.name_model.finder import ModelFinder
from rules.inspection.name_model.loading import NameModel, configured_model
from rules.inspection.services import TemplateSpec
from rules.models import InspectionTemplate

MOST_CHARACTERS = 2_000_000
MOST_FOR_MODEL = 100_000


def redactions(rules: Iterable[MaskingStep]) -> list[RedactOptions]:
    return [step.settings for rule in rules for step in rule.walk() if isinstance(step.settings, RedactOptions)]


def templates_and_model_for(
    uses: Iterable[RedactOptions], unsaved: TemplateSpec | None = None
) -> tuple[dict[str, InspectionTemplate], NameModel | None]:
    """Return the templates that these rules name, and the model for names if one of the rules would use it."""
    uses = list(uses)
    names = {options.template for options in uses if options.template}
    stored = {found.name: found for found in InspectionTemplate.objects.filter(name__in=names)}
    if unsaved:
        stored[unsaved.name] = InspectionTemplate(name=unsaved.name, document=unsaved.document)
    if missing := sorted(names - set(stored)):
        raise Refusal(f"There is no template {listing(missing)}. Add it, or correct the name.")
    contents = {name: found.content for name, found in stored.items()}
    return stored, configured_model() if wants_model(uses, contents) else None


def wants_model(uses: Iterable[RedactOptions], templates: Mapping[str, Template]) -> bool:
    return any(options.sought(templates) and options.template_in(templates).wants_model for options in uses)


def text_resources(templates: dict[str, InspectionTemplate], model: NameModel | None) -> Resources:
    contents = {name: found.content for name, found in templates.items()}
    return Resources(templates=contents, find_entities=ModelFinder(model) if model else None)


def throwaway_key() -> KeyMaterial:
    return KeyMaterial(secrets.token_bytes(KEY_BYTES))


class RedactionSpec(RedactOptions, frozen=True):
    texts: list[Annotated[str, Field(strict=True)]] = Field(max_length=10_000)


class FindingInText(BaseModel):
    info_type: str
    start: int
    end: int
    likelihood: str


class RedactedText(BaseModel):
    text: str
    findings: list[FindingInText]


class RedactedTexts(BaseModel):
    results: list[RedactedText]
    model: str | None = Field(description="The model that helped to find names, if one did.")


def redact_texts(*, actor: User, spec: RedactionSpec, unsaved: TemplateSpec | None = None) -> RedactedTexts:
    """Redact typed texts.

    Nothing is stored, and fakes agree only within one call. `unsaved` is used in place of the stored template of its
    name.
    """
    require(actor, Permission.TRY_TEXT)
    templates, model = templates_and_model_for([spec], unsaved)
    most = MOST_FOR_MODEL if model else MOST_CHARACTERS
    if sum(map(len, spec.texts)) > most:
        raise Refusal(f"The texts have more than {most:,} characters together. Send them in parts.")
    if not spec.texts:
        return RedactedTexts(results=[], model=None)
    try:
        context = Context(throwaway_key(), resources=text_resources(templates, model))
        done = redact(pl.Series(spec.texts, dtype=pl.String), spec, context)
    except Unmaskable as error:
        raise Refusal(f"A text {error}") from None
    results = [RedactedText(text=text, findings=[]) for text in done.texts]
    for row, found in zip(done.corpus.rows_of(done.findings["start"]), done.findings.to_dicts(), strict=True):
        start, end = (found[edge] - int(done.corpus.starts[row]) for edge in ("start", "end"))
        results[row].findings.append(
            FindingInText(
                info_type=found["info_type"], start=start, end=end, likelihood=Likelihood(found["likelihood"]).name
            )
        )
    return RedactedTexts(results=results, model=str(model) if model else None)
