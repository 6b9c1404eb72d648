from functools import cached_property
from typing import Any

from django.core.validators import RegexValidator
from django.db import models

from connections.catalogue import Catalogue
from connections.stores import store_for
from governance.sealing import is_reference

NAME_PATTERN = r"^\w[\w.-]*$"
validate_name = RegexValidator(NAME_PATTERN, "Use letters, digits, dots, hyphens and underscores.")


class Side(models.TextChoices):
    SOURCE = "source", "Source: only ever read"
    TARGET = "target", "Target: receives copies"


class Connection(models.Model):
    name = models.CharField(max_length=100, unique=True, validators=[validate_name])
    role = models.CharField(max_length=10, choices=Side)
    url = models.CharField("address", max_length=2000)
    sealed_password = models.TextField(blank=True, editable=False)
    identity = models.TextField(blank=True, editable=False, help_text="The place that the address last led to.")

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    @property
    def kind(self) -> str:
        return store_for(self.url).label

    def as_policy(self) -> dict[str, Any]:
        reference = {"password": self.sealed_password} if is_reference(self.sealed_password) else {}
        return {"name": self.name, "role": self.role, "url": self.url, **reference}


class Inventory(models.Model):
    """A source's catalogue when it was last read. Plans do not rely on it: they read their own."""

    connection = models.OneToOneField(Connection, models.CASCADE, related_name="inventory")
    document = models.JSONField()
    read_at = models.DateTimeField(auto_now=True)

    def __str__(self) -> str:
        return f"Inventory of {self.connection}"

    @cached_property
    def catalogue(self) -> Catalogue:
        return Catalogue.model_validate(self.document)
