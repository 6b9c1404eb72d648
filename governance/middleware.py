from collections.abc import Callable

from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils.deprecation import MiddlewareMixin

from governance.audit.chain import through
from governance.errors import Forbidden, Refusal
from governance.models import Door

View = Callable[[HttpRequest], HttpResponse]


def door_middleware(get_response: View) -> View:
    """Tells the audit trail which door a change came through."""

    def respond(request: HttpRequest) -> HttpResponse:
        with through(Door.API if request.path.startswith("/api/") else Door.ADMIN):
            return get_response(request)

    return respond


class RefusalPages(MiddlewareMixin):
    """Shows a refusal that no view has handled as a page that gives the reason."""

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        if isinstance(error, PermissionDenied):
            error = Forbidden("Your roles do not allow this.")
        if not isinstance(error, Refusal):
            return None
        context = {"title": "Not possible", "problems": error.problems}
        return render(request, "admin/refusal.html", context, status=error.status)
