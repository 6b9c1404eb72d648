"""Serves rulesets, their versions and their import in the REST API."""

from dataclasses import asdict
from typing import Any

from django_filters import rest_framework as filters
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema
from pydantic import BaseModel, Field
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from governance.errors import validating
from governance.roles import Permission
from governance.web.resources import EditableResource, Message, body_of
from governance.web.shortcuts import actor_of
from rules.discovery.services import request_draft
from rules.importers.service import IMPORTERS, ImportSpec, import_ruleset
from rules.models import Ruleset
from rules.rulesets import services
from rules.rulesets.spec import RulesetSpec
from rules.rulesets.versions import differences


class RulesetSerializer(serializers.ModelSerializer[Ruleset]):
    class Meta:
        model = Ruleset
        fields = ["name", "source", "tables", "references"]

    def get_fields(self) -> dict[str, Any]:
        return super().get_fields() | {
            "source": serializers.SlugRelatedField(slug_field="name", read_only=True, allow_null=True)
        }


class _Versions(BaseModel):
    before: int = Field(ge=0, lt=2**31)
    after: int = Field(ge=0, lt=2**31)


class Restoration(BaseModel, extra="forbid"):
    version: int = Field(ge=0, lt=2**31)
    confirmed: str = Field(default="", description="From the 409 that lists what restoring it changes.")


class RulesetFilter(filters.FilterSet):
    source = filters.CharFilter("source__name")


class Rulesets(EditableResource[Ruleset]):
    """A rule for each column. PUT replaces the tables that it names; null removes one. `references`, if
    given, replaces the whole list."""

    queryset = Ruleset.objects.select_related("source")
    serializer_class = RulesetSerializer
    read = Permission.VIEW_SETUP
    write = Permission.EDIT_SETUP
    spec = RulesetSpec
    save = services.save_ruleset
    filterset_class = RulesetFilter

    def destroy(self, request: Request, name: str) -> Response:
        services.delete_ruleset(actor=actor_of(request), ruleset=self.get_object())
        return Response(status=204)

    @extend_schema(request=None, responses={202: Message})
    @action(detail=True, methods=["POST"])
    def draft(self, request: Request, name: str) -> Response:
        """Runs discovery on its source, then writes the suggested rule for each column that has none."""
        source = request_draft(actor=actor_of(request), ruleset=self.get_object())
        return Response({"detail": f"The rules are written when discovery of {source} has ended."}, status=202)

    @extend_schema(responses=OpenApiTypes.OBJECT)
    @action(detail=True)
    def versions(self, request: Request, name: str) -> Response:
        """Each save that changed its rules, with the tables that it changed, and its references if it changed those."""
        versions: Any = self.get_object().versions.values("number", "author", "saved_at", "changes", "references")
        return self.get_paginated_response(self.paginate_queryset(versions))

    @extend_schema(
        parameters=[OpenApiParameter(name, int, required=True) for name in _Versions.model_fields],
        responses=OpenApiTypes.OBJECT,
    )
    @action(detail=True)
    def differences(self, request: Request, name: str) -> Response:
        """How two versions differ, in words. Version 0 has no rules."""
        with validating():
            chosen = _Versions.model_validate(request.query_params.dict())
        return Response(
            {"differences": [asdict(found) for found in differences(self.get_object(), chosen.before, chosen.after)]}
        )

    @extend_schema(request=Restoration, responses=RulesetSerializer)
    @action(detail=True, methods=["POST"])
    def restore(self, request: Request, name: str) -> Response:
        """Saves an earlier version as a new one. The first call answers 409, with the differences to confirm."""
        asked = body_of(request, Restoration)
        ruleset = services.restore_version(
            actor=actor_of(request), ruleset=self.get_object(), number=asked.version, confirmed=asked.confirmed
        )
        return self.show(ruleset)

    @extend_schema(
        request={"application/octet-stream": OpenApiTypes.BINARY},
        parameters=[OpenApiParameter("product", enum=list(IMPORTERS), required=True), OpenApiParameter("source")],
        responses={201: OpenApiTypes.OBJECT},
    )
    @action(detail=True, methods=["POST"], url_path="import")
    def import_file(self, request: Request, name: str) -> Response:
        """Makes this ruleset from another product's file, and lists what is `untranslated`."""
        with validating():
            spec = ImportSpec.model_validate(request.query_params.dict() | {"name": name})
        ruleset, untranslated = import_ruleset(actor=actor_of(request), spec=spec, content=request.body)
        return Response({**self.get_serializer(ruleset).data, "untranslated": untranslated}, status=201)
