from typing import Any

from rest_framework import serializers

from runs.models import Copy, Decision, FrozenPlan, Job, Run, StandingApproval


def _named(field: str = "name", **options: Any) -> "serializers.SlugRelatedField[Any]":
    return serializers.SlugRelatedField(slug_field=field, read_only=True, **options)


class JobSerializer(serializers.ModelSerializer[Job]):
    class Meta:
        model = Job
        fields = [
            "name",
            "purpose",
            "recipient",
            "retention_days",
            "source",
            "target",
            "ruleset",
            "key",
            "load",
            "tables",
        ]

    def get_fields(self) -> dict[str, Any]:
        return super().get_fields() | {name: _named() for name in ("source", "target", "ruleset")}


class RunSerializer(serializers.ModelSerializer[Run]):
    job, requested_by = _named(), _named("username")
    plan_digest = serializers.CharField(source="plan_id")
    error = serializers.SerializerMethodField()
    warnings = serializers.ListField(source="notes.warnings", child=serializers.CharField())
    authors = serializers.ListField(source="notes.authors", child=serializers.CharField())

    class Meta:
        model = Run
        fields = [
            *["id", "job", "state", "stage", "plan_digest", "error", "warnings", "ticket", "requested_by", "authors"],
            *[
                "officers_needed",
                "standing_approval",
                "requested_at",
                "approved_at",
                "started_at",
                "ended_at",
                "tables",
                "checks",
            ],
        ]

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
    job = serializers.CharField(source="run.job.name")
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


class CopySerializer(serializers.ModelSerializer[Copy]):
    destroyed_by = _named("username", allow_null=True)

    class Meta:
        model = Copy
        fields = [
            "run",
            "location",
            "recipient",
            "made_at",
            "due_at",
            "status",
            "replaced_by",
            "destroyed_at",
            "destroyed_by",
            "destruction_note",
        ]
