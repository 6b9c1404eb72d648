"""Notes the door that each request came through, and shows refusals as pages."""

from collections.abc import Callable
from http import HTTPStatus

from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import is_valid_path
from django.utils.deprecation import MiddlewareMixin

from governance.audit.chain import through
from governance.errors import Forbidden, Refusal
from governance.models import Door

View = Callable[[HttpRequest], HttpResponse]


def door_middleware(get_response: View) -> View:
    """Tell the audit trail whether a change came through the API or the admin."""

    def respond(request: HttpRequest) -> HttpResponse:
        with through(Door.API if request.path.startswith("/api/") else Door.ADMIN):
            return get_response(request)

    return respond


def _page_above(path: str) -> str:
    while path := path.rstrip("/").rpartition("/")[0]:
        for page in (f"{path}/", f"{path}/change/"):
            if is_valid_path(page):
                return page
    return "/"


class RefusalPages(MiddlewareMixin):
    """This shows a refusal that no view has handled as a page that gives the reason."""

    def process_response(self, request: HttpRequest, response: HttpResponse) -> HttpResponse:
        """Redirect a GET of a button's address, which happens from the browser's history or after a log-in."""
        is_page = request.path.startswith(("/admin/", "/accounts/"))
        if response.status_code != HTTPStatus.METHOD_NOT_ALLOWED or request.method != "GET" or not is_page:
            return response
        messages.info(request, "That address belongs to a button, so opening it did nothing.")
        return redirect(_page_above(request.path))

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        if isinstance(error, PermissionDenied):
            error = Forbidden("Your roles do not allow this.")
        if not isinstance(error, Refusal):
            return None
        context = {"title": "Not possible", "problems": error.problems}
        return render(request, "admin/refusal.html", context, status=error.status)
