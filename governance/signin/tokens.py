"""Issues, revokes and recognises API tokens. They are made by their own user, stored hashed, and always expire."""

import hashlib
import hmac
import re
import secrets
from datetime import datetime, timedelta

from django.utils import timezone

from governance.audit.chain import audited, record, timestamp
from governance.errors import Conflict, Forbidden, Refusal
from governance.models import Token, User
from governance.roles import Permission, may
from governance.signin import lockout

USUAL_DAYS = 90
MOST_DAYS = 365
_FORM = re.compile(r"mg_([0-9a-f]{16})_[0-9a-f]{48}")
_MOST_UNKNOWN_TOKENS = 20


@audited()
def issue_token(
    *, user: User, name: str, days: int = USUAL_DAYS, not_after: datetime | None = None
) -> tuple[Token, str]:
    """Return the token's record and its text, which is not stored."""
    if not 1 <= days <= MOST_DAYS:
        raise Refusal(f"A token lasts from 1 to {MOST_DAYS} days.")
    public_id = secrets.token_hex(8)
    expires_at = timezone.now() + timedelta(days=days)
    text = f"mg_{public_id}_{secrets.token_hex(24)}"
    token = Token.objects.create(
        user=user,
        name=name,
        public_id=public_id,
        digest=_digest(text),
        expires_at=min(expires_at, not_after or expires_at),
    )
    record("token.issued", actor=user, subject=token, user=user.username, expires=timestamp(token.expires_at))
    return token, text


@audited()
def revoke_token(*, actor: User | None, token: Token, reason: str = "") -> None:
    """Revoke a token. Without an actor, the operator at the server's shell is doing it."""
    if actor and actor != token.user and not may(actor, Permission.MANAGE_USERS):
        raise Forbidden("Only its owner or an admin can revoke a token.")
    deleted, _ = Token.objects.filter(pk=token.pk).delete()
    if not deleted:
        raise Conflict("This token has been revoked already.")
    why = {"reason": reason} if reason else {}
    record("token.revoked", actor=actor, subject=token, user=token.user.username, **why)


def recognise(text: str, address: str) -> Token:
    """Return the token with this text, or refuse.

    Wrong guesses lock the token that they aim at. A locked address, which clients may share, blocks no good token.
    """
    form = _FORM.fullmatch(text)
    token = Token.objects.select_related("user").filter(public_id=form[1]).first() if form else None
    if token and lockout.is_locked("token", token.public_id):
        raise lockout.locked_out()
    if not token or not hmac.compare_digest(token.digest, _digest(text)):
        if token:
            lockout.count_attempt("token", token.public_id)
        else:
            lockout.count_attempt("tokens", address, most=_MOST_UNKNOWN_TOKENS)
        record("token.refused", actor=None, subject=token or "unknown token", address=address)
        raise Refusal("This token is unknown or revoked.")
    now = timezone.now()
    if token.expires_at <= now:
        raise Refusal("This token has expired. Make a new one under API tokens.")
    if not token.user.is_active:
        raise Refusal("This token's user is switched off.")
    if not token.last_used_at or now - token.last_used_at > timedelta(minutes=5):
        Token.objects.filter(pk=token.pk).update(last_used_at=now)
    return token


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
