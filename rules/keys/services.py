"""Creates, rotates and retires masking keys."""

import secrets

from django.dispatch import Signal
from django.utils import timezone
from pydantic import BaseModel, Field

from connections.names import NAME_PATTERN
from governance.audit.chain import audited, record
from governance.errors import Conflict, Refusal
from governance.models import User
from governance.roles import Permission, require
from governance.secrets import references
from governance.secrets.sealing import seal
from governance.secrets.ties import reserve_for_keys
from masking import keys
from masking.keys import DEFAULT_KEY
from rules.models.keys import KEY_PURPOSE, MaskingKey, key_from

# Each is sent with `key` and `actor` inside the change's transaction, so that the key's plans change with it.
key_retired = Signal()
key_restored = Signal()


class Rotation(BaseModel, frozen=True, extra="forbid", str_strip_whitespace=True):
    reference: str = Field(
        default="", max_length=1000, description="keyvault:URL of a secret that holds the key. By default, one is made."
    )


class KeySpec(Rotation, frozen=True):
    name: str = Field(pattern=NAME_PATTERN, max_length=100)


def key_names() -> list[str]:
    return list(dict.fromkeys([DEFAULT_KEY, *MaskingKey.objects.values_list("name", flat=True)]))


def check_key_name(name: str) -> None:
    if name not in key_names():
        raise Refusal(f"There is no masking key {name}. Ask an admin to add it, or correct the name.")


def key_in_use(name: str) -> MaskingKey:
    """Return the current key of this name.

    The default key is made on first use. If a key's secret has changed in the vault, a new key takes its place.
    """
    with audited():
        check_key_name(name)
        key = MaskingKey.objects.in_use().filter(name=name).first() or _generate(name, None)
    if not key.reference:
        return key
    fingerprint = _fingerprint_at(key.reference)
    if fingerprint == key.fingerprint:
        return key
    with audited():
        current = MaskingKey.objects.in_use().get(name=name)
        return _use_vault_secret(name, key.reference, fingerprint, None) if current == key else current


def create_key(*, actor: User, spec: KeySpec) -> MaskingKey:
    require(actor, Permission.MANAGE_KEYS)
    fingerprint = spec.reference and _fingerprint_at(spec.reference)
    with audited():
        if MaskingKey.objects.filter(name=spec.name).exists():
            raise Conflict(f"There is a key {spec.name} already. Rotate it, or choose another name.")
        return (
            _use_vault_secret(spec.name, spec.reference, fingerprint, actor)
            if fingerprint
            else _generate(spec.name, actor)
        )


def rotate_key(*, actor: User, key: MaskingKey, reference: str = "") -> MaskingKey:
    """Replace a key, and return the new key of its name. The old one is kept, but masks nothing more."""
    require(actor, Permission.MANAGE_KEYS)
    if key.reference and not reference:
        raise Refusal(f"This key is kept at {key.reference}. Change it there, or give another reference.")
    fingerprint = reference and _fingerprint_at(reference)
    with audited():
        if not MaskingKey.objects.in_use().filter(pk=key.pk).exists():
            raise Conflict("This key is retired already.")
        if fingerprint:
            return _use_vault_secret(key.name, reference, fingerprint, actor)
        retire_key(actor=actor, key=key)
        return _generate(key.name, actor)


def _fingerprint_at(reference: str) -> str:
    return key_from(references.fetch(reference)).fingerprint


def _use_vault_secret(name: str, reference: str, fingerprint: str, actor: User | None) -> MaskingKey:
    """Make the secret at `reference` the current key of this name.

    If the name had that secret before, its retired key is restored, so that a mistake in the vault can be undone.
    """
    key = MaskingKey.objects.filter(fingerprint=fingerprint).first() or MaskingKey(name=name, fingerprint=fingerprint)
    if key.name != name:
        raise Refusal(f"That secret is the masking key {key} already. Give each key a secret of its own.")
    reserve_for_keys(reference)
    if old := MaskingKey.objects.in_use().filter(name=name).exclude(fingerprint=fingerprint).first():
        retire_key(actor=actor, key=old)
    happened = "restored" if key.pk else "created"
    key.sealed_secret = references.checked(reference)
    key.retired_at = None
    key.save()
    record(f"maskingkey.{happened}", actor=actor, subject=key, key_id=fingerprint, reference=key.reference)
    if happened == "restored":
        key_restored.send(MaskingKey, key=key, actor=actor)
    return key


@audited()
def retire_key(*, actor: User | None, key: MaskingKey) -> None:
    if actor:
        require(actor, Permission.MANAGE_KEYS)
    if not MaskingKey.objects.in_use().filter(pk=key.pk).update(retired_at=timezone.now()):
        raise Conflict("This key is retired already.")
    record("maskingkey.retired", actor=actor, subject=key, key_id=key.fingerprint)
    key_retired.send(MaskingKey, key=key, actor=actor)


def _generate(name: str, actor: User | None) -> MaskingKey:
    secret = secrets.token_hex(keys.KEY_BYTES)
    key = MaskingKey.objects.create(
        name=name, fingerprint=key_from(secret).fingerprint, sealed_secret=seal(secret, purpose=KEY_PURPOSE)
    )
    record("maskingkey.created", actor=actor, subject=key, key_id=key.fingerprint)
    return key
