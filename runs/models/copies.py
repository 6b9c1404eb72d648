"""Defines the register of copies."""

from typing import Any

from django.db import models
from django.db.models import Q
from django.utils import timezone

from governance.models import User
from runs.models.runs import Run


class CopyQuerySet(models.QuerySet["Copy"]):
    def live(self) -> "CopyQuerySet":
        return self.filter(destroyed_at=None, replaced_by=None)

    def in_targets(self) -> "CopyQuerySet":
        return self.filter(holder=None)

    def with_status(self, status: str) -> "CopyQuerySet":
        chosen: dict[str, CopyQuerySet] = {
            "kept": self.live(),
            "overdue": self.live().filter(due_at__lte=timezone.now()),
            "replaced": self.exclude(replaced_by=None),
            "destroyed": self.exclude(destroyed_at=None),
        }
        return chosen.get(status, self)

    def listed(self) -> "CopyQuerySet":
        people = ("run__requested_by", "holder", "withdrawn_by", "destroyed_by")
        related = self.select_related("run__job", "run__source", *people)
        return related.defer("run__plan_notes", "run__tables", "run__checks")


class Copy(models.Model):
    """A copy is an entry in the register: what a run left in its target, or what a holder pulled or downloaded of it.

    The former has its run's number, such as 12. The latter count on from there: 12-1, 12-2.
    """

    STATUSES = {"kept": "Still kept", "overdue": "Overdue", "replaced": "Replaced", "destroyed": "Destroyed"}

    id = models.CharField(max_length=40, primary_key=True)
    run = models.ForeignKey(Run, models.PROTECT, related_name="copies")
    holder = models.ForeignKey(User, models.PROTECT, null=True, related_name="held_copies")
    idempotency_key = models.CharField(max_length=200, blank=True)
    location = models.TextField()
    recipient = models.CharField(max_length=200, blank=True)
    made_at = models.DateTimeField()
    due_at = models.DateTimeField(null=True)
    replaced_by = models.ForeignKey(Run, models.PROTECT, null=True, related_name="+")
    restored_at = models.DateTimeField(null=True, help_text="When its holder's pull said that it was in place.")
    withdrawn_by = models.ForeignKey(User, models.PROTECT, null=True, related_name="+")
    withdrawal_note = models.TextField(blank=True)
    destroyed_at = models.DateTimeField(null=True)
    destroyed_by = models.ForeignKey(
        User, models.PROTECT, null=True, related_name="+", help_text="Nobody, if maskgov deleted its own dump."
    )
    destruction_note = models.TextField(blank=True)
    try_at = models.DateTimeField(null=True, help_text="A dump is deleted once it is due and this is past.")
    tries = models.PositiveIntegerField(default=0)
    deletion_problem = models.TextField(blank=True, help_text="Why maskgov has not deleted a dump that is due.")

    objects = CopyQuerySet.as_manager()

    class Meta:
        ordering = ["-run_id", "made_at"]
        verbose_name_plural = "copies"
        constraints = [
            models.UniqueConstraint(
                fields=["holder", "idempotency_key"], condition=~Q(idempotency_key=""), name="one_copy_for_a_key"
            ),
        ]

    def __str__(self) -> str:
        return f"Copy {self.pk}" if self.holder_id else f"The copy of run {self.run_id}"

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
        if self.status != "replaced":
            return self.STATUSES[self.status]
        return f"Replaced by {'a pull of ' if self.holder_id else ''}run {self.replaced_by_id}"
