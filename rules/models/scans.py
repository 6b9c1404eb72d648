"""Defines the model of a discovery scan."""

from functools import cached_property

from django.db import models

from connections.models import Connection
from connections.names import Place
from governance.models import User
from rules.discovery.finding import Finding
from rules.models.rulesets import Ruleset


class ScanState(models.TextChoices):
    DISCOVERING = "discovering"
    READY = "ready"
    FAILED = "failed"


class Scan(models.Model):
    """Records a source's discovery. Its findings stand until a later scan succeeds, and never hold a value."""

    source = models.OneToOneField(Connection, models.CASCADE, related_name="scan")
    state = models.CharField(max_length=12, choices=ScanState)
    requested_by = models.ForeignKey(User, models.PROTECT, null=True, related_name="+")
    draft_into = models.ManyToManyField(Ruleset, related_name="+", help_text="They get rules for their new columns.")
    attempt = models.PositiveIntegerField(default=0, help_text="Only the latest may store its findings.")
    heartbeat_at = models.DateTimeField(null=True, help_text="Empty until a worker has claimed it.")
    tables_done = models.PositiveIntegerField(default=0)
    problems = models.JSONField(default=list)
    scanned_at = models.DateTimeField(null=True)
    document = models.JSONField(default=dict)
    changes = models.JSONField(null=True, help_text="Since the scan before, if there was one.")

    def __str__(self) -> str:
        return f"Discovery of {self.source}"

    @cached_property
    def findings(self) -> dict[Place, Finding]:
        return {
            Place(table, column): Finding.model_validate(found)
            for table, columns in self.document.items()
            for column, found in columns.items()
        }
