"""Defines runs, their states, their frozen plans and their evidence."""

from datetime import datetime, timedelta
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

from django.conf import settings
from django.db import models
from django.db.models import Q

from connections.models import Connection
from connections.stores.writing import Dump
from governance.errors import Refusal
from governance.models import User
from rules.models import MaskingKey
from runs.models.jobs import Job
from runs.models.pipelines import Pipeline, Work
from runs.models.streams import Stream
from runs.plan import PipelinePlan, Plan, PlanNotes, digest_of

if TYPE_CHECKING:
    from runs.models.copies import Copy


class FrozenPlan(models.Model):
    digest = models.CharField(max_length=64, primary_key=True)
    text = models.TextField()

    def __str__(self) -> str:
        return self.digest

    @property
    def _verified(self) -> str:
        if digest_of(self.text) != self.digest:
            raise Refusal("The stored plan does not match its digest: it was changed in maskgov's database.")
        return self.text

    @cached_property
    def content(self) -> Plan:
        return Plan.model_validate_json(self._verified)

    @cached_property
    def pipeline(self) -> PipelinePlan:
        return PipelinePlan.model_validate_json(self._verified)


class State(models.TextChoices):
    PENDING_APPROVAL = "pending_approval", "Waiting for approval"
    REJECTED = "rejected"
    EXPIRED = "expired"
    APPROVED = "approved"
    APPROVED_AHEAD = "approved_ahead", "Approved ahead"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"


UNDER_WAY = [State.PENDING_APPROVAL, State.APPROVED, State.RUNNING]


class Readiness(models.IntegerChoices):
    """Readiness says how near a pipeline's job is to publishing."""

    WORKING = 0
    CHECKED = 1
    PREPARED = 2


class RunQuerySet(models.QuerySet["Run"]):
    def listed(self) -> "RunQuerySet":
        """Load what a list of runs shows, and leave out the fields that grow with the plan."""
        related = self.select_related("job", "pipeline", "requested_by", "source", "target", "stream")
        return related.defer("plan_notes", "tables", "checks", "stream__shapes", "stream__samples", "stream__scanned")

    def following(self) -> "RunQuerySet":
        return self.filter(state=State.RUNNING, is_following=True)

    def requested(self) -> "RunQuerySet":
        """Leave out the runs of pipelines' jobs, which nobody decides on alone."""
        return self.filter(parent=None)


