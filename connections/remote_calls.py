"""Has a worker answer questions about a connection that only its queue can reach.

A question and its answer pass through maskgov's database, and hold structure and findings: no row, and no secret.
"""

import json
import logging
import time
from collections.abc import Callable
from datetime import timedelta

from django.db import connection as own_database
from django.utils import timezone
from kombu.exceptions import OperationalError

from connections.models import Connection, RemoteCall
from connections.questions import KINDS, Answer, Question
from governance import queues
from governance.errors import Refusal, TransientRefusal

logger = logging.getLogger(__name__)
TASK = "connections.tasks.run_errand"
WORKER_SECONDS = 2
"""How long a worker has to appear."""
TAKING_SECONDS = 15
ANSWER_SECONDS = 120
_SHORTEST_POLL_SECONDS = 0.03
_LONGEST_POLL_SECONDS = 0.3


class _Reply(Answer):
    """An answer, or the refusal that was raised in its place."""

    problems: list[tuple[str, bool]] = []
    """The refusal's problems, each with whether it is transient."""


def ask_worker(connection: Connection, question: Question) -> Answer:
    """Wait for a worker of the connection's queue to answer. Its refusal is raised here."""
    if own_database.in_atomic_block:
        raise RuntimeError("No worker would see this remote call, and the audit lock may be held.")
    asked = {"kind": question.kind, "url": connection.url, "of": question.model_dump(mode="json")}
    call = RemoteCall.objects.create(connection=connection, question=json.dumps(asked))
    try:
        reply = _Reply.model_validate_json(_wait_for(call))
    finally:
        call.delete()
    if reply.problems:
        kind = TransientRefusal if any(is_transient for _, is_transient in reply.problems) else Refusal
        raise kind(*(problem for problem, _ in reply.problems))
    return reply


def _wait_for(call: RemoteCall) -> str:
    queue = call.connection.queue
    progress = RemoteCall.objects.filter(pk=call.pk).values_list("is_taken", "answer")
    started = time.monotonic()
    is_sent = False
    waited = 0.0
    while True:
        is_sent = is_sent or _send(call)
        time.sleep(min(max(waited / 10, _SHORTEST_POLL_SECONDS), _LONGEST_POLL_SECONDS))
        is_taken, answer = progress.first() or (False, "")
        if answer:
            return answer
        waited = time.monotonic() - started
        if waited > WORKER_SECONDS and queues.is_unserved(queue):
            way_out = f"Start one that can reach {call.connection}: maskgov serve --only worker --queue {queue}"
            raise TransientRefusal(f"{queues.no_worker(queue)} {way_out}")
        if waited > (ANSWER_SECONDS if is_taken else TAKING_SECONDS):
            raise TransientRefusal(f"No worker of the queue {queue} answered. See that one is running, and try again.")


def _send(call: RemoteCall) -> bool:
    try:
        return queues.send(TASK, call.pk, call.connection.queue, TAKING_SECONDS)
    except OperationalError:
        raise TransientRefusal("The broker does not answer, so no worker can be asked. Try again.") from None


def perform(call_id: int, answer_here: Callable[[Connection, Question], Answer]) -> None:
    """Answer a remote call on this worker, unless another has taken it."""
    this = RemoteCall.objects.filter(pk=call_id)
    call = this.select_related("connection").first()
    if not call or not this.filter(is_taken=False).update(is_taken=True):
        return
    asked = json.loads(call.question)
    connection = call.connection
    try:
        if asked["url"] != connection.url or not queues.is_in_reach(connection.queue):
            raise TransientRefusal(f"{connection} was changed meanwhile. Try again.")
        question = KINDS[asked["kind"]].model_validate(asked["of"])
        reply = answer_here(connection, question).model_dump_json()
    except Refusal as refusal:
        reply = _Reply(problems=[(why, refusal.is_transient) for why in refusal.problems]).model_dump_json()
    except BaseException as error:  # Polars' panics are not Exceptions
        logger.exception("%s failed unexpectedly.", call)
        why = f"A worker of the queue {connection.queue} failed unexpectedly ({type(error).__name__}). See its log."
        reply = _Reply(problems=[(why, False)]).model_dump_json()
    this.update(answer=reply)


def forget_abandoned() -> None:
    RemoteCall.objects.filter(asked_at__lt=timezone.now() - timedelta(seconds=ANSWER_SECONDS + 60)).delete()
