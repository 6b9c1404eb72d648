"""Defines jobs and their parameters."""

from typing import Any

from django.db import models

from connections.models import Connection, validate_name
from connections.stores.loading import Load, LoadOptions
from masking.keys import DEFAULT_KEY
from rules.models import Ruleset
from runs.handover.settings import CONNECTIONS
from runs.placeholders import parameter_in
from runs.subset.settings import Subset

LOADS = {
    Load.CREATE.value: "Create: refuse if the target already has a table or file of the copy",
    Load.REPLACE.value: "Replace: swap the copy's tables or files, and leave the rest alone",
    Load.TRUNCATE.value: "Truncate: empty the target's tables, then fill them",
    Load.APPEND.value: "Append: add the rows to those that the target has",
    Load.UPSERT.value: "Upsert: update the rows that match, and add the others",
    Load.UPDATE.value: "Update: change only the rows that match",
}
TARGET_FIELDS = [name for name in LoadOptions.model_fields if name != "load"]
PLAIN_FIELDS = [
    *["purpose", "recipient", "recipients", "retention_days"],
    *["tables", "dictionary_connection", "storage_connection"],
    *TARGET_FIELDS,
    "delphix",
    "subset",
]


class ParameterKind(models.TextChoices):
    """A parameter's kind says what its value stands for."""

    SOURCE = "source", "a source"
    TARGET = "target", "a target"
    STORAGE = "storage", "a storage connection"
    TABLES = "tables", "one or more tables"
    TABLE = "table", "one table"
    NAME = "name", "a name in the target"
    SETTING = "setting", "a setting of the Delphix engine"
    VALUE = "value", "a value in the subset's conditions"
    MASK_RULES = "mask_rules", "mask rules"


class Job(models.Model):
    name = models.CharField(max_length=100, unique=True, validators=[validate_name])
    purpose = models.TextField(
        blank=True, max_length=2000, help_text="Why the copy is needed. The approver reads this first."
    )
    source = models.ForeignKey(Connection, models.PROTECT, null=True, related_name="+")
    target = models.ForeignKey(Connection, models.PROTECT, null=True, related_name="+")
    source_parameter = models.CharField(max_length=61, blank=True)
    target_parameter = models.CharField(max_length=61, blank=True)
    ruleset = models.ForeignKey(Ruleset, models.PROTECT, null=True, blank=True, related_name="jobs")
    load = models.CharField(max_length=10, choices=LOADS, default=Load.CREATE.value)
    tables = models.JSONField(default=list, blank=True)
    dictionary_connection = models.CharField(
        max_length=100, blank=True, help_text="A source on which dictionaries are read, in place of their own."
    )
    storage_connection = models.CharField(
        max_length=100, blank=True, help_text="Remembers unique substitutions, in place of the one that a rule names."
    )
    target_schema = models.CharField(max_length=1000, blank=True, help_text="For every table, in place of its own.")
    target_tables = models.JSONField(default=dict, blank=True)
    column_map = models.JSONField(default=dict, blank=True)
    match_on = models.JSONField(default=dict, blank=True)
    after_load = models.TextField(
        "SQL after loading",
        blank=True,
        help_text="It runs on the new data, in the transaction that publishes it. The approver reads it.",
    )
    follow = models.JSONField(null=True, blank=True)
    delphix = models.JSONField("Delphix engine", default=dict, blank=True)
    subset = models.JSONField(default=dict, blank=True)
    key = models.CharField("masking key", max_length=100, default=DEFAULT_KEY, validators=[validate_name])
    recipient = models.CharField(
        "who receives it", max_length=200, blank=True, help_text="In your own words, such as a team or a supplier."
    )
    recipients = models.JSONField("users who may pull it", default=list, blank=True)
    retention_days = models.PositiveIntegerField(
        "days that it may be kept",
        null=True,
        blank=True,
        help_text="The register of copies shows when each is due. maskgov then deletes a dump.",
    )

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    @property
    def source_name(self) -> str:
        return self.source.name if self.source else ""

    @property
    def mask_rule_parameter(self) -> "MaskRuleParameter | None":
        return getattr(self, "mask_rules", None)

    @property
    def written_subset(self) -> Subset:
        return Subset.model_validate(self.subset)

    @property
    def parameters(self) -> dict[str, ParameterKind]:
        """Return each parameter's kind. One that is used both for tables and for a single table takes a single one."""
        return dict(self.parameter_uses())

    def parameter_uses(self) -> list[tuple[str, ParameterKind]]:
        rules = self.mask_rule_parameter
        by_table = (self.target_tables, self.column_map, self.match_on if isinstance(self.match_on, dict) else {})
        uses = [
            (self.source_parameter, ParameterKind.SOURCE),
            *((pattern, ParameterKind.TABLES) for pattern in self.tables),
            *((table, ParameterKind.TABLE) for mapping in by_table for table in mapping),
            (self.target_parameter, ParameterKind.TARGET),
            *((name, ParameterKind.NAME) for name in (self.target_schema, *self.target_tables.values())),
            (self.dictionary_connection, ParameterKind.SOURCE),
            (self.storage_connection, ParameterKind.STORAGE),
            *(
                (value, ParameterKind.STORAGE if name in CONNECTIONS else ParameterKind.SETTING)
                for name, value in self.delphix.items()
            ),
            *((f"${name}", ParameterKind.VALUE) for name in self.written_subset.parameters),
            (f"${rules.name}" if rules else "", ParameterKind.MASK_RULES),
        ]
        return [(name, kind) for value, kind in uses if (name := parameter_in(value))]

    def as_policy(self) -> dict[str, Any]:
        rules = self.mask_rule_parameter
        policy = {
            "name": self.name,
            "source": self.source_name or self.source_parameter,
            "target": self.target.name if self.target else self.target_parameter,
            "ruleset": self.ruleset and self.ruleset.name,
            "load": self.load,
            "key": self.key != DEFAULT_KEY and self.key,
            "mask_rules": rules and rules.as_policy(),
            **{name: getattr(self, name) for name in PLAIN_FIELDS},
        }
        policy = {name: value for name, value in policy.items() if value}
        if self.follow is not None:
            policy["follow"] = self.follow
        return policy


class MaskRuleParameter(models.Model):
    """This parameter lets a requester choose columns and techniques, which override the job's ruleset."""

    job = models.OneToOneField(Job, models.CASCADE, related_name="mask_rules")
    name = models.CharField(max_length=60)
    description = models.CharField(max_length=500, blank=True)
    techniques = models.JSONField(default=list, help_text="Those that may be chosen; all if there are none.")

    def __str__(self) -> str:
        return f"${self.name}"

    def as_policy(self) -> str | dict[str, Any]:
        more = {name: value for name in ("description", "techniques") if (value := getattr(self, name))}
        return {"name": str(self), **more} if more else str(self)
