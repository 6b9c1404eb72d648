"""Limits the wait for an outside service: a mail server, a webhook, a vault or a sign-on provider."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from django.conf import settings

Answer = TypeVar("Answer")


def in_time(call: Callable[[], Answer]) -> Answer:
    """Return the call's result, or raise TimeoutError and leave it behind. The call must not use the database.

    A socket's own limit is not enough: it starts anew with every byte, and does not cover the look-up of a name.
    """
    outcome: Future[Answer] = Future()

    def settle() -> None:
        try:
            outcome.set_result(call())
        except Exception as error:
            outcome.set_exception(error)

    # An executor's thread would keep the process from ending.
    threading.Thread(target=settle, name="outside call", daemon=True).start()
    return outcome.result(settings.MASKGOV_ANSWER_SECONDS)


def socket_seconds() -> float:
    """Return the limit for a socket, which ends a call that was left behind."""
    return 2 * settings.MASKGOV_ANSWER_SECONDS


def too_slow(service: str) -> str:
    return f"{service} did not answer within {settings.MASKGOV_ANSWER_SECONDS:g} s (MASKGOV_ANSWER_SECONDS)."
