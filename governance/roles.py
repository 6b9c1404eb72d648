"""Says which roles hold each permission. The admin, the API and the commands all ask this one table."""

from enum import Enum
from typing import Protocol

from django.db.models import TextChoices

from governance.errors import Forbidden


class Role(TextChoices):
    ENGINEER = "engineer"
    OFFICER = "officer"
    AUDITOR = "auditor"
    ADMIN = "admin"
    RECIPIENT = "recipient"


class Permission(Enum):
    VIEW_SETUP = "see connections, rules and jobs"
    EDIT_SETUP = "edit or test connections, rules and jobs"
    PREVIEW_ROWS = "preview real rows"
    TRY_TEXT = "redact typed text"
    DOWNLOAD_COPY = "download a copy"
    FETCH_COPY = "fetch the copies that name you"
    WITHDRAW_COPY = "withdraw a copy"
    VIEW_RUNS = "see runs"
    REQUEST_RUN = "request a run"
    DECIDE_RUN = "approve or reject a run, or revoke an approval"
    CANCEL_RUN = "cancel a run"
    RECORD_DESTRUCTION = "record that a copy was destroyed"
    VIEW_AUDIT = "read the audit trail and reports"
    MANAGE_USERS = "manage users"
    MANAGE_KEYS = "manage keys"
    EXPLORE_API = "read the API reference, or log in as a Delphix client"


HOLDERS = {
    Permission.VIEW_SETUP: [Role.ENGINEER, Role.OFFICER, Role.AUDITOR],
    Permission.EDIT_SETUP: [Role.ENGINEER],
    Permission.PREVIEW_ROWS: [Role.OFFICER],
    Permission.TRY_TEXT: [Role.ENGINEER, Role.OFFICER],
    Permission.DOWNLOAD_COPY: [Role.ENGINEER, Role.OFFICER],
    Permission.FETCH_COPY: [Role.RECIPIENT],
    Permission.WITHDRAW_COPY: [Role.OFFICER],
    Permission.VIEW_RUNS: [Role.ENGINEER, Role.OFFICER, Role.AUDITOR],
    Permission.REQUEST_RUN: [Role.ENGINEER],
    Permission.DECIDE_RUN: [Role.OFFICER],
    Permission.CANCEL_RUN: [Role.ENGINEER, Role.OFFICER],
    Permission.RECORD_DESTRUCTION: [Role.ENGINEER, Role.OFFICER],
    Permission.VIEW_AUDIT: [Role.OFFICER, Role.AUDITOR],
    Permission.MANAGE_USERS: [Role.ADMIN],
    Permission.MANAGE_KEYS: [Role.ADMIN],
    Permission.EXPLORE_API: [Role.ENGINEER, Role.OFFICER, Role.AUDITOR, Role.ADMIN],
}


class Visitor(Protocol):
    @property
    def is_active(self) -> bool: ...


def may(user: Visitor, permission: Permission) -> bool:
    holders = HOLDERS[permission]
    if permission == Permission.PREVIEW_ROWS and getattr(user, "may_preview", False):
        holders = [*holders, Role.ENGINEER]
    return user.is_active and any(role in getattr(user, "roles", ()) for role in holders)


def require(user: Visitor, permission: Permission) -> None:
    if not may(user, permission):
        grant = " An admin can also allow an engineer to." if permission == Permission.PREVIEW_ROWS else ""
        raise Forbidden(f"You need the {' or '.join(HOLDERS[permission])} role to {permission.value}.{grant}")
