"""Answers the probes of load balancers and orchestrators. They need no log-in, so it says only which part fails."""

import os
from collections.abc import Callable

from celery import current_app
from django.conf import settings
from django.db import DatabaseError, connection
from django.http import HttpRequest, JsonResponse

from governance import queues
from maskgov.migrating import is_migrated
from runs.workers.sweeper import can_take_work


def health(request: HttpRequest) -> JsonResponse:
    try:
        return _answer("ready" if can_take_work() else "no worker")
    except DatabaseError:
        return _answer("no database")


def readiness(request: HttpRequest) -> JsonResponse:
    has_database = _passes(_ask_database)
    checks = {
        "database": has_database,
        "migrations": has_database and _passes(is_migrated),
        "broker": _passes(_ask_broker),
        "worker": has_database and _passes(lambda: queues.has_pulse(queues.worker_of(""))),
        "scheduler": has_database and _passes(lambda: queues.has_pulse(queues.SCHEDULER)),
    }
    failing = [name for name, has_passed in checks.items() if not has_passed]
    return _answer("not ready" if failing else "ready", failing=failing)


def _answer(status: str, **more: object) -> JsonResponse:
    response = JsonResponse({"status": status, **more}, status=200 if status == "ready" else 503)
    response._has_been_logged = True  # type: ignore[attr-defined]  # a probe during start-up is not an error
    return response


def _passes(check: Callable[[], bool]) -> bool:
    try:
        return check()
    except Exception:  # each driver has errors of its own, whose texts name hosts and users
        return False


def _ask_database() -> bool:
    connection.ensure_connection()
    return True


def _ask_broker() -> bool:
    if not settings.CELERY_BROKER_URL:
        return os.access(settings.MASKGOV_HOME / "queue", os.W_OK)
    patience = {"socket_timeout": 2, "socket_connect_timeout": 2}
    with current_app.connection_for_write(connect_timeout=2, transport_options=patience) as broker:
        broker.ensure_connection(max_retries=0)
    return True
