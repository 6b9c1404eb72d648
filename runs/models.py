from functools import cached_property
from typing import Any

from django.db import models
from django.db.models import Q

from connections.models import Connection, Side, validate_name
from connections.stores.base import Load
from governance.errors import Refusal
from governance.models import User
from rules.models import MaskingKey, Ruleset
from runs.plan import Plan, PlanNotes, digest_of

LOADS = {
    Load.CREATE.value: "Create: refuse if the target already has a table or file of the copy",
    Load.REPLACE.value: "Replace: swap the copy's tables or files, and leave the rest alone",
}


class Job(models.Model):
    name = models.CharField(max_length=100, unique=True, validators=[validate_name])
    purpose = models.TextField(
        blank=True, max_length=2000, help_text="Why the copy is needed. The approver reads this first."
    )
    source = models.ForeignKey(Connection, models.PROTECT, related_name="+", limit_choices_to={"role": Side.SOURCE})
    target = models.ForeignKey(Connection, models.PROTECT, related_name="+", limit_choices_to={"role": Side.TARGET})
    ruleset = models.ForeignKey(Ruleset, models.PROTECT, related_name="jobs")
    load = models.CharField(max_length=10, choices=LOADS, default=Load.CREATE.value)
    tables = models.JSONField(default=list, blank=True)

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    def as_policy(self) -> dict[str, Any]:
        ends = {"source": self.source.name, "target": self.target.name, "ruleset": self.ruleset.name}
        optional = {"purpose": self.purpose, "tables": self.tables}
        return {
            "name": self.name,
            **ends,
            "load": self.load,
            **{name: value for name, value in optional.items() if value},
        }


class FrozenPlan(models.Model):
    digest = models.CharField(max_length=64, primary_key=True)
    text = models.TextField()

    def __str__(self) -> str:
        return self.digest

    @cached_property
    def content(self) -> Plan:
        if digest_of(self.text) != self.digest:
            raise Refusal("The stored plan does not match its digest: it was changed in maskgov's database.")
        return Plan.model_validate_json(self.text)


class State(models.TextChoices):
    PENDING_APPROVAL = "pending_approval", "Waiting for approval"
    REJECTED = "rejected"
    EXPIRED = "expired"
    APPROVED = "approved"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"


UNDER_WAY = [State.PENDING_APPROVAL, State.APPROVED, State.RUNNING]


class RunQuerySet(models.QuerySet["Run"]):
    def listed(self) -> "RunQuerySet":
        """With what a list shows, and without what grows with the plan."""
        return self.select_related("job", "requested_by", "source", "target").defer("plan_notes", "tables", "checks")


class Run(models.Model):
    """Only `runs.states.move` changes its state."""

    job = models.ForeignKey(Job, models.PROTECT, related_name="runs")
    plan = models.ForeignKey(FrozenPlan, models.PROTECT, related_name="runs")
    plan_notes = models.JSONField()
    source = models.ForeignKey(Connection, models.PROTECT, related_name="+")
    target = models.ForeignKey(Connection, models.PROTECT, related_name="+")
    target_identity = models.TextField()
    key = models.ForeignKey(MaskingKey, models.PROTECT, related_name="runs")
    state = models.CharField(max_length=20, choices=State, default=State.PENDING_APPROVAL, db_index=True)
    requested_by = models.ForeignKey(User, models.PROTECT, related_name="+")
    requested_at = models.DateTimeField("requested", auto_now_add=True)
    started_at = models.DateTimeField("started", null=True)
    ended_at = models.DateTimeField("ended", null=True)
    heartbeat_at = models.DateTimeField(null=True)
    cancelled_by = models.ForeignKey(User, models.PROTECT, null=True, related_name="+")
    receipt = models.JSONField(
        null=True, help_text="Set just before publishing; from then on the run cannot be cancelled."
    )
    stage = models.TextField(blank=True)
    tables = models.JSONField(default=list)
    checks = models.JSONField(default=list)
    problems = models.JSONField(default=list)

    objects = RunQuerySet.as_manager()

    class Meta:
        ordering = ["-id"]
        constraints = [
            models.UniqueConstraint(
                fields=["target_identity"], condition=Q(state="running"), name="one_run_writes_a_target"
            )
        ]

    def __str__(self) -> str:
        return f"Run {self.pk}"

    @cached_property
    def notes(self) -> PlanNotes:
        return PlanNotes.model_validate(self.plan_notes)

    @property
    def is_under_way(self) -> bool:
        return self.state in UNDER_WAY


class Decision(models.Model):
    run = models.ForeignKey(Run, models.PROTECT, related_name="decisions")
    officer = models.ForeignKey(User, models.PROTECT, related_name="+")
    approved = models.BooleanField()
    plan = models.ForeignKey(FrozenPlan, models.PROTECT, related_name="decisions")
    comment = models.TextField(blank=True)
    at = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return f"{'Approved' if self.approved else 'Rejected'} by {self.officer}"


class Pulse(models.Model):
    """When a worker last swept: the sign that maskgov can take work."""

    at = models.DateTimeField()

    def __str__(self) -> str:
        return str(self.at)
