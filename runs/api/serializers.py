"""Says how the API shows jobs, runs, plans, approvals and copies."""

from typing import Any

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from runs.lifecycle.revocation import Revocation
from runs.models import Copy, Decision, FrozenPlan, Job, Pipeline, Run, StandingApproval
from runs.models.jobs import PLAIN_FIELDS
from runs.review.pace import Pace, pace_of
from runs.review.stream import stream_facts


def _named(field: str = "name", **options: Any) -> "serializers.SlugRelatedField[Any]":
    return serializers.SlugRelatedField(slug_field=field, read_only=True, **options)


class _Number(serializers.IntegerField):
    def to_representation(self, value: Any) -> int:
        return int(value.pk)


def _numbers(help_text: str) -> serializers.ListField:
    return serializers.ListField(child=_Number(), help_text=help_text)


class JobSerializer(serializers.ModelSerializer[Job]):
    parameters = serializers.DictField(child=serializers.CharField())

    class Meta:
        model = Job
        fields = ["name", "source", "target", "ruleset", "key", "load", *PLAIN_FIELDS, "follow", "parameters"]

    def get_fields(self) -> dict[str, Any]:
        return super().get_fields() | {name: _named(allow_null=True) for name in ("source", "target", "ruleset")}

    def to_representation(self, instance: Job) -> dict[str, Any]:
        return super().to_representation(instance) | instance.as_policy()


class PipelineSerializer(serializers.ModelSerializer[Pipeline]):
    jobs = serializers.ListField(source="as_policy.jobs")
    parameters = serializers.DictField(child=serializers.CharField())

    class Meta:
        model = Pipeline
        fields = ["name", "purpose", "in_turn", "jobs", "parameters"]


class StepSerializer(serializers.ModelSerializer[Run]):
    job = _named()

    class Meta:
        model = Run
        fields = ["id", "job", "state", "stage", "rows", "started_at", "checked_at", "ended_at"]


class PaceSerializer(serializers.Serializer[Pace]):
    rows = serializers.IntegerField()
    expected = serializers.IntegerField()
    per_second = serializers.IntegerField(allow_null=True)
    seconds_left = serializers.IntegerField(allow_null=True)


class RunSerializer(serializers.ModelSerializer[Run]):
    job = _named(allow_null=True)
    pipeline = _named(allow_null=True)
    requested_by = _named("username")
    steps = serializers.SerializerMethodField()
    stream = serializers.SerializerMethodField()
    tables = serializers.SerializerMethodField()
    checks = serializers.SerializerMethodField()
    plan_digest = serializers.CharField(source="plan_id")
    task = serializers.CharField(source="task_name", allow_null=True)
    cancelled_by = _named("username", allow_null=True)
    progress = serializers.SerializerMethodField()
    error = serializers.SerializerMethodField()
    warnings = serializers.ListField(source="notes.warnings", child=serializers.CharField())
    authors = serializers.ListField(source="notes.authors", child=serializers.CharField())

    class Meta:
        model = Run
        fields = [
            "id",
            "job",
            "state",
            "stage",
            "plan_digest",
            "error",
            "warnings",
            "ticket",
            "requested_by",
            "authors",
            "pipeline",
            "parent",
            "steps",
            "stream",
            "task",
            "is_scheduled",
            "retries",
            "retry_at",
            "progress",
            "officers_needed",
            "standing_approval",
            "baseline",
            "refused",
            "cancelled_by",
            "cancellation_comment",
            "requested_at",
            "approved_at",
            "started_at",
            "ended_at",
            "tables",
            "checks",
        ]

    @extend_schema_field(PaceSerializer)
    def get_progress(self, run: Run) -> dict[str, Any]:
        return vars(pace_of(run))

    @extend_schema_field(StepSerializer(many=True))
    def get_steps(self, run: Run) -> Any:
        return StepSerializer(run.parts if run.pipeline_id else [], many=True).data

    def get_stream(self, run: Run) -> dict[str, Any] | None:
        return stream_facts(run)

    def get_tables(self, run: Run) -> list[dict[str, Any]]:
        return run.tables if run.job_id else [t | {"job": step.name} for step in run.parts for t in step.tables]

    def get_checks(self, run: Run) -> list[dict[str, Any]]:
        return run.checks if run.job_id else [c | {"job": step.name} for step in run.parts for c in step.checks]

    def get_error(self, run: Run) -> str | None:
        return "\n".join(run.problems) or None


class PlanSerializer(serializers.ModelSerializer[FrozenPlan]):
    class Meta:
        model = FrozenPlan
        fields = ["digest"]


class WholePlanSerializer(PlanSerializer):
    text = serializers.CharField(help_text="Canonical JSON, whose SHA-256 is the digest.")

    class Meta(PlanSerializer.Meta):
        fields = ["digest", "text"]


class DecisionSerializer(serializers.ModelSerializer[Decision]):
    officer = _named("username")
    plan_digest = serializers.CharField(source="plan_id")

    class Meta:
        model = Decision
        fields = ["id", "run", "officer", "approved", "plan_digest", "comment", "until", "at"]


class StandingApprovalSerializer(serializers.ModelSerializer[StandingApproval]):
    job = serializers.CharField(source="run.name", help_text="Or pipeline.")
    plan_digest = serializers.CharField(source="run.plan_id")
    revoked_by = _named("username", allow_null=True)

    class Meta:
        model = StandingApproval
        fields = [
            "id",
            "run",
            "job",
            "plan_digest",
            "officers",
            "until",
            "is_in_force",
            "revoked_at",
            "revoked_by",
            "revocation_comment",
        ]


class RevocationSerializer(serializers.Serializer[Revocation]):
    approvals = _numbers("The standing approvals that end: all those of the plan.")
    stopped = _numbers("The runs and streams that stop.")
    publishing = _numbers("The runs that it is too late to stop.")
    remaining = _numbers("The standing approvals of the same jobs' other plans, which stay.")


class CopySerializer(serializers.ModelSerializer[Copy]):
    holder = _named("username", allow_null=True)
    withdrawn_by = _named("username", allow_null=True)
    destroyed_by = _named("username", allow_null=True)

    class Meta:
        model = Copy
        fields = [
            "id",
            "run",
            "holder",
            "location",
            "recipient",
            "made_at",
            "due_at",
            "status",
            "restored_at",
            "replaced_by",
            "withdrawn_by",
            "withdrawal_note",
            "deletion_problem",
            "destroyed_at",
            "destroyed_by",
            "destruction_note",
        ]
