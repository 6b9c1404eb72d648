"""Changes to users and their tokens."""

import hashlib
import secrets
from collections.abc import Iterable

from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import ValidationError

from governance.audit.chain import audited, record
from governance.edits import record_change
from governance.errors import Forbidden, Refusal
from governance.models import Token, User
from governance.roles import Permission, Role, require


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
) -> User:
    """Create or change a user. Without an actor, this is the operator at the server's shell."""
    if actor:
        require(actor, Permission.MANAGE_USERS)
    user = User.objects.filter(username=username).first() or User(username=username)
    before = user.audited_state() if user.pk else None
    wanted = [role.value for role in Role if role in set(roles)]
    if actor == user and (wanted != user.roles or not is_active):
        raise Forbidden("You cannot change your own roles or switch yourself off. Ask another admin.")
    if not user.pk and User.objects.filter(username__iexact=username).exists():
        raise Refusal(f"There is already a user named {username}, in other letter case.")
    user.roles, user.full_name, user.email, user.is_active = wanted, full_name, email, is_active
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
def issue_token(*, user: User, name: str) -> tuple[Token, str]:
    """Return the token's record and its text, which is not stored."""
    text = f"mg_{secrets.token_hex(24)}"
    token = Token.objects.create(user=user, name=name, digest=_digest(text))
    record("token.issued", actor=user, subject=token, user=user.username)
    return token, text


@audited()
def revoke_token(*, actor: User, token: Token) -> None:
    if token.user != actor:
        raise Forbidden("Only its owner can revoke a token. An admin can switch the user off.")
    record("token.revoked", actor=actor, subject=token, user=actor.username)
    token.delete()


def user_with_token(text: str) -> User | None:
    return User.objects.filter(tokens__digest=_digest(text), is_active=True).first()


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
