import secrets

from django.db import models


def new_name() -> str:
    return f"maskgov_{secrets.token_hex(8)}"


class Pause(models.TextChoices):
    ASKED = "asked", "Someone paused it"
    FAULT = "fault", "It met a fault"
    PLAN = "plan", "It needs a new plan"


class Stream(models.Model):
    """A source's changes on their way to a target. A run follows it under one plan, and hands it to the next."""

    name = models.CharField(max_length=40, unique=True, default=new_name, help_text="Of its slot and its bookmark.")
    bookmark = models.JSONField(default=dict)
    shapes = models.JSONField(default=dict)
    filled = models.ForeignKey("FrozenPlan", models.PROTECT, null=True, related_name="+")
    stale = models.JSONField(default=list, help_text="Tables that must be copied again.")
    pause = models.CharField(max_length=10, choices=Pause, blank=True)
    lag = models.FloatField(default=0)
    retained = models.BigIntegerField(default=0)
    is_warned = models.BooleanField(default=False)
    samples = models.JSONField(default=list, help_text="The latest times, each with changes so far, lag and retained.")
    released_at = models.DateTimeField(null=True, help_text="When the source stopped keeping changes for it.")

    def __str__(self) -> str:
        return self.name

    @property
    def counts(self) -> dict[str, int]:
        return dict.fromkeys(["insert", "update", "delete", "truncate"], 0) | dict(self.bookmark.get("counts", {}))
