"""Defines pipelines and their steps."""

from typing import Any

from django.db import models

from connections.models import validate_name
from runs.models.jobs import Job, ParameterKind


class Pipeline(models.Model):
    name = models.CharField(max_length=100, unique=True, validators=[validate_name])
    purpose = models.TextField(blank=True, max_length=2000, help_text="The approver reads this first.")
    in_turn = models.BooleanField(
        "run one job after another", default=False, help_text="For debugging. They still publish together."
    )

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    @property
    def parameters(self) -> dict[str, ParameterKind]:
        """Return the jobs' parameters that the pipeline gives no value. Jobs that use one name get one value."""
        return {name: kind for step in self.steps.all() for name, kind in step.open_parameters.items()}

    def as_policy(self) -> dict[str, Any]:
        optional = {name: value for name in ("purpose", "in_turn") if (value := getattr(self, name))}
        return {"name": self.name, "jobs": [step.as_policy() for step in self.steps.all()], **optional}


class Step(models.Model):
    pipeline = models.ForeignKey(Pipeline, models.CASCADE, related_name="steps")
    job = models.ForeignKey(Job, models.PROTECT, related_name="+")
    parameters = models.JSONField(default=dict)

    class Meta:
        ordering = ["id"]
        verbose_name_plural = "pipelines"  # as a refusal to delete its job calls them

    def __str__(self) -> str:
        return f"{self.job} in {self.pipeline}"

    @property
    def open_parameters(self) -> dict[str, ParameterKind]:
        return {name: kind for name, kind in self.job.parameters.items() if name not in self.parameters}

    def as_policy(self) -> str | dict[str, Any]:
        return {"job": self.job.name, "parameters": self.parameters} if self.parameters else self.job.name


Work = Job | Pipeline
"""A run is requested of a job or of a pipeline."""
