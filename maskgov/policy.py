"""Applies and exports the policy, which is the whole set-up as one document."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from pydantic import BaseModel

from connections.models import Connection
from connections.services import ConnectionSpec, save_connection
from governance.audit.chain import audited
from governance.edits import on_behalf_of
from governance.errors import Problems, collecting, refuse_if, validating
from governance.models import User
from governance.roles import Permission, require
from maskgov.policy_outline import PolicyOutline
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
    problems = Problems()
    policy = PolicyOutline(content, problems)
    authors = policy.authors
    outcome: dict[str, list[str]] = {"changed": [], "unchanged": []}
    if authors:
        users = list(User.objects.all())
        outcome["unknown_authors"] = [author for author in authors if not any(user.is_named(author) for user in users)]
    rulesets = []
    with addresses_fetched(actor, policy.entries["webhooks"]), audited(), on_behalf_of(authors):
        for title, section in _SECTIONS.items():
            for label, entry in policy.labelled(title):
                with collecting(problems, label), validating():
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


def export_policy(*, actor: User) -> dict[str, Any]:
    """Return the policy without stored passwords. Applying it again leaves them as they are."""
    require(actor, Permission.VIEW_SETUP)
    return {
        title: [found.as_policy() for found in section.model.objects.select_related()]
        for title, section in _SECTIONS.items()
    }
