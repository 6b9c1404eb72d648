"""Declares the Django app, and connects the receivers that audit log-ins."""

from importlib import import_module

from django.apps import AppConfig


class GovernanceConfig(AppConfig):
    name = "governance"

    def ready(self) -> None:
        import_module("governance.signin.events")
