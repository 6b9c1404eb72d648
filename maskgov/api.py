from django.db import DatabaseError
from django.http import HttpRequest, JsonResponse
from rest_framework.decorators import api_view
from rest_framework.request import Request
from rest_framework.response import Response

from governance.api import actor_of
from maskgov.policy import apply_policy, export_policy
from runs.sweeper import can_take_work


@api_view(["GET", "POST"])
def policy(request: Request) -> Response:
    if request.method == "POST":
        return Response(apply_policy(actor=actor_of(request), content=request.body))
    return Response(export_policy(actor=actor_of(request)))


def health(request: HttpRequest) -> JsonResponse:
    try:
        status = "ready" if can_take_work() else "no worker"
    except DatabaseError:
        status = "no database"
    response = JsonResponse({"status": status}, status=200 if status == "ready" else 503)
    response._has_been_logged = True  # type: ignore[attr-defined]  # a probe during start-up is not an error
    return response
