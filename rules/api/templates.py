"""Serves inspection templates and the redaction of texts in the REST API."""

from typing import Any

from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from governance.roles import Permission
from governance.web.resources import EditableResource, body_of
from governance.web.shortcuts import actor_of
from rules.importers.cloud_dlp import import_template
from rules.inspection import redaction, services
from rules.models import InspectionTemplate


class TemplateSerializer(serializers.ModelSerializer[InspectionTemplate]):
    class Meta:
        model = InspectionTemplate
        fields = ["name", "description"]

    def to_representation(self, instance: InspectionTemplate) -> dict[str, Any]:
        return instance.as_policy()


class Templates(EditableResource[InspectionTemplate]):
    """What the redact technique looks for. One is shown as a policy writes it."""

    queryset = InspectionTemplate.objects.all()
    serializer_class = TemplateSerializer
    read = Permission.VIEW_SETUP
    write = Permission.EDIT_SETUP
    spec = services.TemplateSpec
    save = services.save_template

    def destroy(self, request: Request, name: str) -> Response:
        services.delete_template(actor=actor_of(request), template=self.get_object())
        return Response(status=204)

    @extend_schema(request={"application/json": OpenApiTypes.OBJECT})
    @action(detail=True, methods=["POST"], url_path="import")
    def import_file(self, request: Request, name: str) -> Response:
        """Makes or changes the template from a Cloud DLP inspection or de-identification template."""
        return self.show(import_template(actor=actor_of(request), name=name, content=request.body))


class Redact(APIView):
    write = Permission.TRY_TEXT

    @extend_schema(request=redaction.RedactionSpec, responses=redaction.RedactedTexts)
    def post(self, request: Request) -> Response:
        """Replaces the findings in texts. Offsets count characters of the original. Nothing is stored."""
        spec = body_of(request, redaction.RedactionSpec)
        return Response(redaction.redact_texts(actor=actor_of(request), spec=spec).model_dump())
