"""Creates the Celery app from Django's settings."""

import gc
import os

from celery import Celery, signals

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "maskgov.settings")

app = Celery("maskgov")
app.config_from_object("django.conf:settings", namespace="CELERY")
app.set_default()
app.autodiscover_tasks()


@signals.setup_logging.connect
def keep_djangos_logging(**_: object) -> None:
    """Having a receiver stops Celery from installing its own log format, which prints errors' text."""


@signals.worker_ready.connect
def exempt_modules_from_collection(**_: object) -> None:
    """A large plan makes many objects, and each full collection would otherwise walk through all modules again."""
    gc.freeze()
