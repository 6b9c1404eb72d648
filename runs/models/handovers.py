"""Defines the record of a run's handover to a Delphix engine."""

from django.db import models

from runs.models.runs import Run


class Handover(models.Model):
    """A handover records what a run puts on a share and starts on a Delphix engine, each before it is done."""

    run = models.OneToOneField(Run, models.PROTECT, primary_key=True, related_name="handover")
    folder = models.TextField(help_text="The identity of the share's Target.")
    extracts = models.JSONField(default=dict, help_text="Each file in Source, with its stamp once it is written.")
    earlier_output = models.JSONField(default=dict, help_text="Each file in Target, with any stamp that it had before.")
    executions = models.JSONField(default=dict)
    started_at = models.DateTimeField(null=True)
    has_staged = models.BooleanField(default=False)
    tried_at = models.DateTimeField(null=True, help_text="When clearing up last began.")
    problems = models.JSONField(default=list, help_text="Why that did not finish.")
    cleared_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["folder"], condition=models.Q(cleared_at=None), name="one_run_uses_a_share")
        ]

    def __str__(self) -> str:
        return f"Handover of run {self.run_id}"
