"""Signs events and checkpoints, with keys that are derived from the installation's audit key."""

import hashlib
import hmac
from typing import Any

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from django.conf import settings

from governance.canonical import canonical_json


def _derive(purpose: bytes) -> bytes:
    return hmac.digest(settings.MASKGOV_AUDIT_KEY.encode(), purpose, "sha256")


def _signing_key() -> Ed25519PrivateKey:
    return Ed25519PrivateKey.from_private_bytes(_derive(b"signing"))


def key_fingerprint() -> str:
    return _derive(b"fingerprint")[:8].hex()


def public_key() -> str:
    return _signing_key().public_key().public_bytes_raw().hex()


def mac_of(event: dict[str, Any]) -> str:
    content = {field: value for field, value in event.items() if field != "mac"}
    return hmac.new(_derive(b"chain"), canonical_json(content).encode(), hashlib.sha256).hexdigest()


def signed(content: dict[str, Any]) -> dict[str, Any]:
    content = {**content, "public_key": public_key()}
    return {**content, "signature": _signing_key().sign(canonical_json(content).encode()).hex()}
