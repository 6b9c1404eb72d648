"""Saves, deletes and imports tasks."""

from datetime import UTC, datetime
from typing import Any
from zoneinfo import available_timezones

from cronsim import CronSim, CronSimError
from django.conf import settings
from django.utils import timezone
from pydantic import BaseModel, Field, field_validator

from connections.names import NAME_PATTERN
from governance.audit.chain import audited
from governance.edits import delete_input, record_change
from governance.errors import Refusal, listing
from governance.models import User
from governance.roles import Permission, may, require
from governance.web.shortcuts import find
from runs.jobs.values import checked_values
from runs.models import Job, Pipeline, Task
from runs.models.jobs import ParameterKind
from runs.scheduling.informatica import read_parameter_file

_SHORTHANDS = {"@hourly": "0 * * * *", "@daily": "0 0 * * *", "@weekly": "0 0 * * 0", "@monthly": "0 0 1 * *"}


class TaskSpec(BaseModel, frozen=True, extra="forbid", coerce_numbers_to_str=True):
    name: str = Field(pattern=NAME_PATTERN, max_length=100)
    job: str | None = Field(default=None, pattern=NAME_PATTERN)
    pipeline: str | None = Field(default=None, pattern=NAME_PATTERN, description="In place of a job.")
    parameters: dict[str, Any] = {}
    cron: str = Field(default="", max_length=200, description="Minute, hour, day of month, month and day of week.")
    time_zone: str = Field(default="", description="Such as Europe/Paris. By default, the server's.")
    paused: bool = False
    notify: list[str] = Field(default=[], max_length=100, description="Users who hear of its runs, besides its owner.")
    mail_success: bool = True

    @field_validator("cron")
    @classmethod
    def _is_cron(cls, cron: str) -> str:
        cron = _SHORTHANDS.get(cron.strip().lower()) or " ".join(cron.split())
        try:
            if cron and (len(cron.split()) != 5 or not next(CronSim(cron, datetime.now(UTC)), None)):
                raise CronSimError("It needs five fields, and a time that comes")
        except CronSimError as error:
            raise ValueError(f"{error}. Write minute, hour, day, month and weekday, as in 30 2 * * 1-5") from None
        return cron

    @field_validator("time_zone")
    @classmethod
    def _is_zone(cls, name: str) -> str:
        known = {zone.lower(): zone for zone in available_timezones()} if name else {"": ""}
        found = known.get(name.strip().lower().replace(" ", "_"))
        if found is None:
            raise ValueError("it must be a name such as Europe/Paris or UTC")
        return found


@audited()
def save_task(*, actor: User, spec: TaskSpec) -> tuple[Task, bool]:
    """Return the task, and whether anything changed. Whoever changes it becomes its owner."""
    require(actor, Permission.EDIT_SETUP)
    task = Task.objects.filter(name=spec.name).first() or Task(name=spec.name, owner=actor)
    before = task.as_policy() | {"owner": task.owner.username} if task.pk else None
    timing = task.cron, task.time_zone, task.paused
    if bool(spec.job) == bool(spec.pipeline):
        raise Refusal("A task runs a job or a pipeline. Name one of the two.")
    former = (task.job, task.pipeline, task.parameters)
    task.job = find(Job.objects.all(), name=spec.job) if spec.job else None
    task.pipeline = find(Pipeline.objects.all(), name=spec.pipeline) if spec.pipeline else None
    # A task whose job has changed under it can still be paused.
    if not (spec.paused and former == (task.job, task.pipeline, spec.parameters)):
        task.parameters = checked_values(task.work, spec.parameters)
    # Someone who has been switched off since gets no mail, and does not stand in the way of other changes.
    listed = set(task.notify.all()) if task.pk else set()
    named = User.objects.filter(username__in=spec.notify)
    told = [user for user in named if user in listed or may(user, Permission.VIEW_RUNS)]
    if unknown := sorted(set(spec.notify) - {user.username for user in told}):
        raise Refusal(f"notify names {listing(unknown)}, but no such user may see runs. Correct it.")
    task.cron = spec.cron
    task.time_zone = spec.time_zone or settings.TIME_ZONE
    task.paused = spec.paused
    task.mail_success = spec.mail_success
    if timing != (task.cron, task.time_zone, task.paused):
        task.due_at = next(task.times_after(timezone.now()), None) if task.cron and not task.paused else None
    task.save()
    task.notify.set(told)
    if before != task.as_policy() | {"owner": task.owner.username} or not may(task.owner, Permission.REQUEST_RUN):
        task.owner = actor
        task.save(update_fields=["owner"])
    return task, record_change(
        task, actor=actor, before=before, after=task.as_policy() | {"owner": task.owner.username}
    )


@audited()
def delete_task(*, actor: User, task: Task) -> None:
    require(actor, Permission.EDIT_SETUP)
    task.runs.update(deleted_task=task.name)
    delete_input(task, actor=actor, before=task.as_policy())


class TaskImportSpec(BaseModel, frozen=True, extra="forbid"):
    name: str = Field(pattern=NAME_PATTERN, max_length=100)
    job: str = Field(pattern=NAME_PATTERN)
    section: str = ""


@audited()
def import_task(*, actor: User, spec: TaskImportSpec, content: bytes) -> tuple[Task, list[str]]:
    """Return the task, and the file's global parameters that it has no use for."""
    require(actor, Permission.EDIT_SETUP)
    job = find(Job.objects.all(), name=spec.job)
    saved = Task.objects.filter(name=spec.name).first()
    values = read_parameter_file(content, job.parameters, [spec.section, spec.name, job.name])
    # Informatica keeps mask rules in the task, not in the file.
    rules = {
        name: (saved.parameters if saved else {}).get(name, {})
        for name, kind in job.parameters.items()
        if kind == ParameterKind.MASK_RULES
    }
    entry = (saved.as_policy() if saved else {}) | {
        "name": spec.name,
        "job": job.name,
        "pipeline": None,
        "parameters": rules | values.given,
    }
    return save_task(actor=actor, spec=TaskSpec.model_validate(entry))[0], values.unused
