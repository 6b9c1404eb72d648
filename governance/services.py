"""Creates and changes users, and restores their access."""

import secrets
from collections.abc import Iterable

from allauth.mfa.models import Authenticator
from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import ValidationError

from governance.audit.chain import audited, record
from governance.edits import record_change
from governance.errors import Forbidden, Refusal
from governance.models import User
from governance.roles import Permission, Role, require
from governance.signin import lockout, tokens


@audited()
def save_user(
    *,
    actor: User | None,
    username: str,
    roles: Iterable[str],
    full_name: str = "",
    email: str = "",
    is_active: bool = True,
    password: str = "",
    may_preview: bool | None = None,
) -> User:
    """Create or change a user. Without an actor, this is the operator at the server's shell."""
    if actor:
        require(actor, Permission.MANAGE_USERS)
    user = User.objects.filter(username=username).first() or User(username=username)
    before = user.audited_state() if user.pk else None
    wanted = [role.value for role in Role if role in set(roles)]
    may_preview = user.may_preview if may_preview is None else may_preview
    if actor == user and (wanted != user.roles or may_preview != user.may_preview or not is_active):
        raise Forbidden("You cannot change your own roles or switch yourself off. Ask another admin.")
    if not user.pk and User.objects.filter(username__iexact=username).exists():
        raise Refusal(f"There is already a user named {username}, in other letter case.")
    if actor and not user.pk and not password:
        raise Refusal("A new user needs a password. Those who use single sign-on are added at their first log-in.")
    ending = _why_access_ends(user, is_active=is_active, password=password)
    if ending:
        user.session_version += 1
    user.roles = wanted
    user.full_name = full_name
    user.email = email
    user.is_active = is_active
    user.may_preview = may_preview
    try:
        if password:
            validate_password(password, user)
            user.set_password(password)
        elif not user.pk:
            user.set_unusable_password()
        user.full_clean()
    except ValidationError as error:
        raise Refusal(*error.messages) from None
    user.save()
    record_change(user, actor=actor, before=before, after=user.audited_state(), inputs=[])
    if password and before:
        record("user.password_changed", actor=actor, subject=user)
    if ending:
        for token in user.tokens.all():
            tokens.revoke_token(actor=actor, token=token, reason=ending)
    return user


def _why_access_ends(user: User, *, is_active: bool, password: str) -> str:
    """Return why the change ends the user's sessions and tokens, or "" if they outlast it."""
    if not user.pk:
        return ""
    # Switching on counts too: an older release left the tokens of those whom it switched off.
    if is_active != user.is_active:
        return "The user was switched off."
    return "The user's password was reset." if password else ""


def random_password() -> str:
    return secrets.token_hex(8)


@audited()
def restore_access(*, actor: User | None, user: User, remove_authenticator: bool = False) -> None:
    """End a lock-out. Anyone can cause one by guessing, so the second factor stays unless it is said to be lost."""
    if actor:
        require(actor, Permission.MANAGE_USERS)
    if actor == user and remove_authenticator:
        raise Forbidden("Change your own two-factor log-in on its page, which asks who you are.")
    if actor == user:
        raise Forbidden("You cannot end your own lock-out. Wait for it to pass, or ask another admin.")
    lockout.release(user)
    removed = 0
    if remove_authenticator:
        removed, _ = Authenticator.objects.filter(user=user).delete()
    record("user.access_restored", actor=actor, subject=user, two_factor_removed=bool(removed))
