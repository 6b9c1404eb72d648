"""Defines the models of a ruleset and of its versions."""

from typing import Any

from django.db import models

from connections.models import Connection, Side, validate_name
from connections.names import Place
from rules.references import Reference
from rules.rule import WrittenTable
from rules.spelling import bare_name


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
    references = models.JSONField(default=list, editable=False)
    not_kept_by_import = models.JSONField(default=dict, editable=False)
    """This lists the columns that an imported file masked or may have masked.

    They are in lower case, under the table's bare name; the name "" stands for any table.
    """

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    @property
    def source_name(self) -> str:
        return self.source.name if self.source else ""

    @property
    def shown_source(self) -> Connection | None:
        """Return the source whose tables the pages show: the ruleset's own, or else that of a job which uses it."""
        job = None if self.source else self.jobs.exclude(source=None).first()
        return job.source if job else self.source

    @property
    def written(self) -> dict[str, WrittenTable]:
        return dict(sorted(self.tables.items()))

    @property
    def written_references(self) -> list[Reference]:
        return [Reference.model_validate(written) for written in self.references]

    def import_forbids_keeping(self, place: Place) -> bool:
        """Return whether only a person may keep the column, because the imported file did not keep it."""
        tables = (bare_name(place.table), "")
        return any(place.column.casefold() in self.not_kept_by_import.get(table, ()) for table in tables)

    def input_for(self, table: str) -> str:
        """Return the name under which edits of one table's rules are attributed.

        Authorship is per table, so that approving one job vouches for no other table's rules.
        """
        return f"ruleset:{self.name}:{table}"

    def as_policy(self) -> dict[str, Any]:
        source = {"source": self.source.name} if self.source else {}
        references = {"references": self.references} if self.references else {}
        return {"name": self.name, **source, "tables": self.written, **references}


class RulesetVersion(models.Model):
    """Records one save that changed a ruleset's rules or references."""

    ruleset = models.ForeignKey(Ruleset, models.CASCADE, related_name="versions")
    number = models.PositiveIntegerField()
    author = models.CharField(max_length=254)
    saved_at = models.DateTimeField("saved", auto_now_add=True)
    changes = models.JSONField(help_text="The tables that it changed, with their new rules; null for one removed.")
    references = models.JSONField(null=True, help_text="The whole new list, if it changed the references.")

    class Meta:
        ordering = ["ruleset_id", "number"]
        constraints = [models.UniqueConstraint(fields=["ruleset", "number"], name="one_version_of_a_number")]

    def __str__(self) -> str:
        return f"Version {self.number}"
