from functools import cached_property
from typing import Any

from django.core.validators import RegexValidator
from django.db import models

from connections.catalogue import Catalogue, Labels
from connections.demands import labels_in
from connections.names import NAME_PATTERN
from connections.stores import store_for
from governance.secrets.references import is_reference

validate_name = RegexValidator(NAME_PATTERN, "Use letters, digits, dots, hyphens and underscores.")


class Side(models.TextChoices):
    SOURCE = "source", "Source: only ever read"
    TARGET = "target", "Target: receives copies"
    STORAGE = "storage", "Storage: remembers unique substitutions"


class Connection(models.Model):
    name = models.CharField(max_length=100, unique=True, validators=[validate_name])
    role = models.CharField(max_length=10, choices=Side)
    url = models.CharField("address", max_length=2000)
    sealed_password = models.TextField(blank=True, editable=False)
    user_reference = models.TextField("user", blank=True, editable=False)
    identity = models.TextField(blank=True, editable=False, help_text="The place that the address last led to.")
    may_be_replica = models.BooleanField(
        default=False, editable=False, help_text="Whether that place showed signs of having an unknown primary."
    )
    officers = models.PositiveSmallIntegerField(
        "officers who must approve",
        choices={1: "One", 2: "Two"},
        default=1,
        help_text="For a source. Going back to one takes effect when two have approved a plan that says so.",
    )
    most_readers = models.PositiveSmallIntegerField(
        "readers at once", default=4, help_text="For a source: of all runs and all workers together."
    )
    queue = models.CharField(
        max_length=100,
        blank=True,
        help_text="If only some workers can reach it: the --queue that those were started with. Usually empty.",
    )
    profiles = models.JSONField(default=list, blank=True)
    info_types = models.JSONField(default=dict, editable=False)

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    @property
    def kind(self) -> str:
        return store_for(self.url).label

    @property
    def source_name(self) -> str:
        return self.name if self.role == Side.SOURCE else ""

    @property
    def labels(self) -> Labels:
        return labels_in(self.info_types)

    def as_policy(self) -> dict[str, Any]:
        reference = {"password": self.sealed_password} if is_reference(self.sealed_password) else {}
        reference |= {"user": self.user_reference} if self.user_reference else {}
        demands = {"officers": self.officers, "profiles": self.profiles, "info_types": self.info_types}
        demands["most_readers"] = self.most_readers
        return {
            "name": self.name,
            "role": self.role,
            "url": self.url,
            **reference,
            **({"queue": self.queue} if self.queue else {}),
            **(demands if self.source_name else {}),
        }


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


class RemoteCall(models.Model):
    """A question to a worker of the connection's queue. Whoever asked deletes it."""

    connection = models.ForeignKey(Connection, models.CASCADE, related_name="+")
    question = models.TextField()
    asked_at = models.DateTimeField(auto_now_add=True)
    is_taken = models.BooleanField(default=False)
    answer = models.TextField(blank=True)

    class Meta:
        db_table = "connections_errand"

    def __str__(self) -> str:
        return f"Remote call {self.pk}"
