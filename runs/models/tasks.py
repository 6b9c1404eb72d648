"""Defines tasks, and the firings of their schedules."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any, cast
from zoneinfo import ZoneInfo

from cronsim import CronSim
from django.db import models

from connections.models import validate_name
from governance.models import User
from runs.models.jobs import Job
from runs.models.pipelines import Pipeline, Work
from runs.models.runs import Run


class Task(models.Model):
    """A task is a job or a pipeline with saved values, and perhaps a schedule."""

    name = models.CharField(max_length=100, unique=True, validators=[validate_name])
    job = models.ForeignKey(Job, models.PROTECT, null=True, blank=True, related_name="tasks")
    pipeline = models.ForeignKey(
        Pipeline, models.PROTECT, null=True, blank=True, related_name="tasks", verbose_name="or pipeline"
    )
    parameters = models.JSONField(default=dict, blank=True)
    cron = models.CharField(
        "schedule", max_length=200, blank=True, help_text="As for cron: 30 2 * * 1-5 is 02:30 on weekdays. Optional."
    )
    time_zone = models.CharField(max_length=64, default="UTC")
    paused = models.BooleanField(default=False)
    notify = models.ManyToManyField(User, blank=True, related_name="+", verbose_name="also tell")
    mail_success = models.BooleanField("send e-mail when a scheduled run succeeds", default=True)
    owner = models.ForeignKey(
        User, models.PROTECT, related_name="tasks", help_text="Scheduled runs are requested in this name."
    )
    due_at = models.DateTimeField(null=True, editable=False)

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    @property
    def work(self) -> Work:
        return cast(Work, self.job or self.pipeline)

    def times_after(self, moment: datetime) -> Iterator[datetime]:
        """Yield the schedule's times after `moment`.

        As in Debian's cron, a time that a clock change skips comes just after it, and one that repeats comes once.
        """
        times = (time.astimezone(UTC) for time in CronSim(self.cron, moment.astimezone(ZoneInfo(self.time_zone))))
        return (time for time in times if time > moment)

    @property
    def schedule_in_words(self) -> str:
        return f"{CronSim(self.cron, datetime.now(UTC)).explain()} ({self.time_zone})" if self.cron else ""

    def as_policy(self) -> dict[str, Any]:
        optional = {
            "parameters": self.parameters,
            "cron": self.cron,
            "time_zone": self.cron and self.time_zone,
            "paused": self.paused,
            "notify": [user.username for user in self.notify.all()],
        }
        quiet = {} if self.mail_success else {"mail_success": False}
        work = {"job" if self.job else "pipeline": self.work.name}
        return {"name": self.name, **work, **{n: v for n, v in optional.items() if v}, **quiet}


class FiringOutcome(models.TextChoices):
    DUE = "due", "About to start"
    STARTED = "started"
    WAITING = "waiting", "Needs approval"
    SKIPPED = "skipped"
    MISSED = "missed"
    REFUSED = "refused"


class Firing(models.Model):
    """A firing is one time at which a schedule was due, with what came of it."""

    task = models.ForeignKey(Task, models.CASCADE, related_name="firings")
    due_at = models.DateTimeField()
    outcome = models.CharField(max_length=10, choices=FiringOutcome, db_index=True)
    run = models.ForeignKey(Run, models.PROTECT, null=True, related_name="+")
    problems = models.JSONField(default=list)
    tries = models.PositiveSmallIntegerField(default=0)
    try_at = models.DateTimeField(null=True, help_text="A worker that takes it moves this on, so that no other does.")

    class Meta:
        ordering = ["-due_at"]
        constraints = [models.UniqueConstraint(fields=["task", "due_at"], name="a_schedule_fires_once")]

    def __str__(self) -> str:
        return f"{self.task} at {self.due_at:%Y-%m-%d %H:%M} UTC"
