"""Serves tasks and webhooks over REST."""

from typing import Any

from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from governance.errors import validating
from governance.roles import Permission
from governance.web.resources import EditableResource, Message, body_of
from governance.web.shortcuts import actor_of
from runs.api.jobs import Requestable
from runs.models import Task, Webhook, Work
from runs.notifications import outbox, webhooks
from runs.scheduling import tasks
from runs.scheduling.obstacles import obstacles_of, with_work


class TaskSerializer(serializers.ModelSerializer[Task]):
    job = serializers.CharField(allow_null=True)
    pipeline = serializers.CharField(allow_null=True)
    owner = serializers.CharField(source="owner.username")
    problems = serializers.SerializerMethodField(help_text="Why its run at `due_at` will be refused, if it will.")

    class Meta:
        model = Task
        fields = [
            "name",
            "job",
            "pipeline",
            "parameters",
            "cron",
            "time_zone",
            "paused",
            "notify",
            "mail_success",
            "owner",
            "due_at",
            "problems",
        ]

    def get_problems(self, task: Task) -> list[str]:
        return obstacles_of(task)

    def get_fields(self) -> dict[str, Any]:
        return super().get_fields() | {
            "notify": serializers.SlugRelatedField(slug_field="username", read_only=True, many=True)
        }


class Tasks(Requestable[Task]):
    """A task is a job with saved values, and perhaps a schedule."""

    queryset = with_work(Task.objects.all()).prefetch_related("notify")
    serializer_class = TaskSerializer
    spec = tasks.TaskSpec
    save = tasks.save_task

    def job_and_task(self) -> tuple[Work, Task | None]:
        task = self.get_object()
        return task.work, task

    def destroy(self, request: Request, name: str) -> Response:
        tasks.delete_task(actor=actor_of(request), task=self.get_object())
        return Response(status=204)

    @extend_schema(responses=OpenApiTypes.OBJECT)
    @action(detail=True)
    def firings(self, request: Request, name: str) -> Response:
        """Lists each time that the task's schedule was due, newest first, with what came of it."""
        firings: Any = self.get_object().firings.values("due_at", "outcome", "run", "problems")
        return self.get_paginated_response(self.paginate_queryset(firings))

    @extend_schema(
        request={"text/plain": OpenApiTypes.BINARY},
        parameters=[OpenApiParameter("job", required=True), OpenApiParameter("section")],
        responses=OpenApiTypes.OBJECT,
    )
    @action(detail=True, methods=["POST"], url_path="import")
    def import_file(self, request: Request, name: str) -> Response:
        """Takes the task's values from an Informatica parameter file, and lists the global ones that are `unused`."""
        with validating():
            spec = tasks.TaskImportSpec.model_validate(request.query_params.dict() | {"name": name})
            task, unused = tasks.import_task(actor=actor_of(request), spec=spec, content=request.body)
        return Response({**self.get_serializer(task).data, "unused": unused})


class WebhookSerializer(serializers.ModelSerializer[Webhook]):
    class Meta:
        model = Webhook
        fields = ["name", "host", "format", "events", "jobs"]


class Webhooks(EditableResource[Webhook]):
    """A webhook's address and secret are never shown."""

    queryset = Webhook.objects.all()
    serializer_class = WebhookSerializer
    read = Permission.VIEW_SETUP
    write = Permission.EDIT_SETUP
    spec = webhooks.WebhookSpec
    save = webhooks.save_webhook

    def create(self, request: Request) -> Response:
        spec = body_of(request, webhooks.WebhookSpec)
        with webhooks.addresses_fetched(actor_of(request), [spec.name_and_url]):
            return super().create(request)

    def destroy(self, request: Request, name: str) -> Response:
        webhooks.delete_webhook(actor=actor_of(request), webhook=self.get_object())
        return Response(status=204)

    @extend_schema(request=None, responses=Message)
    @action(detail=True, methods=["POST"])
    def test(self, request: Request, name: str) -> Response:
        """Sends a message at once. 400 names the cause if it is not taken."""
        outbox.send_test(actor=actor_of(request), webhook=self.get_object())
        return Response({"detail": "The test message was taken."})
