"""Saves the request form's values in a task."""

import json
from typing import Any

from django.http import QueryDict

from governance.audit.chain import audited
from governance.edits import State
from governance.errors import Conflict, Refusal, validating
from governance.models import User
from governance.web.shortcuts import find
from governance.web.stale import fingerprint_of, refuse_if_stale
from runs.jobs.values import checked_values
from runs.models import Job, Task
from runs.scheduling.tasks import TaskSpec, save_task


def _entries(values: dict[str, Any], path: tuple[str, ...] = ()) -> State:
    """Flatten the values so that each column's rule is one entry, named by its parameter, table and column."""
    entries: State = {}
    for name, value in values.items():
        if isinstance(value, dict) and len(path) < 2:
            entries |= _entries(value, (*path, name))
        else:
            entries[json.dumps([*path, name])] = value
    return entries


def values_from(entries: State) -> dict[str, Any]:
    """Turn flattened entries back into nested values."""
    values: dict[str, Any] = {}
    for entry, value in entries.items():
        *path, name = json.loads(entry)
        inner = values
        for part in path:
            inner = inner.setdefault(part, {})
        if isinstance(inner, dict):  # or else the whole table is empty
            inner[name] = value
    return values


def _describe(entry: str, value: object) -> str:
    parameter, *place = json.loads(entry)
    words = "not set" if value is None else json.dumps(value, ensure_ascii=False)
    return f"{'.'.join(place) or parameter} is now {words}."


def fingerprint_of_values(task: Task) -> str:
    return fingerprint_of(_entries(task.parameters))


@audited()
def save_values(*, actor: User, task: Task, values: dict[str, Any], posted: QueryDict) -> Task:
    task = find(Task.objects.filter(job=task.job), name=task.name)
    typed = checked_values(task.work, values)
    refuse_if_stale(posted, subject=task, stored=_entries(task.parameters), typed=_entries(typed), describe=_describe)
    with validating():
        return save_task(actor=actor, spec=TaskSpec.model_validate(task.as_policy() | {"parameters": typed}))[0]


@audited()
def save_as_task(*, actor: User, job: Job, name: str, values: dict[str, Any]) -> Task:
    if not name:
        raise Refusal("Give the task a name.")
    with validating():
        spec = TaskSpec(name=name, job=job.name, parameters=values)
    if Task.objects.filter(name=name).exists():
        raise Conflict(f"There is a task {name} already. Choose another name.")
    return save_task(actor=actor, spec=spec)[0]
