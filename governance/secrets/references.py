"""Reads references to secrets that are kept elsewhere: `env:VARIABLE` and `keyvault:URL`."""

import os
import re
from dataclasses import replace

from governance.errors import Refusal
from governance.secrets.vault import EXAMPLE, VaultSecret


def is_reference(secret: str) -> bool:
    return secret.startswith(("env:", "keyvault:"))


def _parse(reference: str) -> VaultSecret | str:
    kind, _, rest = reference.strip().partition(":")
    if kind == "env":
        if not re.fullmatch(r"MASKGOV_SECRET_[A-Z0-9_]+", rest):
            raise Refusal("A secret may refer only to a variable named like env:MASKGOV_SECRET_PROD.")
        return rest
    secret = VaultSecret.at(rest) if kind == "keyvault" else None
    if not secret:
        raise Refusal(f"A reference must look like {EXAMPLE}, with or without a version, or env:MASKGOV_SECRET_PROD.")
    return secret


def checked(reference: str) -> str:
    """Return the reference in its canonical spelling, or refuse it if it is malformed or its vault is not allowed."""
    place = _parse(reference)
    if isinstance(place, str):
        return f"env:{place}"
    place.check_listed()
    return str(place)


def secret_named_by(reference: str) -> str:
    """Return the reference without its version, so that all versions of a secret have one name."""
    place = _parse(reference)
    return f"env:{place}" if isinstance(place, str) else str(replace(place, version=""))


def fetch(reference: str) -> str:
    """Return the secret without checking for a tie. A reference that a user gave must go through `sealing.unseal`."""
    place = _parse(reference)
    if isinstance(place, VaultSecret):
        return place.fetch()
    if place not in os.environ:
        raise Refusal(f"{place} is not set where maskgov runs. Set it and restart maskgov.")
    return os.environ[place]
