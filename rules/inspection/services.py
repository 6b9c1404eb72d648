"""Saves and deletes inspection templates."""

import hashlib
from typing import Any, Self

from pydantic import Field, model_validator

from connections.names import NAME_PATTERN
from governance.audit.chain import audited
from governance.canonical import canonical_json
from governance.edits import State, delete_input, record_change
from governance.models import User
from governance.roles import Permission, require
from masking.inspection.template import Template
from rules.models import InspectionTemplate


class TemplateSpec(Template, frozen=True):
    name: str = Field(pattern=NAME_PATTERN, max_length=100)
    description: str = Field(default="", max_length=500, pattern=r"^[^\x00]*$")

    @model_validator(mode="after")
    def _uses_its_texts(self) -> Self:
        """Refuse a replacement whose text would be ignored. Stored templates skip this check, so they still open."""
        for number, replacement in enumerate(self.replacements, 1):
            if replacement.text and replacement.replace != "text":
                raise ValueError(
                    f"Replacement {number} has a text, but replaces with {replacement.in_words()}. "
                    "Have it replace with the text, or remove that."
                )
        return self

    @property
    def document(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_defaults=True, exclude={"name", "description"})


@audited()
def save_template(*, actor: User, spec: TemplateSpec) -> tuple[InspectionTemplate, bool]:
    """Return the template, and whether anything changed."""
    require(actor, Permission.EDIT_SETUP)
    template = InspectionTemplate.objects.filter(name=spec.name).first() or InspectionTemplate(name=spec.name)
    before = _state(template) if template.pk else None
    template.description = spec.description
    template.document = spec.document
    template.save()
    return template, record_change(template, actor=actor, before=before, after=_state(template))


@audited()
def delete_template(*, actor: User, template: InspectionTemplate) -> None:
    require(actor, Permission.EDIT_SETUP)
    delete_input(template, actor=actor, before=_state(template))


def digest_of(document: dict[str, Any]) -> str:
    return hashlib.sha256(canonical_json(document).encode()).hexdigest()[:16]


def _state(template: InspectionTemplate) -> State:
    """Return what the audit trail records of a template. A word list may name people, so it gets a digest."""
    state = template.as_policy()
    for field in ("custom", "exclusions"):
        if entries := state.get(field):
            state[field] = [_with_words_digested(entry) for entry in entries]
    return state


def _with_words_digested(entry: dict[str, Any]) -> dict[str, Any]:
    if "words" not in entry:
        return entry
    return entry | {"words": f"{len(entry['words'])}, digest {digest_of(entry)}"}
