"""Sets how the REST API authenticates, pages and refuses. Django REST framework's settings name these classes."""

from collections.abc import Iterable
from typing import Any

from django.core.exceptions import RequestDataTooBig
from rest_framework import authentication, negotiation, pagination, permissions
from rest_framework.exceptions import AuthenticationFailed
from rest_framework.request import Request
from rest_framework.response import Response

from governance.errors import LockedOut, Refusal
from governance.models import Token, User
from governance.roles import require
from governance.signin import lockout, tokens


class TokenAuthentication(authentication.TokenAuthentication):
    def authenticate(self, request: Request) -> tuple[User, Token] | None:
        self._address = request.META.get("REMOTE_ADDR", "")
        return super().authenticate(request)

    def authenticate_credentials(self, key: str) -> tuple[User, Token]:
        try:
            token = tokens.recognise(key, self._address)
        except LockedOut:
            raise
        except Refusal as refusal:
            raise AuthenticationFailed(str(refusal)) from None
        return token.user, token


class RolePermission(permissions.IsAuthenticated):
    """A view names the permission to `read` and to `write`; None opens it to every user. Services check again."""

    def has_permission(self, request: Request, view: Any) -> bool:
        if not super().has_permission(request, view):
            return False
        if needed := getattr(view, "read" if request.method in permissions.SAFE_METHODS else "write", None):
            require(request.user, needed)
        return True


class Paging(pagination.PageNumberPagination):
    page_size = 100
    max_page_size = 1000
    page_size_query_param = "page_size"


class AlwaysJson(negotiation.DefaultContentNegotiation):
    """A download's format is in its address, whatever the client says that it accepts."""

    def select_renderer(
        self, request: Request, renderers: Iterable[Any], format_suffix: str | None = None
    ) -> tuple[Any, str]:
        renderer = next(iter(renderers))
        return renderer, renderer.media_type


def explain_refusal(error: Exception, context: dict[str, Any]) -> Response | None:
    from rest_framework.views import exception_handler  # which imports this module, through the settings

    if isinstance(error, RequestDataTooBig):
        error = Refusal("The request is larger than 20 MB. Send it in parts.")
    if not isinstance(error, Refusal):
        return exception_handler(error, context)
    headers = {"Retry-After": str(lockout.PAUSE.seconds)} if isinstance(error, LockedOut) else None
    return Response({"detail": str(error), "problems": error.problems}, status=error.status, headers=headers)
