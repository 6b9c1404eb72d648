"""Stores users, tokens, the audit trail, and the records behind lock-outs and pulses."""

import json
from typing import Any

from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.contrib.auth.validators import UnicodeUsernameValidator
from django.db import models

from governance.roles import Role


class User(AbstractBaseUser):
    """A user has roles and nothing else: there is no superuser who could step over a rule."""

    username = models.CharField(max_length=150, unique=True, validators=[UnicodeUsernameValidator()])
    full_name = models.CharField(max_length=150, blank=True)
    email = models.EmailField("e-mail", blank=True)
    roles = models.JSONField(default=list, blank=True)
    may_preview = models.BooleanField(
        "may preview real rows", default=False, help_text="For an engineer; officers always may. Each use is audited."
    )
    is_active = models.BooleanField("active", default=True, help_text="Switch this off instead of deleting a user.")
    session_version = models.PositiveIntegerField(default=0, editable=False, help_text="Raising it ends every session.")

    USERNAME_FIELD = "username"
    EMAIL_FIELD = "email"
    objects = BaseUserManager()

    class Meta:
        ordering = ["username"]

    def get_full_name(self) -> str:
        return self.full_name

    def get_session_auth_hash(self) -> str:
        """Django ends each session that holds another hash than this."""
        of_password = super().get_session_auth_hash()
        return f"{of_password}:{self.session_version}" if self.session_version else of_password

    @property
    def is_staff(self) -> bool:
        return self.is_active

    @property
    def is_only_recipient(self) -> bool:
        return bool(self.roles == [Role.RECIPIENT])

    def has_perm(self, perm: str, obj: object = None) -> bool:
        """Django's own permissions are not used: see `governance.roles`."""
        return False

    def has_module_perms(self, app_label: str) -> bool:
        return False

    def is_named(self, author: str) -> bool:
        return author.casefold() in (self.username.casefold(), self.email.casefold())

    def audited_state(self) -> dict[str, Any]:
        state = {"full_name": self.full_name, "email": self.email, "roles": self.roles, "active": self.is_active}
        return state | ({"may_preview": True} if self.may_preview else {})


class Token(models.Model):
    user = models.ForeignKey(User, models.PROTECT, related_name="tokens")
    name = models.CharField(max_length=100, help_text="What will use it, such as “nightly pipeline”.")
    digest = models.CharField(max_length=64)
    public_id = models.CharField(max_length=16, unique=True, help_text="The token's first part, which is no secret.")
    created_at = models.DateTimeField("created", auto_now_add=True)
    expires_at = models.DateTimeField("expires")
    last_used_at = models.DateTimeField("last used", null=True)

    class Meta:
        verbose_name = "API token"
        ordering = ["-id"]

    def __str__(self) -> str:
        return self.name


class Door(models.TextChoices):
    ADMIN = "admin", "Web"
    API = "api", "API"
    SHELL = "shell", "Server's shell"
    WORKER = "worker", "Worker"


class AuditEvent(models.Model):
    """Database triggers refuse every UPDATE and DELETE of these rows."""

    sequence = models.BigIntegerField("no.", primary_key=True)
    at = models.DateTimeField("time", db_index=True)
    actor = models.CharField("user", max_length=150, blank=True, db_index=True)
    door = models.CharField("through", max_length=10, choices=Door)
    action = models.CharField(max_length=50, db_index=True)
    subject = models.CharField(max_length=300, db_index=True)
    source = models.CharField(max_length=100, blank=True, db_index=True, help_text="The source that it concerns.")
    details_json = models.TextField()
    previous = models.CharField(max_length=64)
    mac = models.CharField(max_length=64)

    class Meta:
        ordering = ["-sequence"]
        verbose_name_plural = "audit trail"

    def __str__(self) -> str:
        return f"Event {self.sequence}"

    @property
    def details(self) -> dict[str, Any]:
        details: dict[str, Any] = json.loads(self.details_json)
        return details


class Chain(models.Model):
    """Every audited transaction locks this one row first, so that they happen in one order."""

    key_fingerprint = models.CharField(max_length=16)

    def __str__(self) -> str:
        return "audit chain"


class Edit(models.Model):
    """An edit is an author's latest change to one of the inputs of plans."""

    input = models.TextField(db_index=True)
    author = models.CharField(
        max_length=254, help_text="A user's name or e-mail address. They may have no account yet."
    )
    approved_for = models.JSONField(default=list, help_text="The jobs and pipelines that were approved with it.")

    def __str__(self) -> str:
        return self.input


class Attempts(models.Model):
    """This counts the recent tries at one secret that were not seen to succeed."""

    subject = models.CharField(max_length=64, primary_key=True)
    count = models.PositiveIntegerField(default=0)
    last_at = models.DateTimeField()

    def __str__(self) -> str:
        return self.subject


class Pulse(models.Model):
    """A pulse says when a part of maskgov last showed that it is running. `governance.queues` writes it."""

    name = models.CharField(max_length=120, primary_key=True)
    at = models.DateTimeField()

    def __str__(self) -> str:
        return self.name
