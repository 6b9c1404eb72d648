"""A tie allows a referenced secret to be sent to one server.

Without ties, a user could read a secret by naming it in a connection to a server of their own.
"""

import os
from collections.abc import Iterable

from django.conf import settings
from django.db import models

from governance import edits
from governance.audit.chain import audited, record, subject_of
from governance.errors import Conflict, Forbidden, Problems, Refusal, collecting
from governance.models import User
from governance.roles import Permission, require
from governance.secrets.references import is_reference, secret_named_by

KEYS = "@masking key"
"""In place of a host, @ and a purpose stand for a use inside maskgov."""


class Tie(models.Model):
    secret = models.TextField(help_text="A reference, without its version.")
    server = models.TextField()
    approved_by = models.ForeignKey(
        User, models.PROTECT, null=True, related_name="+", help_text="Nobody, if it was in use before there were ties."
    )
    approved_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ["secret", "server"]
        constraints = [models.UniqueConstraint(fields=["secret", "server"], name="one_tie_of_a_secret_to_a_server")]

    def __str__(self) -> str:
        return f"{self.secret} to {self.server}"


def operators_ties() -> set[tuple[str, str]]:
    ties = set()
    problems = Problems()
    for entry in settings.MASKGOV_TIES:
        reference, _, server = entry.rpartition("=")
        with collecting(problems):
            ties.add((secret_named_by(reference), server.strip().lower()))
    if problems:
        raise Refusal("MASKGOV_TIES has an entry that is not REFERENCE=HOST:PORT. The operator must correct it.")
    return ties


def approved_ties() -> models.QuerySet[Tie]:
    return Tie.objects.exclude(server=KEYS).select_related("approved_by")


def all_ties() -> set[tuple[str, str]]:
    return operators_ties() | set(Tie.objects.values_list("secret", "server"))


def _is_master_key(secret: str) -> bool:
    keys = (settings.MASKGOV_MASTER_KEY, os.environ.get("MASKGOV_NEW_MASTER_KEY", ""))
    return any(key.startswith("keyvault:") and secret_named_by(key) == secret for key in keys)


def check_holds_no_key(reference: str) -> None:
    secret = secret_named_by(reference)
    if _is_master_key(secret) or Tie.objects.filter(secret=secret, server=KEYS).exists():
        raise Refusal(f"{secret} holds one of maskgov's own keys, and is never sent anywhere. Name another secret.")


def check_tie(reference: str, server: str) -> None:
    secret = secret_named_by(reference)
    if server != KEYS:
        check_holds_no_key(reference)
    if (secret, server.lower()) not in all_ties():
        officer = "An officer can approve that under Connections, Secrets and hosts; or the"
        raise Refusal(
            f"{secret} is not tied to {server}, so it was not sent. {'The' if server.startswith('@') else officer} "
            f"operator can add {secret}={server} to MASKGOV_TIES."
        )


def untied(references: Iterable[str], server: str, ties: set[tuple[str, str]]) -> list[str]:
    """Return the referenced secrets that are not tied to the server. Sealed secrets need no tie."""
    secrets = dict.fromkeys(map(secret_named_by, filter(is_reference, references)))
    return [secret for secret in secrets if (secret, server.lower()) not in ties]


def reserve_for_keys(reference: str) -> None:
    """Reserve a secret for masking keys. This is permanent, since a retired key still unmasks old copies."""
    secret = secret_named_by(reference)
    if _is_master_key(secret) or any(tied == secret and server != KEYS for tied, server in all_ties()):
        raise Refusal(f"{secret} is the master key, or is tied to a host. Give the masking key a secret of its own.")
    Tie.objects.get_or_create(secret=secret, server=KEYS)


@audited()
def approve_ties(*, actor: User, secrets: Iterable[str], server: str, asked_by: models.Model) -> None:
    """Tie the secrets to the server. `asked_by` is the object that names them, such as a connection."""
    require(actor, Permission.DECIDE_RUN)
    if any(map(actor.is_named, edits.Authorship().since_any_approval(subject_of(asked_by)))):
        raise Forbidden(f"You edited {asked_by}, so another officer must approve where its secrets go.")
    for secret in map(secret_named_by, secrets):
        check_holds_no_key(secret)
        if Tie.objects.get_or_create(secret=secret, server=server.lower(), defaults={"approved_by": actor})[1]:
            record("tie.approved", actor=actor, subject=asked_by, secret=secret, server=server)


@audited()
def revoke_tie(*, actor: User, tie: Tie) -> None:
    require(actor, Permission.DECIDE_RUN)
    if not approved_ties().filter(pk=tie.pk).delete()[0]:
        raise Conflict("This tie has been revoked already.")
    record("tie.revoked", actor=actor, subject=tie, secret=tie.secret, server=tie.server)
