"""Backs up and restores the masking keys, in a file that needs only its passphrase and not the master key."""

import os
from datetime import datetime
from typing import Literal

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.kdf.scrypt import Scrypt
from pydantic import BaseModel, TypeAdapter

from governance.audit.chain import audited, record
from governance.errors import Refusal
from governance.models import User
from governance.roles import Permission, require
from governance.secrets.references import is_reference
from governance.secrets.sealing import seal
from governance.secrets.ties import reserve_for_keys
from rules.keys.services import retire_key
from rules.models.keys import KEY_PURPOSE, MaskingKey, key_from

SHORTEST_PASSPHRASE = 16


class _File(BaseModel, ser_json_bytes="base64", val_json_bytes="base64"):
    format: Literal["maskgov keys 1"]
    salt: bytes
    nonce: bytes
    keys: bytes


class _Key(BaseModel):
    name: str
    secret: str
    """For a key that is kept in a vault, this is only the reference to it."""
    key_id: str = ""
    retired_at: datetime | None


_KEYS = TypeAdapter(list[_Key])


def _cipher(passphrase: str, salt: bytes) -> AESGCM:
    return AESGCM(Scrypt(salt, 32, n=2**17, r=8, p=1).derive(passphrase.encode()))


def back_up_keys(*, actor: User, passphrase: str) -> bytes:
    require(actor, Permission.MANAGE_KEYS)
    if len(passphrase) < SHORTEST_PASSPHRASE:
        raise Refusal(f"The passphrase needs at least {SHORTEST_PASSPHRASE} characters.")
    stored = list(MaskingKey.objects.order_by("id"))
    if not stored:
        raise Refusal("There is no masking key yet. The first plan makes one.")
    plain = _KEYS.dump_json([*map(_saved, stored)])
    salt = os.urandom(16)
    nonce = os.urandom(12)
    file = _File(
        format="maskgov keys 1", salt=salt, nonce=nonce, keys=_cipher(passphrase, salt).encrypt(nonce, plain, None)
    )
    with audited():
        record("maskingkey.backed_up", actor=actor, subject="keys", key_ids=[key.fingerprint for key in stored])
    return file.model_dump_json(indent=1).encode()


def restore_keys(*, actor: User, content: bytes, passphrase: str) -> list[str]:
    """Restore the keys of a backup, and return a sentence on what became of each. No key is ever removed."""
    require(actor, Permission.MANAGE_KEYS)
    try:
        file = _File.model_validate_json(content)
        saved = _KEYS.validate_json(_cipher(passphrase, file.salt).decrypt(file.nonce, file.keys, None))
    except InvalidTag:
        raise Refusal("The passphrase is wrong, or the backup is damaged.") from None
    except ValueError:
        raise Refusal("This is not a backup of masking keys. Give a file that backup_keys wrote.") from None
    with audited():
        return [_restore(actor, key) for key in saved]


def _saved(key: MaskingKey) -> _Key:
    secret = key.reference or key.open().secret.hex()
    return _Key(name=key.name, secret=secret, key_id=key.fingerprint, retired_at=key.retired_at)


def _restore(actor: User, saved: _Key) -> str:
    if is_reference(saved.secret):
        reserve_for_keys(saved.secret)
        key_id = saved.key_id
        sealed = saved.secret
    else:
        key_id = key_from(saved.secret).fingerprint
        sealed = seal(saved.secret, purpose=KEY_PURPOSE)
    stored = MaskingKey.objects.filter(fingerprint=key_id).first()
    outcome = "restored"
    if stored and (stored.reference or is_reference(sealed)):
        outcome = "known already"
    elif stored:
        stored.sealed_secret = sealed
        outcome = "known already, and sealed again"
        stored.save(update_fields=["sealed_secret"])
    else:
        if not saved.retired_at and (other := MaskingKey.objects.in_use().filter(name=saved.name).first()):
            retire_key(actor=actor, key=other)
            outcome += f" in place of {other.fingerprint}, which is now retired"
        stored = MaskingKey.objects.create(
            name=saved.name, fingerprint=key_id, sealed_secret=sealed, retired_at=saved.retired_at
        )
    record("maskingkey.restored", actor=actor, subject=stored, key_id=key_id)
    return f"{saved.name} ({key_id}): {outcome}."
