from celery import shared_task
from django.contrib.sessions.backends.db import SessionStore

from governance.audit import health


@shared_task
def verify_chain() -> None:
    health.verify_and_remember()


@shared_task
def clear_sessions() -> None:
    SessionStore.clear_expired()
