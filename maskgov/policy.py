"""Applies and exports the policy, which is the whole set-up as one document."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

from pydantic import BaseModel, Field

from connections.models import Connection
from connections.services import ConnectionSpec, save_connection
from governance.audit.chain import audited
from governance.documents import read_document
from governance.edits import on_behalf_of
from governance.errors import Problems, Refusal, collecting, refuse_if, validating
from governance.models import User
from governance.roles import Permission, require
from rules.dictionaries import save_dictionary
from rules.dictionary_entries import DictionarySpec
from rules.inspection.services import TemplateSpec, save_template
from rules.models import Dictionary, InspectionTemplate, Ruleset
from rules.rulesets.lookups import missing_for
from rules.rulesets.services import save_ruleset
from rules.rulesets.spec import RulesetSpec
from runs.jobs.pipelines import PipelineSpec, save_pipeline
from runs.jobs.services import save_job
from runs.jobs.spec import JobSpec
from runs.models import Job, Pipeline, Task, Webhook
from runs.notifications.webhooks import WebhookSpec, addresses_fetched, save_webhook
from runs.scheduling.obstacles import obstructed
from runs.scheduling.tasks import TaskSpec, save_task


@dataclass(frozen=True)
class _Section:
    model: (
        type[Connection]
        | type[Dictionary]
        | type[InspectionTemplate]
        | type[Ruleset]
        | type[Job]
        | type[Pipeline]
        | type[Task]
        | type[Webhook]
    )
    spec: type[BaseModel]
    save: Callable[..., tuple[Any, bool]]


class _Authors(BaseModel, str_strip_whitespace=True):
    authors: list[Annotated[str, Field(min_length=1, max_length=254, pattern=r"^[^\x00]*$")]] = Field(max_length=100)


_SECTIONS = {
    "connections": _Section(Connection, ConnectionSpec, save_connection),
    "dictionaries": _Section(Dictionary, DictionarySpec, save_dictionary),
    "templates": _Section(InspectionTemplate, TemplateSpec, save_template),
    # What rules look up is checked last, since a job further on may bring a dictionary connection.
    "rulesets": _Section(Ruleset, RulesetSpec, partial(save_ruleset, checks_lookups=False)),
    "jobs": _Section(Job, JobSpec, save_job),
    "pipelines": _Section(Pipeline, PipelineSpec, save_pipeline),
    "tasks": _Section(Task, TaskSpec, save_task),
    "webhooks": _Section(Webhook, WebhookSpec, save_webhook),
}


def apply_policy(*, actor: User, content: bytes) -> dict[str, list[str]]:
    """Apply all of a policy or none of it. Return what changed and what was already so."""
    require(actor, Permission.EDIT_SETUP)
    document = read_document(content)
    if not isinstance(document, dict):
        raise Refusal(f"A policy is a mapping with any of these sections: {', '.join(_SECTIONS)}.")
    with validating():
        authors = _Authors.model_validate({"authors": document.pop("authors", None) or []}).authors
    problems = Problems(
        f"There is no section {name}. A policy has {', '.join(_SECTIONS)}."
        for name in document
        if name not in _SECTIONS
    )
    outcome: dict[str, list[str]] = {"changed": [], "unchanged": []}
    if authors:
        users = list(User.objects.all())
        outcome["unknown_authors"] = [author for author in authors if not any(user.is_named(author) for user in users)]
    rulesets = []
    with addresses_fetched(actor, _entries(document, "webhooks") or []), audited(), on_behalf_of(authors):
        for title, section in _SECTIONS.items():
            entries = _entries(document, title)
            if entries is None:
                problems.append(f"{title} must be a list of entries, each with a name.")
                continue
            seen = set()
            for number, entry in enumerate(entries, 1):
                label = f"{section.model._meta.verbose_name} {str(entry.get('name', number))[:100]}"
                with collecting(problems, label), validating():
                    if label in seen:
                        raise Refusal("It appears twice. Remove one.")
                    seen.add(label)
                    saved, changed = section.save(actor=actor, spec=section.spec.model_validate(entry))
                    outcome["changed" if changed else "unchanged"].append(label)
                    if changed and isinstance(saved, Ruleset):
                        rulesets.append(saved)
        for ruleset in rulesets:
            problems += (f"ruleset {ruleset}: {problem}" for problem in missing_for(ruleset, ruleset.tables))
        refuse_if(problems)
    if cannot_run := obstructed(Task.objects.all()):
        outcome["cannot_run"] = [f"task {task}" for task in cannot_run]
    return outcome


def _entries(document: dict[str, Any], title: str) -> list[dict[str, Any]] | None:
    """Return a section's entries, or None if it is not a list of mappings."""
    entries = document.get(title) or []
    is_list = isinstance(entries, list) and all(isinstance(entry, dict) for entry in entries)
    return entries if is_list else None


def export_policy(*, actor: User) -> dict[str, Any]:
    """Return the policy without stored passwords. Applying it again leaves them as they are."""
    require(actor, Permission.VIEW_SETUP)
    return {
        title: [found.as_policy() for found in section.model.objects.select_related()]
        for title, section in _SECTIONS.items()
    }
