"""Changes to masking keys."""

import secrets
from datetime import datetime

from django.utils import timezone
from pydantic import BaseModel, Field

from connections.models import NAME_PATTERN
from governance.audit.chain import audited, record
from governance.errors import Conflict, Refusal
from governance.models import User
from governance.roles import Permission, require
from governance.sealing import seal
from masking import keys
from rules.models.keys import DEFAULT_KEY, KEY_PURPOSE, MaskingKey


class KeySpec(BaseModel, frozen=True, extra="forbid"):
    name: str = Field(pattern=NAME_PATTERN, max_length=100)


def key_names() -> list[str]:
    return list(dict.fromkeys([DEFAULT_KEY, *MaskingKey.objects.values_list("name", flat=True)]))


def check_key_name(name: str) -> None:
    if name not in key_names():
        raise Refusal(f"There is no masking key {name}. Ask an admin to add it, or correct the name.")


@audited()
def key_in_use(name: str) -> MaskingKey:
    """The default key is made on first use."""
    check_key_name(name)
    return MaskingKey.objects.in_use().filter(name=name).first() or _generate(name, None)


@audited()
def create_key(*, actor: User, spec: KeySpec) -> MaskingKey:
    require(actor, Permission.MANAGE_KEYS)
    if MaskingKey.objects.filter(name=spec.name).exists():
        raise Conflict(f"There is a key {spec.name} already. Rotate it, or choose another name.")
    return _generate(spec.name, actor)


@audited()
def rotate_key(*, actor: User, key: MaskingKey) -> MaskingKey:
    """Return the key that takes its name. The old one is kept, and masks nothing more."""
    retire_key(actor=actor, key=key)
    return _generate(key.name, actor)


def retire_key(*, actor: User, key: MaskingKey) -> None:
    require(actor, Permission.MANAGE_KEYS)
    if not MaskingKey.objects.in_use().filter(pk=key.pk).update(retired_at=timezone.now()):
        raise Conflict("This key is retired already.")
    record("maskingkey.retired", actor=actor, subject=key, key_id=key.fingerprint)


def store_key(name: str, key: keys.MaskingKey, retired_at: datetime | None = None) -> MaskingKey:
    sealed = seal(key.secret.hex(), purpose=KEY_PURPOSE)
    return MaskingKey.objects.create(
        name=name, fingerprint=key.fingerprint, sealed_secret=sealed, retired_at=retired_at
    )


def _generate(name: str, actor: User | None) -> MaskingKey:
    key = store_key(name, keys.MaskingKey(secrets.token_bytes(keys.KEY_BYTES)))
    record("maskingkey.created", actor=actor, subject=key, key_id=key.fingerprint)
    return key
