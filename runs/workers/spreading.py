"""Spreads a run's chunks over workers. The database says who holds each chunk; a message only asks for help."""

import logging
import threading
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from datetime import timedelta
from uuid import uuid4

from django.conf import settings
from django.db import DatabaseError, connection
from django.db.models import Q, QuerySet
from django.utils import timezone
from kombu.exceptions import OperationalError

from connections.catalogue import selection
from connections.services import aliases_of
from connections.stores.capabilities import (
    JoinableSource,
    JoinableTarget,
    use_as,
)
from connections.stores.reading import TablePiece
from governance.audit.chain import audited
from governance.claims import heartbeat_thread, named_lock, send_heartbeat, silent_for
from governance.errors import Refusal
from governance.secrets.sealing import seal, unseal
from runs.engine.copy import chunks
from runs.engine.copy.sharing import ChunkQueue, ChunkResult, JoinTokens, copy_chunk
from runs.engine.progress import Progress, Stopped
from runs.lifecycle.dispatch import enqueue
from runs.lifecycle.opening import open_for
from runs.models import Chunk, Run, State
from runs.workers.supervision import HEARTBEAT_SECONDS, shutting_down

logger = logging.getLogger(__name__)
_OWN = "own"
_PURPOSE = "chunk outcome"
HELPER_TIMEOUT = timedelta(seconds=10)
_ASK_SECONDS = 3
_busy_with: set[int] = set()
"""This process is working on these runs, so it would gain nothing by helping with them."""


def _most_readers(run: Run) -> int:
    return min(alias.most_readers for alias in aliases_of(run.ends[0], run.source_identity))


def _claim(run: Run, holder: str, most_readers: int, among: Q) -> Chunk | None:
    """Return None if no chunk is free, or if all runs together have as many readers as the source allows."""
    undone = Chunk.objects.filter(sealed_outcome="", run__state=State.RUNNING)
    is_free = Q(holder="") | silent_for(HELPER_TIMEOUT)
    being_read = undone.filter(run__source_identity=run.source_identity).exclude(is_free)
    free = undone.filter(is_free, among, run=run, run__attempt=run.attempt)
    if not free.exists() or being_read.count() >= most_readers:  # a poll that finds nothing takes no lock
        return None
    with named_lock(f"readers of {run.source_identity}"):
        chunk = free.first()
        if not chunk or being_read.count() >= most_readers:
            return None
        # Its silent holder may have come back meanwhile, or its run may have ended.
        still_free = Chunk.objects.filter(is_free, pk=chunk.pk, sealed_outcome="")
        is_claimed = still_free.update(holder=holder, heartbeat_at=None if holder == _OWN else timezone.now())
    return chunk if is_claimed else None


class SharedChunkQueue(ChunkQueue):
    """This queue keeps a run's chunks in the database, where other workers can claim them."""

    def __init__(self, run: Run, stack: ExitStack) -> None:
        self._run = run
        self.most_readers = _most_readers(run)
        self._is_over = threading.Event()
        _busy_with.add(run.pk)
        stack.callback(self._is_over.set)
        stack.callback(_busy_with.discard, run.pk)

    @property
    def _chunks(self) -> QuerySet[Chunk]:
        return Chunk.objects.filter(run=self._run, run__attempt=self._run.attempt)

    def post(self, chunks: list[chunks.ChunkPieces], tokens: JoinTokens | None) -> None:
        shown = tokens.model_dump() if tokens and settings.CELERY_BROKER_URL else None
        self._wants_help = shown is not None
        shown = shown and shown | {"release": settings.MASKGOV_VERSION}
        with audited():  # a run ends under this lock too, so no chunk outlives its try
            if not Run.objects.filter(pk=self._run.pk, state=State.RUNNING, attempt=self._run.attempt).exists():
                raise Stopped
            Chunk.objects.bulk_create(
                Chunk(run=self._run, number=number, pieces=[piece.model_dump() for piece in chunk], invitation=shown)
                for number, chunk in enumerate(chunks)
            )
        if self._wants_help:
            threading.Thread(target=self._ask_for_help, name="invitations", daemon=True).start()

    def claim(self) -> int | None:
        chunk = _claim(self._run, _OWN, self.most_readers, Q())
        return chunk.number if chunk else None

    def _ask_for_help(self) -> None:
        while True:
            # With the broker down, this worker does them all.
            with suppress(OperationalError, DatabaseError):
                free = self._chunks.filter(holder="", invitation__isnull=False).count()
                for _ in range(min(free, self.most_readers)):
                    enqueue(self._run.pk, "help_run", expires=_ASK_SECONDS)
            connection.close()
            if self._is_over.wait(_ASK_SECONDS):
                return

    def finish(self, number: int) -> None:
        self._chunks.filter(number=number).delete()

    def collect(self) -> Iterator[tuple[int, ChunkResult]]:
        for chunk in self._chunks.exclude(sealed_outcome="") if self._wants_help else ():
            self.finish(chunk.number)
            yield chunk.number, ChunkResult.model_validate_json(unseal(chunk.sealed_outcome, purpose=_PURPOSE))

    def leave(self) -> None:
        connection.close()


