"""Defines the model of an inspection template."""

from functools import cached_property
from typing import Any

from django.db import models

from connections.models import validate_name
from masking.inspection.template import Template


class InspectionTemplate(models.Model):
    """Says what the `redact` technique looks for."""

    name = models.CharField(max_length=100, unique=True, validators=[validate_name])
    description = models.CharField(max_length=500, blank=True)
    document = models.JSONField(default=dict, editable=False)

    class Meta:
        ordering = ["name"]
        verbose_name = "template"

    def __str__(self) -> str:
        return self.name

    @cached_property
    def content(self) -> Template:
        return Template.model_validate(self.document)

    def as_policy(self) -> dict[str, Any]:
        description = {"description": self.description} if self.description else {}
        return {"name": self.name, **description, **self.document}
