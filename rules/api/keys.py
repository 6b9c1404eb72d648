"""Serves masking keys in the REST API, without their secrets."""

from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from governance.roles import Permission
from governance.web.resources import Resource, body_of
from governance.web.shortcuts import actor_of, find
from rules.keys import services
from rules.models import MaskingKey


class MaskingKeySerializer(serializers.ModelSerializer[MaskingKey]):
    copies = serializers.SerializerMethodField(help_text="The copies made with it that are still kept.")

    class Meta:
        model = MaskingKey
        fields = ["name", "fingerprint", "reference", "created_at", "retired_at", "copies"]

    def get_copies(self, key: MaskingKey) -> list[dict[str, Any]]:
        return [
            {"run": run.pk, "job": run.name, "location": run.location, "made_at": run.made_at}
            for run in key.runs_with_copies()
        ]


class MaskingKeys(Resource[MaskingKey]):
    """The keys' names and ids, retired ones too. A key itself is never shown."""

    queryset = MaskingKey.objects.all()
    serializer_class = MaskingKeySerializer
    read = write = Permission.MANAGE_KEYS
    lookup_field = "name"
    lookup_value_converter = "str"
    filterset_fields = ["name", "fingerprint"]

    def get_object(self) -> MaskingKey:
        return find(MaskingKey.objects.in_use(), name=self.kwargs["name"])

    @extend_schema(request=services.KeySpec, responses={201: MaskingKeySerializer})
    def create(self, request: Request) -> Response:
        return self.show(services.create_key(actor=actor_of(request), spec=body_of(request, services.KeySpec)), 201)

    @extend_schema(request=services.Rotation)
    @action(detail=True, methods=["POST"])
    def rotate(self, request: Request, name: str) -> Response:
        """Puts a new key under this name. Answers with the old one, and the copies made with it."""
        old = self.get_object()
        services.rotate_key(actor=actor_of(request), key=old, reference=body_of(request, services.Rotation).reference)
        old.refresh_from_db()
        return self.show(old)
