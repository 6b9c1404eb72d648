"""Checks a signature against a public key. That needs no installation."""

from typing import Any

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from governance.canonical import canonical_json


def is_signed_by(key: str, document: dict[str, Any]) -> bool:
    content = {field: value for field, value in document.items() if field != "signature"}
    try:
        verifier = Ed25519PublicKey.from_public_bytes(bytes.fromhex(key))
        verifier.verify(bytes.fromhex(str(document.get("signature"))), canonical_json(content).encode())
    except (InvalidSignature, ValueError):
        return False
    return True
