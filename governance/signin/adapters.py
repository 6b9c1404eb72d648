"""Fits django-allauth to maskgov's lock-out, sealed secrets and roles."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast

import requests
from allauth.account.adapter import DefaultAccountAdapter
from allauth.mfa.adapter import DefaultMFAAdapter
from allauth.socialaccount.adapter import DefaultSocialAccountAdapter
from django.conf import settings
from django.core.exceptions import ValidationError
from django.db.models import Field
from django.http import HttpRequest

from governance.audit.chain import audited, record
from governance.errors import Forbidden, LockedOut
from governance.models import User
from governance.secrets.sealing import seal, unseal
from governance.services import save_user
from governance.signin import lockout, provider


@contextmanager
def guarded(secret: str, name: str) -> Iterator[None]:
    """Count a try at a secret, and clear the count if the check inside the block passes."""
    try:
        lockout.count_attempt(secret, name)
    except LockedOut as refusal:
        raise ValidationError(str(refusal)) from None
    yield
    lockout.forgive(secret, name)


AUTHENTICATOR_PURPOSE = "authenticator"


class AccountAdapter(DefaultAccountAdapter):
    def is_open_for_signup(self, request: HttpRequest) -> bool:
        return False

    def add_message(self, *args: Any, **kwargs: Any) -> None:
        """Show none of allauth's messages, because each page shows its own state."""

    def authenticate(self, request: HttpRequest, **credentials: Any) -> Any:
        with guarded("password", credentials.get("username", "")):
            if user := super().authenticate(request, **credentials):
                return user
            raise ValidationError("The user name or password is wrong.")


class MfaAdapter(DefaultMFAAdapter):
    def encrypt(self, text: str) -> str:
        return seal(text, purpose=AUTHENTICATOR_PURPOSE)

    def decrypt(self, encrypted_text: str) -> str:
        return unseal(encrypted_text, purpose=AUTHENTICATOR_PURPOSE)


class SingleSignOnAdapter(DefaultSocialAccountAdapter):
    def get_requests_session(self) -> requests.Session:
        return provider.ProviderSession()

    def pre_social_login(self, request: HttpRequest, sociallogin: Any) -> None:
        """The provider's groups decide the user's roles, at every log-in."""
        if sociallogin.state.get("process", "login") != "login":
            raise Forbidden("Single sign-on cannot be added to an account that has a password.")
        data = sociallogin.account.extra_data
        token = data.get("id_token", {})
        userinfo = data.get("userinfo", {})
        if token and userinfo and token.get("sub") != userinfo.get("sub"):
            raise Forbidden("The sign-on provider's answers are about two different people. Try again.")
        claims = token | userinfo
        roles = _roles_for(claims)
        known = sociallogin.user if sociallogin.is_existing else None
        email = str(claims.get("email") or "")
        name = known.username if known else str(claims.get("preferred_username") or email or claims["sub"])
        problem = "" if roles else "None of your groups has a role in maskgov. Ask to be added to one."
        with audited():
            if not _fits("username", name):
                problem = (
                    "A user name in maskgov has only letters, digits and @.+-_, so yours at the sign-on provider "
                    "cannot be used. Have its preferred_username changed."
                )
            elif not known and User.objects.filter(username__iexact=name).exists():
                problem = f"maskgov has another user named {name}. Log in with that account's password."
            elif known or roles:
                sociallogin.user = save_user(
                    actor=None,
                    username=name,
                    roles=roles,
                    is_active=not known or known.is_active,
                    may_preview=None,
                    full_name=str(claims.get("name") or "")[:150],
                    email=email if _fits("email", email) else "",
                )
                sociallogin.email_addresses = []
                sociallogin.save(request, connect=True)
            if problem:
                record("user.login_failed", actor=None, subject=f"user:{name[:150]}", reason=problem)
        if problem:
            raise Forbidden(problem)


def _fits(field_name: str, value: str) -> bool:
    try:
        cast("Field[str, str]", User._meta.get_field(field_name)).clean(value, None)
    except ValidationError:
        return False
    return True


def _roles_for(claims: dict[str, Any]) -> list[str]:
    groups: Any = claims.get(settings.MASKGOV_OIDC_GROUPS_CLAIM)
    if groups is None:  # a dotted name reaches inside, as for Keycloak's realm_access.roles
        groups = claims
        for part in settings.MASKGOV_OIDC_GROUPS_CLAIM.split("."):
            groups = groups.get(part) if isinstance(groups, dict) else None
    held = groups if isinstance(groups, list) else [groups]
    return [role for role, wanted in settings.MASKGOV_OIDC_GROUPS.items() if any(group in held for group in wanted)]
