"""Puts log-ins, failed log-ins, log-outs and changes to authenticators in the audit trail."""

from typing import Any

from allauth.mfa import signals as mfa_signals
from django.contrib.auth import signals
from django.dispatch import receiver
from django.http import HttpRequest

from governance.audit.chain import record
from governance.models import User


@receiver(signals.user_logged_in)
def record_login(request: HttpRequest, user: User, **_: Any) -> None:
    record("user.logged_in", actor=user, subject=user, address=request.META.get("REMOTE_ADDR", ""))


@receiver(signals.user_logged_out)
def record_logout(user: User | None, **_: Any) -> None:
    if user:
        record("user.logged_out", actor=user, subject=user)


@receiver(signals.user_login_failed)
def record_failure(credentials: dict[str, Any], request: HttpRequest | None = None, **_: Any) -> None:
    # People type passwords into the name field, so only a name that we know is recorded.
    subject = User.objects.filter(username=credentials.get("username")).first() or "unknown user"
    record(
        "user.login_failed", actor=None, subject=subject, address=request.META.get("REMOTE_ADDR", "") if request else ""
    )


@receiver(mfa_signals.authentication_failed)
def record_wrong_code(request: HttpRequest, user: User, **_: Any) -> None:
    record("user.code_failed", actor=None, subject=user, address=request.META.get("REMOTE_ADDR", ""))


@receiver([mfa_signals.authenticator_added, mfa_signals.authenticator_removed, mfa_signals.authenticator_reset])
def record_authenticator(signal: object, user: User, authenticator: Any, **_: Any) -> None:
    happened = "removed" if signal is mfa_signals.authenticator_removed else "set"
    record(f"user.{authenticator.type}_{happened}", actor=user, subject=user)
