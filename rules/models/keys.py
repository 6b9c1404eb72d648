from typing import Any

from django.db import models

from connections.models import validate_name
from governance.sealing import unseal
from masking import keys

KEY_PURPOSE = "masking key"
DEFAULT_KEY = "default"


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

    def open(self) -> keys.MaskingKey:
        return keys.MaskingKey(bytes.fromhex(unseal(self.sealed_secret, purpose=KEY_PURPOSE)))

    def runs_with_copies(self) -> models.QuerySet[Any]:
        kept = self.runs.filter(copy__isnull=False, copy__destroyed_at=None, copy__replaced_by=None)
        return kept.select_related("job", "copy").defer("plan_notes", "tables", "checks")
