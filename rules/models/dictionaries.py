"""Defines the model of a dictionary."""

from typing import Any

from django.db import models

from connections.models import Connection, Side, validate_name


class Dictionary(models.Model):
    """Holds the entries that `substitute` picks from: uploaded rows, or a table or file on a connection."""

    name = models.CharField(max_length=100, unique=True, validators=[validate_name])
    connection = models.ForeignKey(
        Connection,
        models.PROTECT,
        null=True,
        blank=True,
        related_name="+",
        limit_choices_to={"role": Side.SOURCE},
        help_text="In place of a file: a source that holds the list.",
    )
    table = models.CharField(
        "table or file", max_length=1000, blank=True, help_text="On that connection, such as public.cities."
    )
    columns = models.JSONField(default=list, editable=False)
    rows = models.JSONField(default=list, editable=False)

    class Meta:
        ordering = ["name"]
        verbose_name_plural = "dictionaries"

    def __str__(self) -> str:
        return self.name

    def as_policy(self) -> dict[str, Any]:
        if self.connection:
            return {"name": self.name, "connection": self.connection.name, "table": self.table}
        return {"name": self.name, "columns": self.columns, "rows": self.rows}
