"""Defines the model of a masking key, whose secret is stored encrypted or kept in a vault."""

import re
from typing import Any

from django.db import models

from connections.models import validate_name
from governance.errors import Refusal
from governance.secrets.references import is_reference
from governance.secrets.sealing import unseal
from masking import keys

KEY_PURPOSE = "masking key"


def key_from(text: str) -> keys.KeyMaterial:
    if not re.fullmatch(f"[0-9a-fA-F]{{{2 * keys.KEY_BYTES}}}", text.strip()):
        raise Refusal("A masking key's secret must be 64 hexadecimal digits, as openssl rand -hex 32 makes them.")
    return keys.KeyMaterial(bytes.fromhex(text.strip()))


class KeyQuerySet(models.QuerySet["MaskingKey"]):
    def in_use(self) -> "KeyQuerySet":
        return self.filter(retired_at=None)


class MaskingKey(models.Model):
    name = models.CharField(max_length=100, validators=[validate_name])
    fingerprint = models.CharField("key id", max_length=16, unique=True)
    sealed_secret = models.TextField(editable=False)
    created_at = models.DateTimeField("created", auto_now_add=True)
    retired_at = models.DateTimeField("retired", null=True, editable=False)

    objects = KeyQuerySet.as_manager()

    class Meta:
        ordering = ["name", "-id"]
        constraints = [
            models.UniqueConstraint(
                fields=["name"], condition=models.Q(retired_at=None), name="one_key_in_use_of_a_name"
            )
        ]

    def __str__(self) -> str:
        return self.name

    @property
    def reference(self) -> str:
        return self.sealed_secret if is_reference(self.sealed_secret) else ""

    def open(self) -> keys.KeyMaterial:
        key = key_from(unseal(self.sealed_secret, purpose=KEY_PURPOSE))
        if self.reference and key.fingerprint != self.fingerprint:
            raise Refusal(
                f"The masking key {self} has changed at {self.reference} since the plan was made. Request a new run."
            )
        return key

    def runs_with_copies(self) -> models.QuerySet[Any]:
        """Return a run for each copy that is still kept, with that copy's `location` and `made_at`."""
        kept = self.runs.filter(copies__isnull=False, copies__destroyed_at=None, copies__replaced_by=None)
        placed = kept.annotate(location=models.F("copies__location"), made_at=models.F("copies__made_at"))
        return placed.select_related("job").defer("plan_notes", "tables", "checks").order_by("-id", "made_at")
