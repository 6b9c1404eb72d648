"""Starts a run's stream, either with a first copy or by taking the stream over from an earlier run."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.utils import timezone

from connections.catalogue import selection
from connections.stores.capabilities import (
    ChangeSource,
    Source,
    use_as,
)
from connections.stores.cdc.changes import Bookmark, Feed
from connections.stores.loading import Follow
from connections.stores.reading import Reader
from governance.audit.chain import audited, record
from governance.errors import refuse_if
from runs.engine.progress import Progress
from runs.engine.stream.whole_rows import followed_part, whole_rows_of
from runs.lifecycle.copies import register_copy
from runs.lifecycle.states import move
from runs.models import Run, State, Stream


def feed_for(run: Run, source: Source) -> Feed:
    return use_as(source, ChangeSource).feed(run.plan.content.follow or Follow(), str(run.stream))


@contextmanager
def first_snapshot(run: Run, source: Source, progress: Progress) -> Iterator[Reader]:
    if not run.stream:
        with audited():  # before the slot is made, so that there is never one that nobody would drop
            run.stream = Stream.objects.create()
            run.save(update_fields=["stream"])
    plan = run.plan.content
    feed = feed_for(run, source)
    progress.interruptions.append(feed.interrupt)
    Stream.objects.filter(runs=run).update(released_at=None)
    with feed.snapshot(selection(plan.selection), is_first=True) as snapshot:
        refuse_if(feed.assess(followed_part(plan, snapshot.reader.catalogue), whole_rows_of(plan)).problems)
        bookmark = Bookmark(position=snapshot.position).model_dump()
        Stream.objects.filter(runs=run, runs__attempt=run.attempt).update(
            bookmark=bookmark, shapes=snapshot.shapes, measured_at=timezone.now()
        )
        yield snapshot.reader


def begin_following(run: Run) -> None:
    """Mark a run as following. It is left without a heartbeat, so the next free worker claims it."""
    Run.objects.filter(pk=run.pk).update(is_following=True, receipt=None, heartbeat_at=None, stage="Starting to follow")
    Stream.objects.filter(runs=run, filled=None).update(filled=run.plan_id)
    Stream.objects.filter(runs=run).update(moved_at=timezone.now(), scanned={})
    run.refresh_from_db()
    record("run.following", actor=None, subject=run, rows=run.rows, checks=run.checks)
    register_copy(run)


@audited()
def take_over(run: Run) -> bool:
    earlier = Run.objects.following().filter(stream=run.notes.continues, cancelled_by=None, is_called_off=False).first()
    if not earlier:
        return move(run, State.APPROVED, State.CANCELLED, comment="The stream that it was to go on with has ended.")
    if earlier.pk > run.pk:
        return move(run, State.APPROVED, State.CANCELLED, comment=f"{earlier} has superseded it with a newer plan.")
    if not move(run, State.APPROVED, State.RUNNING, fields={"stream": earlier.stream, "is_following": True}):
        return False
    ending = {"stage": f"{run} went on with the stream.", "problems": []}
    move(earlier, State.RUNNING, State.SUCCEEDED, fields=ending, continued_by=run.pk)
    Stream.objects.filter(runs=run).update(pause="")
    begin_following(run)
    return True