def help_run(run_id: int) -> None:
    run = Run.objects.filter(pk=run_id, state=State.RUNNING).first()
    if run and run_id not in _busy_with:
        _busy_with.add(run_id)
        try:
            _Helper(run).help()
        finally:
            _busy_with.discard(run_id)


class _Helper:
    """This copies chunks of another worker's run.

    If anything goes wrong here, the run's own worker does the chunk again, and reports any real fault.
    """

    def __init__(self, run: Run) -> None:
        self._run = run
        self._name = uuid4().hex
        self._progress = Progress([])
        self._most_readers = _most_readers(run)

    @property
    def _held(self) -> QuerySet[Chunk]:
        return Chunk.objects.filter(run=self._run, holder=self._name, sealed_outcome="")

    def _claim(self) -> Chunk | None:
        return _claim(
            self._run,
            self._name,
            self._most_readers,
            Q(invitation__release=settings.MASKGOV_VERSION),
        )

    def help(self) -> None:
        chunk = self._claim()
        if not chunk:
            return
        with heartbeat_thread(self._beat, HEARTBEAT_SECONDS):
            try:
                with ExitStack() as stack:
                    self._work(chunk, stack)
            except BaseException as error:  # Polars' panics are not Exceptions
                if not isinstance(error, Refusal | Stopped):
                    logger.exception("Helping with %s failed unexpectedly.", self._run)
                self._held.update(holder="", heartbeat_at=None, invitation=None)

    def _work(self, first: Chunk, stack: ExitStack) -> None:
        plan = self._run.plan.content
        opened = open_for(self._run, stack)
        tokens = JoinTokens(**first.invitation or {})
        source = use_as(opened.source, JoinableSource)
        target = use_as(opened.target, JoinableTarget)
        reader = stack.enter_context(source.join_reading(selection(plan.selection), tokens.source))
        loader = stack.enter_context(target.join_writing(reader, tokens.target))
        self._progress.interruptions += [reader.interrupt, loader.interrupt]
        chunk: Chunk | None = first
        while chunk:
            pieces = [TablePiece(**piece) for piece in chunk.pieces]
            result = copy_chunk(
                chunk.number, pieces, plan, opened.masking_context, opened.known, reader, loader, self._progress
            )
            self._held.update(sealed_outcome=seal(result.model_dump_json(), purpose=_PURPOSE))
            logger.info("Did chunk %s of %s.", chunk.number, self._run)
            chunk = self._claim()

    def _beat(self) -> None:
        send_heartbeat(self._held)
        this_attempt = Run.objects.filter(pk=self._run.pk, state=State.RUNNING, attempt=self._run.attempt)
        if shutting_down.is_set() or not this_attempt.exists():
            self._progress.stop()
