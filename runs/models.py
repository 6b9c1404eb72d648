from datetime import datetime, timedelta
from functools import cached_property
from typing import Any

from django.conf import settings
from django.db import models
from django.db.models import Q
from django.utils import timezone

from connections.models import Connection, Side, validate_name
from connections.stores.base import Load
from governance.errors import Refusal
from governance.models import User
from rules.models import MaskingKey, Ruleset
from rules.models.keys import DEFAULT_KEY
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
    key = models.CharField("masking key", max_length=100, default=DEFAULT_KEY, validators=[validate_name])
    recipient = models.CharField(
        max_length=200, blank=True, help_text="Who receives the copy, such as a team or a supplier."
    )
    retention_days = models.PositiveIntegerField(
        "days that it may be kept",
        null=True,
        blank=True,
        help_text="The register of copies shows when each is due for deletion.",
    )

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    @property
    def source_name(self) -> str:
        return self.source.name

    def last_approved_run(self) -> "Run | None":
        return self.runs.exclude(approved_at=None).order_by("approved_at").last()

    def as_policy(self) -> dict[str, Any]:
        ends = {"source": self.source.name, "target": self.target.name, "ruleset": self.ruleset.name}
        optional = {name: getattr(self, name) for name in ("purpose", "recipient", "retention_days", "tables")}
        return {
            "name": self.name,
            **ends,
            "load": self.load,
            **({} if self.key == DEFAULT_KEY else {"key": self.key}),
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
    source_identity = models.TextField()
    target_identity = models.TextField()
    baseline = models.ForeignKey(
        "self", models.PROTECT, null=True, related_name="+", help_text="The job's last approved run before it."
    )
    officers_needed = models.PositiveSmallIntegerField()
    standing_approval = models.ForeignKey("StandingApproval", models.PROTECT, null=True, related_name="covered_runs")
    ticket = models.CharField(max_length=200, blank=True)
    idempotency_key = models.CharField(max_length=200, blank=True)
    sensitive_masked = models.PositiveIntegerField()
    sensitive_kept = models.PositiveIntegerField()
    key = models.ForeignKey(MaskingKey, models.PROTECT, related_name="runs")
    state = models.CharField(max_length=20, choices=State, default=State.PENDING_APPROVAL, db_index=True)
    requested_by = models.ForeignKey(User, models.PROTECT, related_name="+")
    requested_at = models.DateTimeField("requested", auto_now_add=True)
    approved_at = models.DateTimeField("approved", null=True)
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
                fields=["requested_by", "idempotency_key"], condition=~Q(idempotency_key=""), name="one_run_for_a_key"
            ),
            models.UniqueConstraint(
                fields=["target_identity"], condition=Q(state="running"), name="one_run_writes_a_target"
            ),
        ]

    def __str__(self) -> str:
        return f"Run {self.pk}"

    @cached_property
    def notes(self) -> PlanNotes:
        return PlanNotes.model_validate(self.plan_notes)

    @property
    def source_name(self) -> str:
        return self.source.name

    @property
    def expires_at(self) -> datetime:
        """When the request lapses if nobody has decided."""
        return self.requested_at + timedelta(days=settings.MASKGOV_REQUEST_DAYS)

    @property
    def deciding_run(self) -> "Run":
        """The run whose decisions allow this one."""
        return self.standing_approval.run if self.standing_approval else self

    @property
    def is_under_way(self) -> bool:
        return self.state in UNDER_WAY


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


class StandingQuerySet(models.QuerySet["StandingApproval"]):
    def in_force(self) -> "StandingQuerySet":
        return self.filter(revoked_at=None, until__gt=timezone.now())

    def listed(self) -> "StandingQuerySet":
        related = self.select_related("run__job", "run__source", "run__target", "revoked_by").prefetch_related(
            "run__decisions__officer"
        )
        return related.defer("run__plan_notes", "run__tables", "run__checks")


class StandingApproval(models.Model):
    """Lets later runs of exactly one plan start without a decision of their own."""

    run = models.OneToOneField(Run, models.PROTECT, related_name="granted")
    until = models.DateTimeField()
    revoked_at = models.DateTimeField(null=True)
    revoked_by = models.ForeignKey(User, models.PROTECT, null=True, related_name="+")
    revocation_comment = models.TextField(blank=True)

    objects = StandingQuerySet.as_manager()

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return f"Standing approval {self.pk}"

    @property
    def source_name(self) -> str:
        return self.run.source_name

    @property
    def is_in_force(self) -> bool:
        return not self.revoked_at and self.until > timezone.now()

    @property
    def officers(self) -> list[str]:
        return [decision.officer.username for decision in self.run.decisions.all()]


class Evidence(models.Model):
    """What was known when a run ended, signed then."""

    run = models.OneToOneField(Run, models.PROTECT, primary_key=True, related_name="evidence")
    text = models.TextField()

    def __str__(self) -> str:
        return f"Evidence of run {self.run_id}"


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
    """An entry in the register of copies: what one successful run left in its target."""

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
    def status(self) -> str:
        if self.destroyed_at or self.replaced_by_id:
            return "destroyed" if self.destroyed_at else "replaced"
        return "overdue" if self.due_at and self.due_at <= timezone.now() else "kept"

    @property
    def status_in_words(self) -> str:
        return f"Replaced by run {self.replaced_by_id}" if self.status == "replaced" else self.STATUSES[self.status]


class Pulse(models.Model):
    """When a worker last swept: the sign that maskgov can take work."""

    at = models.DateTimeField()

    def __str__(self) -> str:
        return str(self.at)
