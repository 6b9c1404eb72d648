"""Talks to the single sign-on provider, and says what is wrong when that fails."""

import logging
from collections.abc import Callable
from functools import partial, wraps
from typing import Any

import requests
from django.http import HttpRequest, HttpResponse

from governance.errors import Refusal
from governance.time_limit import in_time, socket_seconds, too_slow

logger = logging.getLogger(__name__)
View = Callable[..., HttpResponse]
_NAME = "The sign-on provider"


class ProviderSession(requests.Session):
    """This session raises refusals, because allauth would show the same page for every error of `requests`."""

    def request(self, *args: Any, **kwargs: Any) -> requests.Response:
        kwargs["timeout"] = socket_seconds()
        try:
            answer = in_time(partial(super().request, *args, **kwargs))
        except TimeoutError:
            raise Refusal(f"{too_slow(_NAME)} Try again later.") from None
        except OSError as error:
            raise Refusal(
                f"{_NAME} did not answer ({type(error).__name__}). Try again, or have MASKGOV_OIDC_URL checked."
            ) from None
        if not answer.ok:
            suspect = "maskgov's client id and secret" if answer.status_code in (400, 401) else "MASKGOV_OIDC_URL"
            raise Refusal(f"{_NAME} answered {answer.status_code}. Try again, or have {suspect} checked.")
        return answer


def explaining(view: View) -> View:
    """Wrap a view of allauth, which takes the shape of the provider's answers on trust."""

    @wraps(view)
    def explained(request: HttpRequest, **route: Any) -> HttpResponse:
        try:
            return view(request, **route)
        except (KeyError, TypeError, AttributeError, ValueError):
            logger.exception("The sign-on provider's answer could not be used.")
            raise Refusal(f"{_NAME} does not answer as OpenID Connect says. Have MASKGOV_OIDC_URL checked.") from None

    return explained
