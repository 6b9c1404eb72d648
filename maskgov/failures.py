"""Answers a request that failed in a way that no view expected."""

import sys
from http import HTTPStatus

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.template.loader import render_to_string

from governance import disk


def server_error(request: HttpRequest) -> HttpResponse:
    """Render without the request, whose user would have to be read from the database."""
    status = HTTPStatus.INTERNAL_SERVER_ERROR
    problem = "The server's log says where it failed."
    if disk.is_full_disk(sys.exception()):
        status = HTTPStatus.INSUFFICIENT_STORAGE
        problem = disk.FULL
    if request.path.startswith("/api/"):
        return JsonResponse({"detail": problem, "problems": [problem]}, status=status)
    return HttpResponse(render_to_string("500.html", {"problem": problem}), status=status)
