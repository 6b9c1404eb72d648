"""A log-in trades an API token for a session, which never outlives it."""

import hashlib
import secrets
from datetime import timedelta

from django.utils import timezone

from governance.audit.chain import audited, record
from governance.errors import LockedOut, Refusal
from governance.roles import Permission, require
from governance.signin import tokens
from runs.delphix.server.models import EngineSession

LIFETIME = timedelta(hours=24)
"""Data Factory's template polls for up to 12 hours, and never logs in again."""


class NotLoggedIn(Refusal):
    status = 401


def log_in(username: str, password: str, address: str) -> str:
    """Return the session's text, which is not stored."""
    try:
        token = tokens.recognise(password.strip(), address)
    except LockedOut:
        raise
    except Refusal as refusal:
        raise NotLoggedIn(f"The password must be one of the user's API tokens. {refusal}") from None
    if not username.strip() or not token.user.is_named(username.strip()):
        record("token.refused", actor=None, subject=token, address=address)
        raise NotLoggedIn("This API token belongs to another user. Correct the user name.")
    require(token.user, Permission.EXPLORE_API)
    text = secrets.token_hex(32)
    now = timezone.now()
    with audited():
        EngineSession.objects.filter(expires_at__lte=now).delete()
        EngineSession.objects.create(
            digest=_digest(text), token=token, expires_at=min(now + LIFETIME, token.expires_at)
        )
        record("user.logged_in", actor=token.user, subject=token.user, address=address, token=token.name)
    return text


def session_of(text: str) -> EngineSession:
    """Return the live session with this text.

    Tries are not counted: a session cannot be guessed, and polling must never be locked out.
    """
    now = timezone.now()
    live = EngineSession.objects.filter(expires_at__gt=now, token__expires_at__gt=now, token__user__is_active=True)
    if session := live.select_related("token__user").filter(digest=_digest(text)).first():
        return session
    raise NotLoggedIn("The session is unknown or has ended. Log in, and send its answer as the Authorization header.")


@audited()
def log_out(session: EngineSession) -> None:
    record("user.logged_out", actor=session.token.user, subject=session.token.user, token=session.token.name)
    session.delete()


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
