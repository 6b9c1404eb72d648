"""Puts log-ins, failed log-ins and log-outs in the audit trail."""

from typing import Any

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
