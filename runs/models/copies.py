"""Defines the register of copies."""

from typing import Any

from django.db import models
from django.utils import timezone

from governance.models import User
from runs.models.runs import Run


class CopyQuerySet(models.QuerySet["Copy"]):
    def live(self) -> "CopyQuerySet":
        return self.filter(destroyed_at=None, replaced_by=None)

    def with_status(self, status: str) -> "CopyQuerySet":
        chosen: dict[str, CopyQuerySet] = {
            "kept": self.live(),
            "overdue": self.live().filter(due_at__lte=timezone.now()),
            "replaced": self.exclude(replaced_by=None),
            "destroyed": self.exclude(destroyed_at=None),
        }
        return chosen.get(status, self)

    def listed(self) -> "CopyQuerySet":
        related = self.select_related("run__job", "run__source", "run__requested_by", "destroyed_by")
        return related.defer("run__plan_notes", "run__tables", "run__checks")


class Copy(models.Model):
    """A copy is an entry in the register, and records what one successful run left in its target."""

    STATUSES = {"kept": "Still kept", "overdue": "Overdue", "replaced": "Replaced", "destroyed": "Destroyed"}

    run = models.OneToOneField(Run, models.PROTECT, primary_key=True, related_name="copy")
    location = models.TextField()
    recipient = models.CharField(max_length=200, blank=True)
    made_at = models.DateTimeField()
    due_at = models.DateTimeField(null=True)
    replaced_by = models.ForeignKey(Run, models.PROTECT, null=True, related_name="+")
    destroyed_at = models.DateTimeField(null=True)
    destroyed_by = models.ForeignKey(User, models.PROTECT, null=True, related_name="+")
    destruction_note = models.TextField(blank=True)

    objects = CopyQuerySet.as_manager()

    class Meta:
        ordering = ["-run_id"]
        verbose_name_plural = "copies"

    def __str__(self) -> str:
        return f"The copy of run {self.run_id}"

    @property
    def source_name(self) -> str:
        return self.run.source_name

    @property
    def named(self) -> dict[str, Any]:
        return self.run.named

    @property
    def status(self) -> str:
        if self.destroyed_at:
            return "destroyed"
        if self.replaced_by_id:
            return "replaced"
        return "overdue" if self.due_at and self.due_at <= timezone.now() else "kept"

    @property
    def status_in_words(self) -> str:
        return f"Replaced by run {self.replaced_by_id}" if self.status == "replaced" else self.STATUSES[self.status]
