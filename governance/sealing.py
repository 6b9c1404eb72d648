"""Encrypts secrets under the master key, which is never in the database."""

import base64
import hmac
import os
import re

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from django.conf import settings

from governance.errors import Refusal

_FORMAT = "v1:"
_NONCE_BYTES = 12
_REFERENCE = re.compile(r"env:(MASKGOV_SECRET_[A-Z0-9_]+)")


def is_reference(secret: str) -> bool:
    return secret.startswith("env:")


def seal(secret: str, *, purpose: str, master_key: str = "") -> str:
    """A reference is stored as it is. A sealed secret opens only for the same purpose."""
    if is_reference(secret):
        if not _REFERENCE.fullmatch(secret):
            raise Refusal("A secret may refer only to a variable named like env:MASKGOV_SECRET_PROD.")
        return secret
    nonce = os.urandom(_NONCE_BYTES)
    return (
        _FORMAT
        + base64.b64encode(nonce + _cipher(master_key).encrypt(nonce, secret.encode(), purpose.encode())).decode()
    )


def unseal(sealed: str, *, purpose: str, master_key: str = "") -> str:
    if reference := _REFERENCE.fullmatch(sealed):
        if reference[1] not in os.environ:
            raise Refusal(f"{reference[1]} is not set where maskgov runs. Set it and restart maskgov.")
        return os.environ[reference[1]]
    data = base64.b64decode(sealed.removeprefix(_FORMAT))
    try:
        return _cipher(master_key).decrypt(data[:_NONCE_BYTES], data[_NONCE_BYTES:], purpose.encode()).decode()
    except InvalidTag:
        raise Refusal(
            "A stored secret does not open with this master key. Restore keys/master.key from your backup."
        ) from None


def reseal(sealed: str, new_key: str, *, purpose: str) -> str:
    """One that is under the new key already, after an interrupted rotation, stays."""
    if is_reference(sealed):
        return sealed
    try:
        unseal(sealed, purpose=purpose, master_key=new_key)
    except Refusal:
        return seal(unseal(sealed, purpose=purpose), purpose=purpose, master_key=new_key)
    return sealed


def _cipher(master_key: str) -> AESGCM:
    return AESGCM(hmac.digest((master_key or settings.MASKGOV_MASTER_KEY).encode(), b"sealing", "sha256"))
