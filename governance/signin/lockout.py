"""Locks out those who guess secrets. The counts are in the database, so they hold across processes and restarts."""

from collections.abc import Iterable
from datetime import timedelta

from django.db.models import F, QuerySet
from django.utils import timezone
from django.utils.crypto import salted_hmac

from governance.audit.chain import audited, record
from governance.errors import LockedOut
from governance.models import Attempts, Token, User

MOST_TRIES = 5
PAUSE = timedelta(minutes=15)
_USERS_SECRETS = ("password", "code")


def _key(secret: str, name: str) -> str:
    """Return the counter's key, which is hashed because people type passwords into the name field."""
    return salted_hmac("lockout", f"{secret}:{name.casefold()}", algorithm="sha256").hexdigest()


def count_attempt(secret: str, name: str, *, most: int = MOST_TRIES) -> None:
    """Count a try, or refuse it. Call it before the secret is checked, so that simultaneous guesses all count."""
    now = timezone.now()
    subject = _key(secret, name)
    attempts = Attempts.objects.filter(subject=subject)
    Attempts.objects.filter(last_at__lt=now - PAUSE).delete()
    # It goes round again only if a successful log-in deletes the row in between.
    while not attempts.filter(count__gte=most).exists():
        Attempts.objects.bulk_create([Attempts(subject=subject, last_at=now)], ignore_conflicts=True)
        if attempts.filter(count__lt=most).update(count=F("count") + 1, last_at=now):
            return
    _record_lockout(secret, name, unrecorded=attempts.filter(count=most))
    raise locked_out()


def _record_lockout(secret: str, name: str, *, unrecorded: QuerySet[Attempts]) -> None:
    """Only the first refused try is counted and recorded, so the later ones take no lock."""
    if not unrecorded.exists():
        return
    with audited():
        if unrecorded.update(count=F("count") + 1):
            user = User.objects.filter(username__iexact=name).first() if secret in _USERS_SECRETS else None
            record("user.locked_out", actor=None, subject=user or "unknown user", guessing=secret)


def locked_out() -> LockedOut:
    return LockedOut(
        f"Too many wrong tries. Wait {PAUSE.seconds // 60} minutes, or ask an admin to restore your access."
    )


def forgive(secret: str, name: str) -> None:
    Attempts.objects.filter(subject=_key(secret, name)).delete()


def _locked() -> QuerySet[Attempts]:
    return Attempts.objects.filter(last_at__gte=timezone.now() - PAUSE, count__gte=MOST_TRIES)


def is_locked(secret: str, name: str) -> bool:
    return _locked().filter(subject=_key(secret, name)).exists()


def locked_out_among(users: Iterable[User]) -> list[User]:
    locked = set(_locked().values_list("subject", flat=True))
    if not locked:
        return []
    tokens = Token.objects.values_list("user", "public_id")
    with_locked_token = {user for user, public_id in tokens if _key("token", public_id) in locked}
    return [
        user
        for user in users
        if user.pk in with_locked_token or any(_key(secret, user.username) in locked for secret in _USERS_SECRETS)
    ]


def release(user: User) -> None:
    for secret in _USERS_SECRETS:
        forgive(secret, user.username)
    for token in user.tokens.all():
        forgive("token", token.public_id)
