from typing import Any

from drf_spectacular.utils import extend_schema
from pydantic import BaseModel
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from connections import services
from connections.models import Connection, Inventory, Side
from connections.names import Place
from governance.doors import actor_of
from governance.errors import NotFound, Refusal
from governance.resources import EditableResource, Message
from governance.roles import Permission


class ConnectionSerializer(serializers.ModelSerializer[Connection]):
    class Meta:
        model = Connection
        fields = ["name", "role", "kind", "url", "officers", "profiles", "info_types"]


class ShownInventory(BaseModel):
    state: str = "ready"
    tables: list[dict[str, Any]]
    problems: list[str]
    warnings: list[str]


class Connections(EditableResource[Connection]):
    """Sources and targets. A password is never shown."""

    queryset, serializer_class = Connection.objects.all(), ConnectionSerializer
    read, write = Permission.VIEW_SETUP, Permission.EDIT_SETUP
    spec, save = services.ConnectionSpec, services.save_connection
    filterset_fields = ["role"]

    def destroy(self, request: Request, name: str) -> Response:
        services.delete_connection(actor=actor_of(request), connection=self.get_object())
        return Response(status=204)

    @extend_schema(request=None, responses=Message)
    @action(detail=True, methods=["POST"])
    def test(self, request: Request, name: str) -> Response:
        """400 names the cause if it cannot be used."""
        return Response({"detail": services.check_connection(actor=actor_of(request), connection=self.get_object())})

    @extend_schema(request=None, responses={202: Message})
    @action(detail=True, methods=["POST"])
    def discover(self, request: Request, name: str) -> Response:
        """Reads a source's inventory again."""
        if (source := self.get_object()).role != Side.SOURCE:
            raise Refusal(f"{name} is a target. Only a source has an inventory.")
        return Response({"detail": services.check_connection(actor=actor_of(request), connection=source)}, status=202)

    @extend_schema(responses=ShownInventory)
    @action(detail=True)
    def inventory(self, request: Request, name: str) -> Response:
        """Tables, columns, keys and info types."""
        source = self.get_object()
        if not (found := Inventory.objects.filter(connection=source).first()):
            raise NotFound(f"{name} has no inventory yet. POST to connections/{name}/discover/ first.")
        shown, labels = found.catalogue.model_dump(mode="json"), found.labels
        for table in shown["tables"]:
            for column in table["columns"]:
                column["info_type"] = labels.get(Place(table["name"], column["name"]))
        return Response(ShownInventory(**shown).model_dump())
