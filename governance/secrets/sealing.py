"""Encrypts secrets under the master key, which is never in the database."""

import base64
import hmac
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from django.conf import settings

from governance.errors import Problems, Refusal, collecting
from governance.secrets import references, ties
from governance.secrets.references import is_reference

_FORMAT = "v1:"
_NONCE_BYTES = 12
_SHORTEST_KEY = 32
_answers: ContextVar[dict[str, str | Refusal]] = ContextVar("answers")
"""This holds, by reference, the secrets and refusals that `fetched_ahead` got."""


def seal(secret: str, *, purpose: str, master_key: str = "") -> str:
    """Return what to store for a secret: a reference as it is, or else a ciphertext that opens only for `purpose`."""
    if is_reference(secret):
        ties.check_holds_no_key(secret)
        return references.checked(secret)
    nonce = os.urandom(_NONCE_BYTES)
    return (
        _FORMAT
        + base64.b64encode(nonce + _cipher(master_key).encrypt(nonce, secret.encode(), purpose.encode())).decode()
    )


def unseal(sealed: str, *, purpose: str, server: str = "", master_key: str = "") -> str:
    """Return the secret. A reference must be tied to `server` or, if none is given, to the purpose."""
    if is_reference(sealed):
        ties.check_tie(sealed, server or f"@{purpose}")
        answer = _answers.get({}).get(sealed)
        if isinstance(answer, Refusal):
            raise answer
        return references.fetch(sealed) if answer is None else answer
    data = base64.b64decode(sealed.removeprefix(_FORMAT))
    try:
        return _cipher(master_key).decrypt(data[:_NONCE_BYTES], data[_NONCE_BYTES:], purpose.encode()).decode()
    except InvalidTag:
        way_out = (
            "Name its earlier version in MASKGOV_MASTER_KEY"
            if settings.MASKGOV_MASTER_KEY.startswith("keyvault:")
            else "Restore keys/master.key from your backup"
        )
        raise Refusal(f"A stored secret does not open with this master key. {way_out}.") from None


@contextmanager
def fetched_ahead(secrets: Iterable[str], *, purpose: str) -> Iterator[None]:
    """Fetch the references among `secrets` now, so that `unseal` waits for no vault inside the block.

    This refuses nothing itself: `seal` and `unseal` do, where the secret is needed.
    """
    answers = dict(_answers.get({}))
    for secret in filter(is_reference, secrets):
        with suppress(Refusal):
            reference = references.checked(secret)
            ties.check_tie(reference, f"@{purpose}")
            if reference not in answers:
                answers[reference] = _answer_to(reference)
    previous = _answers.set(answers)
    try:
        yield
    finally:
        _answers.reset(previous)


def _answer_to(reference: str) -> str | Refusal:
    try:
        return references.fetch(reference)
    except Refusal as refusal:
        return refusal


def reseal(sealed: str, new_key: str, *, purpose: str) -> str:
    """Seal a secret under the new master key, unless an interrupted rotation has done so already."""
    if is_reference(sealed):
        return sealed
    try:
        unseal(sealed, purpose=purpose, master_key=new_key)
    except Refusal:
        return seal(unseal(sealed, purpose=purpose), purpose=purpose, master_key=new_key)
    return sealed


def _cipher(master_key: str) -> AESGCM:
    key = master_key or settings.MASKGOV_MASTER_KEY
    return AESGCM(hmac.digest((_fetched(key) if key.startswith("keyvault:") else key).encode(), b"sealing", "sha256"))


@cache
def _fetched(reference: str) -> str:
    """Fetch the master key from its vault, only once for each process, so that an outage stops no log-in."""
    problems = Problems()
    with collecting(problems, "The master key"):
        key = references.fetch(reference).strip()
        if len(key) >= _SHORTEST_KEY:
            return key
        raise Refusal(f"Its secret has fewer than {_SHORTEST_KEY} characters. Put a longer one in the vault.")
    raise problems.refusal()
