"""Registers the admin's pages for users, tokens and the audit trail."""

from governance.admin import audit, users

__all__ = ["audit", "users"]
