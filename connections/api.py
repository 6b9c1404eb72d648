from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from connections import services
from connections.models import Connection
from governance.doors import actor_of
from governance.resources import EditableResource, Message
from governance.roles import Permission


class ConnectionSerializer(serializers.ModelSerializer[Connection]):
    class Meta:
        model = Connection
        fields = ["name", "role", "kind", "url", "officers", "profiles", "info_types"]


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
