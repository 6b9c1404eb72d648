"""Defines webhooks, and the messages that are sent to them and to people."""

from typing import Any

from django.db import models

from connections.models import validate_name
from governance.models import User
from governance.roles import Permission, may
from governance.secrets.references import is_reference

WEBHOOK_PURPOSE = "webhook"


class Event(models.TextChoices):
    APPROVAL_NEEDED = "approval_needed", "Approval needed"
    REMINDER = "reminder"
    DECIDED = "decided"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    EXPIRING = "expiring"
    COPY_DUE = "copy_due", "A pulled copy is due"
    ATTENTION = "attention", "A stream needs attention"


def may_be_told(user: User, event: str) -> bool:
    """Tell whether the user may be mailed this. A holder's reminder says nothing of the set-up, so it needs no role."""
    is_allowed = user.is_active if event == Event.COPY_DUE else may(user, Permission.VIEW_RUNS)
    return bool(user.email) and is_allowed


class Format(models.TextChoices):
    JSON = "json", "JSON"
    SLACK = "slack"
    TEAMS = "teams"


class Webhook(models.Model):
    """A webhook's address is encrypted like its secret, because Slack's and Teams' addresses are secrets."""

    name = models.CharField(max_length=100, unique=True, validators=[validate_name])
    host = models.CharField(max_length=300, editable=False)
    sealed_url = models.TextField(editable=False)
    sealed_secret = models.TextField(editable=False)
    format = models.CharField(max_length=10, choices=Format)
    events = models.JSONField(default=list, blank=True)
    jobs = models.JSONField(default=list, blank=True)

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    def subscribes_to(self, event: Event, names: set[str]) -> bool:
        """Return whether the webhook wants this event, which concerns the jobs and the pipeline in `names`."""
        return (not self.events or event in self.events) and (not self.jobs or not names.isdisjoint(self.jobs))

    def as_policy(self) -> dict[str, Any]:
        stored = {"url": self.sealed_url, "secret": self.sealed_secret}
        references = {name: value for name, value in stored.items() if is_reference(value)}
        chosen = {name: value for name in ("events", "jobs") if (value := getattr(self, name))}
        return {"name": self.name, **references, "format": self.format, **chosen}


class Delivery(models.Model):
    """A delivery is one message to one person or webhook. It is stored with its cause, and sent afterwards."""

    key = models.CharField(max_length=200, unique=True, help_text="The same news reaches nobody twice.")
    message = models.JSONField()
    user = models.ForeignKey(User, models.PROTECT, null=True, related_name="+")
    webhook = models.ForeignKey(Webhook, models.CASCADE, null=True, related_name="deliveries")
    created_at = models.DateTimeField("created", auto_now_add=True)
    try_at = models.DateTimeField(null=True, db_index=True, help_text="Empty once it is delivered or given up.")
    tries = models.PositiveSmallIntegerField(default=0)
    delivered_at = models.DateTimeField(null=True)
    problem = models.TextField(blank=True)

    class Meta:
        ordering = ["-id"]
        verbose_name_plural = "deliveries"

    def __str__(self) -> str:
        return f"Delivery {self.pk}"
