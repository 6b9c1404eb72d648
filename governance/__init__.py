"""Roles, secrets and the audit chain."""
