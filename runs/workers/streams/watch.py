"""Sees that no stream fills its source's disk or outlives its approval, whatever its own worker is doing."""

from contextlib import suppress
from datetime import timedelta

from django.db.models import F, Max
from django.template.defaultfilters import filesizeformat
from django.utils import timezone

from connections.opening import (
    open_store,
)
from connections.stores.capabilities import (
    Source,
)
from governance.audit.chain import audited, record
from governance.errors import Refusal
from runs.lifecycle.streams import services
from runs.lifecycle.streams.starting import feed_for
from runs.models import Pause, Run, StandingApproval, State, Stream
from runs.notifications import notices
from runs.review.stream import lag_of, stall_in_words

MOST_SAMPLES = 180
_LONG_STALL = timedelta(seconds=60)
"""This is longer than another worker needs to claim a stream."""


def watched() -> list[Run]:
    """Return the last run of each stream for which the source may still be keeping its log."""
    last = Stream.objects.filter(released_at=None).annotate(last=Max("runs")).values("last")
    return list(Run.objects.filter(pk__in=last).select_related("stream", "source", "key"))


def tell_of_stalls() -> None:
    """Report each stall once. This opens no source, so a worker of any queue can do it."""
    stalled = Stream.objects.filter(pause="", moved_at__lt=timezone.now() - _LONG_STALL)
    untold = stalled.exclude(told_of_stall_at__gt=F("moved_at"))
    for run in Run.objects.following().filter(stream__in=untold):
        with audited():
            if untold.filter(runs=run).update(told_of_stall_at=timezone.now()):
                cause = stall_in_words(run)
                event = record("stream.stalled", actor=None, subject=run, comment=cause)
                notices.tell_of_stream(
                    run, "is stalled", ["Its target is not being kept current.", cause], event.sequence
                )


def watch(run: Run) -> None:
    with suppress(Refusal):  # the source cannot be reached now, and the next round tries again
        if run.state != State.RUNNING:
            # Not between two tries: the next one makes its own slot, which this might drop.
            if not run.is_under_way:
                services.release(run)
            return
        if run.is_following:
            _check_approval(run)
        _measure(run)


def _check_approval(run: Run) -> None:
    standing = StandingApproval.objects.filter(run=run.deciding_run).first()
    if standing and standing.revoked_by:
        services.call_off(run, f"{standing.revoked_by} revoked its approval. Request the job again with replace.")
    elif standing and standing.until <= timezone.now():
        services.call_off(run, "Its approval has expired. Request the job again with replace.")
    elif Run.objects.filter(
        plan_notes__continues=run.stream_id, state=State.EXPIRED, pk__gt=run.pk, stream=None
    ).exists():
        if run.stream and run.stream.pause == Pause.PLAN:
            services.call_off(run, "The request for its next plan has expired. Request the job again with replace.")
    elif run.key and run.key.retired_at:
        services.pause_for_rotation(run)


def _measure(run: Run) -> None:
    stream = run.stream
    follow = run.plan.content.follow
    if not stream or not follow:
        return
    source = run.ends[0]
    run.plan.content.source.refuse_if_changed(source)
    with open_store(source, Source) as store:
        retained = feed_for(run, store).behind(stream.bookmark.get("position", ""))
    limit = follow.most_retained_mb * 2**20
    sample = [round(timezone.now().timestamp()), sum(stream.counts.values()), round(lag_of(run, stream), 2), retained]
    this = Stream.objects.filter(pk=stream.pk)
    this.update(retained=retained, samples=[*stream.samples, sample][-MOST_SAMPLES:])
    kept = f"The source keeps {filesizeformat(retained)} of log for the stream, whose limit is {filesizeformat(limit)}."
    if retained > limit:
        services.call_off(
            run, f"{kept} It was stopped, and the source need keep none now. Request the job again with replace."
        )
        if not run.receipt:
            services.release(run)
    elif retained < limit / 4:
        this.update(is_warned=False)
    elif retained > limit / 2:
        with audited():
            if this.filter(is_warned=False).update(is_warned=True):
                event = record("stream.behind", actor=None, subject=run, retained=retained, limit=limit)
                notices.tell_of_stream(run, "is falling behind", [kept, "At the limit it is stopped."], event.sequence)
