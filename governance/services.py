"""Changes to users."""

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
from governance.signin import lockout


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
    user.roles, user.full_name, user.email, user.is_active = wanted, full_name, email, is_active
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
    return user


def random_password() -> str:
    return secrets.token_hex(8)


@audited()
def restore_access(*, actor: User | None, user: User) -> None:
    """For someone who is locked out or has lost their authenticator."""
    if actor:
        require(actor, Permission.MANAGE_USERS)
    if actor == user:
        raise Forbidden("Change your own two-factor log-in on its page, which asks who you are.")
    lockout.release(user)
    removed, _ = Authenticator.objects.filter(user=user).delete()
    record("user.access_restored", actor=actor, subject=user, two_factor_removed=bool(removed))