class Run(models.Model):
    """Only `runs.lifecycle.states.move` changes a run's state.

    A pipeline's run has no job, source, target or key. The runs of its steps have those.
    """

    job = models.ForeignKey(Job, models.PROTECT, null=True, related_name="runs")
    pipeline = models.ForeignKey(Pipeline, models.PROTECT, null=True, related_name="runs")
    parent = models.ForeignKey("self", models.PROTECT, null=True, related_name="steps")
    plan = models.ForeignKey(FrozenPlan, models.PROTECT, related_name="runs")
    plan_notes = models.JSONField()
    source = models.ForeignKey(Connection, models.PROTECT, null=True, related_name="+")
    target = models.ForeignKey(Connection, models.PROTECT, null=True, related_name="+")
    source_identity = models.TextField()
    target_identity = models.TextField()
    baseline = models.ForeignKey(
        "self", models.PROTECT, null=True, related_name="+", help_text="The job's last approved run before it."
    )
    refused = models.ForeignKey(
        "self",
        models.PROTECT,
        null=True,
        related_name="+",
        help_text="The run whose rejection, or whose revoked approval, was the officers' last word on this one.",
    )
    protects_less = models.BooleanField(default=False, help_text="A change since its baseline lets more out.")
    officers_needed = models.PositiveSmallIntegerField()
    standing_approval = models.ForeignKey("StandingApproval", models.PROTECT, null=True, related_name="covered_runs")
    task = models.ForeignKey("Task", models.SET_NULL, null=True, related_name="runs")
    deleted_task = models.CharField(max_length=100, blank=True, help_text="Its task's name, once that is deleted.")
    is_scheduled = models.BooleanField(default=False)
    retries = models.JSONField(default=list, help_text="When each earlier try ended, and why.")
    retry_at = models.DateTimeField(null=True)
    ticket = models.CharField(max_length=200, blank=True)
    idempotency_key = models.CharField(max_length=200, blank=True)
    sensitive_masked = models.PositiveIntegerField()
    sensitive_kept = models.PositiveIntegerField()
    key = models.ForeignKey(MaskingKey, models.PROTECT, null=True, related_name="runs")
    state = models.CharField(max_length=20, choices=State, default=State.PENDING_APPROVAL, db_index=True)
    requested_by = models.ForeignKey(User, models.PROTECT, related_name="+")
    recipients = models.ManyToManyField(User, related_name="+", help_text="The accounts that its plan names.")
    requested_at = models.DateTimeField("requested", auto_now_add=True)
    approved_at = models.DateTimeField("approved", null=True)
    started_at = models.DateTimeField("started", null=True)
    ended_at = models.DateTimeField("ended", null=True)
    heartbeat_at = models.DateTimeField(null=True)
    cancelled_by = models.ForeignKey(User, models.PROTECT, null=True, related_name="+")
    cancellation_comment = models.TextField(blank=True)
    is_called_off = models.BooleanField(default=False, help_text="It is to stop, though nobody cancelled it.")
    attempt = models.PositiveIntegerField(default=0, help_text="Each worker that takes the run up counts it on.")
    readiness = models.PositiveSmallIntegerField(choices=Readiness, default=Readiness.WORKING)
    stream = models.ForeignKey(Stream, models.PROTECT, null=True, related_name="runs")
    is_following = models.BooleanField(default=False, help_text="Its first copy is published, and its target is free.")
    checked_at = models.DateTimeField(null=True)
    receipt = models.JSONField(
        null=True, help_text="Set just before publishing; from then on the run cannot be cancelled."
    )
    clear_at = models.DateTimeField(
        null=True, db_index=True, help_text="When to look next for what it may have left in its target."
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
                fields=["target_identity"],
                condition=Q(state="running", is_following=False),
                name="one_run_writes_a_target",
            ),
        ]

    def __str__(self) -> str:
        return f"Run {self.pk}"

    @cached_property
    def notes(self) -> PlanNotes:
        return PlanNotes.model_validate(self.plan_notes)

    @property
    def work(self) -> Work:
        return cast(Work, self.job or self.pipeline)

    @property
    def name(self) -> str:
        return self.work.name

    @property
    def task_name(self) -> str | None:
        return self.task.name if self.task else self.deleted_task or None

    @property
    def named(self) -> dict[str, Any]:
        """Return the job's or pipeline's name, which every audit event of the run has among its details."""
        return {"job" if self.job_id else "pipeline": self.name}

    @property
    def terms(self) -> Plan | PipelinePlan:
        """Return the content of the run's plan, whether that is a job's or a pipeline's."""
        return self.plan.content if self.job_id else self.plan.pipeline

    @property
    def parts(self) -> list["Run"]:
        """Return the runs that copy data: this one, or a pipeline's steps."""
        return [self] if self.job_id else sorted(self.steps.all(), key=lambda step: step.pk)

    @property
    def with_steps(self) -> list["Run"]:
        return [self] if self.job_id else [self, *self.parts]

    @property
    def whole(self) -> "Run":
        """Return the run that officers decide on: this one, or the pipeline's run of which it is a step."""
        return self.parent or self

    @property
    def status(self) -> str:
        """Return the run's state, or `paused` or `stalled` for a stream that is not being kept current."""
        if self.state == State.RUNNING and self.is_following and self.stream:
            if self.stream.pause:
                return "paused"
            if self.stream.is_stalled:
                return "stalled"
        return self.state

    @property
    def status_in_words(self) -> str:
        return self.get_state_display() if self.status == self.state else self.status.capitalize()

    @property
    def ends(self) -> tuple[Connection, Connection]:
        """Return the run's source and target."""
        if not (self.source and self.target):
            raise Refusal(f"{self} is a pipeline's. Choose one of its jobs' runs.")
        return self.source, self.target

    @property
    def route(self) -> str:
        return f"{self.source} → {self.target}" if self.job_id else "A pipeline"

    @property
    def dump(self) -> Dump | None:
        """The one file that holds the run's copy, if it published such a file."""
        return Dump.of(self.receipt) if self.state == State.SUCCEEDED else None

    @property
    def copy(self) -> "Copy":
        """Return the register's entry for what the run left in its target."""
        return self.copies.get(holder=None)

    @property
    def has_published(self) -> bool:
        return any(part.copies.exists() for part in self.parts)

    @property
    def rows(self) -> int:
        return sum(table["rows"] for part in self.parts for table in part.tables)

    @property
    def source_name(self) -> str:
        return self.source.name if self.source else ""

    @property
    def expires_at(self) -> datetime:
        """Return when the request lapses if nobody has decided."""
        return self.requested_at + timedelta(days=settings.MASKGOV_REQUEST_DAYS)

    @property
    def deciding_run(self) -> "Run":
        """Return the run whose decisions allow this one."""
        whole = self.whole
        return whole.standing_approval.run if whole.standing_approval else whole

    @property
    def is_under_way(self) -> bool:
        return self.state in UNDER_WAY


class Evidence(models.Model):
    """The evidence is what was known when a run ended, and was signed at that moment."""

    run = models.OneToOneField(Run, models.PROTECT, primary_key=True, related_name="evidence")
    text = models.TextField()

    def __str__(self) -> str:
        return f"Evidence of run {self.run_id}"
