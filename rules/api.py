from typing import Any

from django_filters import rest_framework as filters
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from governance.doors import actor_of
from governance.resources import EditableResource, Resource
from governance.roles import Permission
from rules import services
from rules.models import MaskingKey, Ruleset


class RulesetSerializer(serializers.ModelSerializer[Ruleset]):
    class Meta:
        model = Ruleset
        fields = ["name", "source", "tables"]

    def get_fields(self) -> dict[str, Any]:
        return super().get_fields() | {
            "source": serializers.SlugRelatedField(slug_field="name", read_only=True, allow_null=True)
        }


class RulesetFilter(filters.FilterSet):
    source = filters.CharFilter("source__name")


class Rulesets(EditableResource[Ruleset]):
    """A rule for each column. PUT replaces the tables that it names; null removes one."""

    queryset, serializer_class = Ruleset.objects.select_related("source"), RulesetSerializer
    read, write = Permission.VIEW_SETUP, Permission.EDIT_SETUP
    spec, save = services.RulesetSpec, services.save_ruleset
    filterset_class = RulesetFilter

    def destroy(self, request: Request, name: str) -> Response:
        services.delete_ruleset(actor=actor_of(request), ruleset=self.get_object())
        return Response(status=204)


class MaskingKeySerializer(serializers.ModelSerializer[MaskingKey]):
    class Meta:
        model = MaskingKey
        fields = ["name", "fingerprint", "created_at"]


class MaskingKeys(Resource[MaskingKey]):
    """The keys' names and ids. A key itself is never shown."""

    queryset, serializer_class = MaskingKey.objects.all(), MaskingKeySerializer
    read = Permission.MANAGE_KEYS
    lookup_field, lookup_value_converter = "name", "str"
    filterset_fields = ["fingerprint"]
