"""Defines streams."""

import secrets
from datetime import timedelta

from django.db import models
from django.utils import timezone

STALL_AFTER = timedelta(seconds=15)
"""A stream that has made no progress for this long is stalled."""
_REPORTING_SECONDS = 3


def new_name() -> str:
    return f"maskgov_{secrets.token_hex(8)}"


class Pause(models.TextChoices):
    ASKED = "asked", "Someone paused it"
    FAULT = "fault", "It met a fault"
    PLAN = "plan", "It needs a new plan"


class Stream(models.Model):
    """A stream carries a source's changes to a target. A run follows it under one plan, and hands it to the next."""

    name = models.CharField(max_length=40, unique=True, default=new_name, help_text="Of its slot and its bookmark.")
    bookmark = models.JSONField(default=dict)
    shapes = models.JSONField(default=dict)
    filled = models.ForeignKey("FrozenPlan", models.PROTECT, null=True, related_name="+")
    stale = models.JSONField(default=list, help_text="Tables that must be copied again.")
    pause = models.CharField(max_length=10, choices=Pause, blank=True)
    lag = models.FloatField(default=0)
    measured_at = models.DateTimeField(default=timezone.now, help_text="When the lag was that.")
    moved_at = models.DateTimeField(default=timezone.now, help_text="When its worker last got on.")
    told_of_stall_at = models.DateTimeField(null=True)
    scanned = models.JSONField(default=dict, help_text="What the leak scan has covered of its present run's changes.")
    retained = models.BigIntegerField(default=0)
    is_warned = models.BooleanField(default=False)
    samples = models.JSONField(default=list, help_text="The latest times, each with changes so far, lag and retained.")
    released_at = models.DateTimeField(null=True, help_text="When the source stopped keeping changes for it.")

    def __str__(self) -> str:
        return self.name

    @property
    def present_lag(self) -> float:
        """Return the lag in seconds, which grows for as long as no worker measures it."""
        silence = (timezone.now() - self.measured_at).total_seconds()
        return self.lag + silence if silence > _REPORTING_SECONDS else self.lag

    @property
    def is_stalled(self) -> bool:
        return not self.pause and self.moved_at < timezone.now() - STALL_AFTER

    @property
    def counts(self) -> dict[str, int]:
        return dict.fromkeys(["insert", "update", "delete", "truncate"], 0) | dict(self.bookmark.get("counts", {}))
