from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from connections import services
from connections.models import Connection
from connections.ties import WantedTie, approve_tie, wanted_ties
from governance.roles import Permission
from governance.secrets import ties
from governance.web.resources import EditableResource, Message, Resource, body_of
from governance.web.shortcuts import actor_of


class ConnectionSerializer(serializers.ModelSerializer[Connection]):
    user = serializers.CharField(source="user_reference", help_text="The reference that stands for its user, if any.")

    class Meta:
        model = Connection
        fields = ["name", "role", "kind", "url", "user", "queue", "officers", "most_readers", "profiles", "info_types"]


class TieSerializer(serializers.ModelSerializer[ties.Tie]):
    approved_by = serializers.CharField(allow_null=True)

    class Meta:
        model = ties.Tie
        fields = ["id", "secret", "server", "approved_by", "approved_at"]


class Ties(Resource[ties.Tie]):
    """The hosts to which officers let referenced secrets be sent. The operator's own ties are not listed."""

    queryset = ties.approved_ties()
    serializer_class = TieSerializer
    read = Permission.VIEW_SETUP
    write = Permission.DECIDE_RUN

    def destroy(self, request: Request, pk: int) -> Response:
        ties.revoke_tie(actor=actor_of(request), tie=self.get_object())
        return Response(status=204)


class ConnectionResource(EditableResource[Connection]):
    """Sources and targets. A password is never shown."""

    queryset = Connection.objects.all()
    serializer_class = ConnectionSerializer
    read = Permission.VIEW_SETUP
    write = Permission.EDIT_SETUP
    spec = services.ConnectionSpec
    save = services.save_connection
    filterset_fields = ["role"]

    @extend_schema(methods=["GET"], responses=WantedTie)
    @extend_schema(methods=["POST"], request=WantedTie, responses=Message)
    @action(detail=True, methods=["GET", "POST"], write=Permission.DECIDE_RUN)
    def tie(self, request: Request, name: str) -> Response:
        """GET says which secrets wait to be tied to which host. An officer approves by posting that answer back."""
        connection = self.get_object()
        if request.method != "POST":
            return Response(wanted_ties([connection]).get(connection, WantedTie(server="", secrets=[])).model_dump())
        seen = body_of(request, WantedTie)
        approve_tie(actor=actor_of(request), connection=connection, seen=seen)
        return Response({"detail": f"The secrets of {connection} may now be sent to {seen.server}."})

    def destroy(self, request: Request, name: str) -> Response:
        services.delete_connection(actor=actor_of(request), connection=self.get_object())
        return Response(status=204)

    @extend_schema(request=None, responses=Message)
    @action(detail=True, methods=["POST"])
    def test(self, request: Request, name: str) -> Response:
        """400 names the cause if it cannot be used."""
        return Response({"detail": services.check_connection(actor=actor_of(request), connection=self.get_object())})
