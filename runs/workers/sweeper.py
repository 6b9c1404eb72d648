"""Resends approved runs and settles abandoned ones, so that no run depends on a message or a worker surviving."""

from contextlib import suppress
from datetime import timedelta

from django.conf import settings
from django.db.models import Q, QuerySet
from django.utils import timezone

from connections.opening import (
    open_store,
)
from connections.services import identify
from connections.stores.capabilities import (
    Target,
)
from governance import queues
from governance.audit.chain import record
from governance.claims import silent_for
from governance.errors import Refusal
from governance.try_lock import one_at_a_time
from runs.delphix.client.clearing import clear_up
from runs.lifecycle.dispatch import enqueue
from runs.lifecycle.revocation import end_plans_of_retired_keys
from runs.lifecycle.states import move
from runs.models import UNDER_WAY, Run, State
from runs.plan import Endpoint
from runs.planning.routing import queue_of
from runs.workers.outcome import ask_target, conclude, worker_lost
from runs.workers.streams.follower import unclaimed_streams
from runs.workers.supervision import HEARTBEAT_TIMEOUT

_SHORTEST_WAIT = timedelta(seconds=10)
_LONGEST_WAIT = timedelta(minutes=10)


def sweep() -> None:
    now = timezone.now()
    # If no sweep could write lately, as on a full disk, then nor could a heartbeat. Workers get a turn first.
    was_cut_off = queues.has_pulse(queues.SWEEP, since=now - timedelta(days=365)) and not can_take_work()
    queues.beat(queues.SWEEP)
    for run in Run.objects.requested().filter(
        state=State.PENDING_APPROVAL, requested_at__lt=now - timedelta(days=settings.MASKGOV_REQUEST_DAYS)
    ):
        move(run, State.PENDING_APPROVAL, State.EXPIRED)
    end_plans_of_retired_keys()
    for run in () if was_cut_off else _abandoned():
        if not _settle_on_its_queue(run):
            _await_worker(run, queue_of(run.pk))
    resend_approved()
    for run in {*_uncleared(), *_with_leftovers()}:
        _settle_on_its_queue(run)


def _abandoned() -> QuerySet[Run]:
    silent = Run.objects.filter(silent_for(HEARTBEAT_TIMEOUT), state=State.RUNNING)
    return silent.filter(pipeline=None, is_following=False)


def _uncleared() -> QuerySet[Run]:
    return Run.objects.filter(handover__isnull=False, handover__cleared_at=None).exclude(state__in=UNDER_WAY)


def _with_leftovers() -> QuerySet[Run]:
    """Return the runs that may have left shadow tables or files in a target that no other run is writing now."""
    busy = Run.objects.filter(state=State.RUNNING, is_following=False).values("target_identity")
    return Run.objects.filter(clear_at__lte=timezone.now()).exclude(target_identity__in=busy)


def _settle_on_its_queue(run: Run) -> bool:
    """Settle the run here, or send it to its queue. Return False if that queue has no worker."""
    queue = queue_of(run.pk)
    if not queues.is_in_reach(queue):
        return queues.send("runs.tasks.settle_run", run.pk, queue, queues.PULSE_SECONDS)
    settle(run.pk)
    return True


def settle(run_id: int) -> None:
    if run := _abandoned().filter(pk=run_id).first():
        _settle(run)
        return
    if run := _uncleared().filter(pk=run_id).first():
        clear_up(run)
    with one_at_a_time("leftovers") as is_free:  # a target that is down takes long to say so
        if is_free and (run := _with_leftovers().filter(pk=run_id).first()):
            _remove_leftovers(run)


def _remove_leftovers(run: Run) -> None:
    """Remove what a run left in its target. This is tried less and less often, until it is gone."""
    now = timezone.now()
    wait = min(max((now - (run.ended_at or now)) / 10, _SHORTEST_WAIT), _LONGEST_WAIT)
    next_try = now + wait
    if not Run.objects.filter(pk=run.pk, clear_at=run.clear_at).update(clear_at=next_try):
        return
    with suppress(Refusal):
        connection = run.ends[1]
        run.plan.content.target.refuse_if_changed(connection)
        with open_store(connection, Target) as target:
            if target.has_leftovers():
                identify(connection)  # which refuses an address that has come to lead to a source
                target.settle(None)
                if target.has_leftovers():
                    return
                record("run.cleared_up", actor=None, subject=run)
        Run.objects.filter(pk=run.pk, clear_at=next_try).update(clear_at=None)


def _await_worker(run: Run, queue: str) -> None:
    """Leave the run for a worker of its queue, which alone can clear up its target. A cancelled run ends now."""
    if (run.cancelled_by or run.is_called_off) and not run.receipt:
        _conclude(run, published=False)
    else:
        stage = f"The worker died, and the next one will clear up. {queues.no_worker(queue)}"
        _abandoned().filter(pk=run.pk).update(stage=stage)


def resend_approved() -> None:
    """Send again the unclaimed streams, and the oldest approved run for each free target, which keeps their order."""
    for run in unclaimed_streams().only("pk"):
        enqueue(run.pk, "follow_stream")
    busy = set(Run.objects.filter(state=State.RUNNING, is_following=False).values_list("target_identity", flat=True))
    waiting = Run.objects.filter(state=State.APPROVED).exclude(parent__state=State.APPROVED)
    for run in waiting.order_by("id").only("target_identity", "retry_at", "parent"):
        is_free = run.parent_id or run.target_identity not in busy  # a pipeline has taken its targets already
        if is_free and not (run.retry_at and run.retry_at > timezone.now()):
            enqueue(run.pk)
        busy.add(run.target_identity)


def _settle(run: Run) -> None:
    published: bool | None = None
    try:
        target = run.ends[1]
        if Endpoint.of(target) == run.plan.content.target:
            with open_store(target, Target) as store:
                published = ask_target(store, run.receipt)
    except Refusal:
        pass
    if published is None and run.receipt:
        stage = (
            f"The worker died while publishing. Waiting until {run.target}, at its planned address, says whether it "
            "finished."
        )
        Run.objects.filter(pk=run.pk, state=State.RUNNING).update(stage=stage)
        return
    _conclude(run, published=bool(published))


def _conclude(run: Run, *, published: bool) -> None:
    problems = worker_lost(run, "died")
    # If the worker has come back to life meanwhile, the run is still its own.
    conclude(run, published=published, problems=problems, only_if=Q(heartbeat_at=run.heartbeat_at))


def can_take_work() -> bool:
    return queues.has_pulse(queues.SWEEP)
