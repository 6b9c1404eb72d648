"""Defines officers' decisions and standing approvals."""

from typing import Any

from django.db import models
from django.db.models import Q
from django.utils import timezone

from governance.audit.wording import until_in_words
from governance.models import User
from runs.models.runs import FrozenPlan, Run


class Decision(models.Model):
    run = models.ForeignKey(Run, models.PROTECT, related_name="decisions")
    officer = models.ForeignKey(User, models.PROTECT, related_name="+")
    approved = models.BooleanField()
    plan = models.ForeignKey(FrozenPlan, models.PROTECT, related_name="decisions")
    comment = models.TextField(blank=True)
    until = models.DateTimeField(null=True)
    at = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ["id"]
        constraints = [models.UniqueConstraint(fields=["run", "officer", "approved"], name="an_officer_counts_once")]

    def __str__(self) -> str:
        return f"{'Approved' if self.approved else 'Rejected'} by {self.officer}"

    @property
    def until_in_words(self) -> str:
        return until_in_words(self.until) if self.until else ""


class StandingQuerySet(models.QuerySet["StandingApproval"]):
    def in_force(self) -> "StandingQuerySet":
        return self.filter(revoked_at=None, until__gt=timezone.now())

    def revocable(self) -> "StandingQuerySet":
        return self.filter(Q(revoked_at=None) | Q(awaits_key=True), until__gt=timezone.now())

    def listed(self) -> "StandingQuerySet":
        related = self.select_related("run__job", "run__pipeline", "run__source", "run__target", "revoked_by")
        return related.prefetch_related("run__decisions__officer").defer(
            "run__plan_notes", "run__tables", "run__checks"
        )


class StandingApproval(models.Model):
    """A standing approval lets later runs of exactly one plan start without a decision of their own."""

    run = models.OneToOneField(Run, models.PROTECT, related_name="granted")
    until = models.DateTimeField()
    revoked_at = models.DateTimeField(null=True)
    revoked_by = models.ForeignKey(
        User, models.PROTECT, null=True, related_name="+", help_text="Nobody, if it ended with its masking key."
    )
    revocation_comment = models.TextField(blank=True)
    awaits_key = models.BooleanField(
        default=False, help_text="It ended when its key changed in a vault, and comes back if that is undone."
    )

    objects = StandingQuerySet.as_manager()

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return f"Standing approval {self.pk}"

    @property
    def source_name(self) -> str:
        return self.run.source_name

    @property
    def named(self) -> dict[str, Any]:
        return self.run.named | {"run": self.run_id}

    @property
    def until_in_words(self) -> str:
        return until_in_words(self.until)

    @property
    def is_in_force(self) -> bool:
        return not self.revoked_at and self.until > timezone.now()

    @property
    def is_revocable(self) -> bool:
        return (not self.revoked_at or self.awaits_key) and self.until > timezone.now()

    @property
    def officers(self) -> list[str]:
        return [decision.officer.username for decision in self.run.decisions.all()]
