"""Finds what names a dictionary, template, connection, job or pipeline, and so keeps it from being deleted."""

from collections.abc import Iterator, Mapping
from typing import Any

from django.db.models import Q
from django.dispatch import receiver

from connections.models import Connection
from governance.audit.chain import subject_of
from governance.dependants import finding_dependants
from rules.models import Dictionary, InspectionTemplate, Ruleset
from rules.rule import WrittenTable
from rules.rulesets.lookups import lookups_in
from runs.handover.settings import CONNECTIONS
from runs.models import Job, Pipeline, Run, Step, Task, Webhook, Work
from runs.models.jobs import ParameterKind
from runs.models.runs import UNDER_WAY

_Named = Dictionary | InspectionTemplate | Connection


def _looks_up(tables: Mapping[str, WrittenTable], instance: _Named) -> bool:
    return any(found.model is type(instance) and found.name == instance.name for found in lookups_in(tables))


def _is_among(values: Mapping[str, Any], work: Work, instance: _Named) -> bool:
    for name, kind in work.parameters.items():
        value = values.get(name)
        if kind == ParameterKind.MASK_RULES and isinstance(value, dict) and _looks_up(value, instance):
            return True
        names_a_connection = kind in (ParameterKind.SOURCE, ParameterKind.TARGET, ParameterKind.STORAGE)
        if names_a_connection and isinstance(instance, Connection) and value == instance.name:
            return True
    return False


@receiver(finding_dependants, sender=Dictionary)
@receiver(finding_dependants, sender=InspectionTemplate)
@receiver(finding_dependants, sender=Connection)
def in_rules_and_values(instance: _Named, **_: Any) -> Iterator[str]:
    for ruleset in Ruleset.objects.iterator(20):
        if _looks_up(ruleset.tables, instance):
            yield f"ruleset {ruleset}"
    for step in Step.objects.select_related("job", "pipeline"):
        if _is_among(step.parameters, step.job, instance):
            yield f"pipeline {step.pipeline}"
    for task in Task.objects.select_related("job", "pipeline"):
        if _is_among(task.parameters, task.work, instance):
            yield f"task {task}"
    unended = Run.objects.filter(state__in=UNDER_WAY).exclude(job=None)
    for number, inputs in unended.values_list("pk", "plan_notes__inputs"):
        if subject_of(instance) in (inputs or ()):
            yield f"unfinished run {number}"


@receiver(finding_dependants, sender=Connection)
def in_jobs(instance: Connection, **_: Any) -> Iterator[str]:
    fields = ["dictionary_connection", "storage_connection", *(f"delphix__{name}" for name in CONNECTIONS)]
    naming = Q(*((field, instance.name) for field in fields), _connector=Q.OR)
    return (f"job {job}" for job in Job.objects.filter(naming))


@receiver(finding_dependants, sender=Job)
@receiver(finding_dependants, sender=Pipeline)
def in_webhooks(instance: Work, **_: Any) -> Iterator[str]:
    return (f"webhook {hook}" for hook in Webhook.objects.all() if instance.name in hook.jobs)
