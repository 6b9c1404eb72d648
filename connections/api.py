from rest_framework.decorators import api_view
from rest_framework.request import Request
from rest_framework.response import Response

from connections import services
from connections.models import Connection, Inventory, Side
from governance.api import actor_of, find
from governance.errors import NotFound
from governance.roles import Permission, require


@api_view(["POST"])
def test(request: Request, name: str) -> Response:
    return Response(
        {"detail": services.check_connection(actor=actor_of(request), connection=find(Connection, name=name))}
    )


@api_view(["POST"])
def discover(request: Request, name: str) -> Response:
    source = find(Connection, role=Side.SOURCE, name=name)
    return Response({"detail": services.check_connection(actor=actor_of(request), connection=source)}, status=202)


@api_view(["GET"])
def inventory(request: Request, name: str) -> Response:
    require(request.user, Permission.VIEW_SETUP)
    found = Inventory.objects.filter(connection=find(Connection, name=name)).first()
    if not found:
        raise NotFound(f"{name} has no inventory yet. POST to connections/{name}/discover/ first.")
    shown = found.catalogue.model_dump(include={"tables", "problems", "warnings"})
    return Response({"state": "ready", "read_at": found.read_at, **shown})
