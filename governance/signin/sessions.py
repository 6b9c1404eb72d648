"""Ends sessions that are idle or old, and holds back those that lack a required second factor."""

import time
from typing import Any

from allauth.mfa.utils import is_mfa_enabled
from django.conf import settings
from django.contrib import auth, messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.deprecation import MiddlewareMixin

_NOTED_EVERY_SECONDS = 30


class SessionRules(MiddlewareMixin):
    def process_view(self, request: HttpRequest, *_: Any) -> HttpResponse | None:
        if not request.user.is_authenticated:
            return None
        now = time.time()
        began = request.session.setdefault("began", now)
        seen = request.session.setdefault("seen", now)
        if now - began > settings.SESSION_COOKIE_AGE or now - seen > settings.MASKGOV_IDLE_MINUTES * 60:
            auth.logout(request)
            messages.info(request, "Your session has ended. Log in again.")
            return None
        # A page that follows a run's progress by itself is no sign of a person.
        if now - seen > _NOTED_EVERY_SECONDS and "X-Background" not in request.headers:
            request.session["seen"] = now
        is_held_back = settings.MASKGOV_REQUIRE_TOTP and not request.path.startswith(("/accounts/", "/admin/logout/"))
        if is_held_back and request.user.has_usable_password() and not is_mfa_enabled(request.user):
            return redirect("mfa_activate_totp")
        return None
