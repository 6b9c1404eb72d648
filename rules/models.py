from typing import Any

from django.db import models

from connections.models import Connection, Side, validate_name
from governance.sealing import unseal
from masking import keys
from rules.rule import WrittenTable

KEY_PURPOSE = "masking key"


class Ruleset(models.Model):
    name = models.CharField(max_length=100, unique=True, validators=[validate_name])
    source = models.ForeignKey(
        Connection,
        models.PROTECT,
        null=True,
        blank=True,
        limit_choices_to={"role": Side.SOURCE},
        help_text="Whose tables the rule pages show. Jobs may use the ruleset with any source.",
    )
    tables = models.JSONField(default=dict, editable=False)

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    @property
    def source_name(self) -> str:
        return self.source.name if self.source else ""

    @property
    def written(self) -> dict[str, WrittenTable]:
        return dict(sorted(self.tables.items()))

    def input_for(self, table: str) -> str:
        """Authorship is per table, so that approving one job vouches for no other table's rules."""
        return f"ruleset:{self.name}:{table}"

    def as_policy(self) -> dict[str, Any]:
        return {"name": self.name, **({"source": self.source.name} if self.source else {}), "tables": self.written}


class MaskingKey(models.Model):
    name = models.CharField(max_length=100, unique=True, validators=[validate_name])
    fingerprint = models.CharField("key id", max_length=16, unique=True)
    sealed_secret = models.TextField(editable=False)
    created_at = models.DateTimeField("created", auto_now_add=True)

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    def open(self) -> keys.MaskingKey:
        return keys.MaskingKey(bytes.fromhex(unseal(self.sealed_secret, purpose=KEY_PURPOSE)))
