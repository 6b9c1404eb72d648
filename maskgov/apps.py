"""Declares the Django app, and loads the Celery app with it."""

from importlib import import_module

from django.apps import AppConfig


class MaskgovConfig(AppConfig):
    name = "maskgov"

    def ready(self) -> None:
        import_module("maskgov.celery")
