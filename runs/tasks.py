"""Declares the Celery tasks for runs, streams, schedules, due dumps and notifications."""

import threading

from celery import shared_task, signals
from django.conf import settings

from governance import queues
from governance.audit.chain import through
from governance.models import Door
from governance.try_lock import one_at_a_time
from runs.notifications import notices, outbox
from runs.planning.routing import queue_of
from runs.scheduling import firing
from runs.workers import due_dumps, spreading, supervision, sweeper, worker
from runs.workers.streams import follower, watch

# Runs never take all of a worker's threads, so the sweeper always gets its turn.
_slots = threading.BoundedSemaphore(settings.MASKGOV_RUNS_AT_ONCE)


def _is_ours(run_id: int) -> bool:
    """Tell whether this worker serves the run's queue, which may have changed since the message was sent."""
    return queues.is_in_reach(queue_of(run_id))


@shared_task
def execute_run(run_id: int) -> None:
    if not _is_ours(run_id) or not _slots.acquire(blocking=False):
        return
    try:
        with through(Door.WORKER):
            has_worked = worker.perform(run_id)
    finally:
        _slots.release()
    if has_worked:
        follow_stream(run_id)  # here, where the first copy's known values are
        sweeper.resend_approved()


@shared_task
def help_run(run_id: int) -> None:
    if _is_ours(run_id) and _slots.acquire(blocking=False):
        try:
            spreading.help_run(run_id)
        finally:
            _slots.release()


@shared_task
def follow_stream(run_id: int) -> None:
    with through(Door.WORKER):
        if _is_ours(run_id):
            follower.claim_stream(run_id)


@shared_task
def watch_streams() -> None:
    with through(Door.WORKER):
        watch.tell_of_stalls()
    with one_at_a_time("watch") as is_free, through(Door.WORKER):
        for run in watch.watched() if is_free else ():
            queue = run.ends[0].queue
            if queues.is_in_reach(queue):
                watch.watch(run)
            else:
                queues.send("runs.tasks.watch_stream", run.pk, queue, queues.PULSE_SECONDS)


@shared_task
def watch_stream(run_id: int) -> None:
    with one_at_a_time(f"watch {run_id}") as is_free, through(Door.WORKER):
        for run in watch.watched() if is_free else ():
            if run.pk == run_id:
                watch.watch(run)


@shared_task
def settle_run(run_id: int) -> None:
    with one_at_a_time("settle") as is_free, through(Door.WORKER):
        if is_free and _is_ours(run_id):
            sweeper.settle(run_id)


@shared_task
def sweep() -> None:
    with through(Door.WORKER):
        sweeper.sweep()


@shared_task
def check_schedules() -> None:
    with through(Door.WORKER):
        for firing_id in firing.note_due():
            firing.enqueue(firing_id)


@shared_task
def fire(firing_id: int) -> None:
    with one_at_a_time("fire") as is_free, through(Door.WORKER):
        if is_free:
            firing.fire(firing_id)


@shared_task
def delete_due_dumps() -> None:
    for target_id, queue in set(due_dumps.due_dumps().values_list("run__target", "run__target__queue")):
        queues.send("runs.tasks.delete_dumps_in", target_id, queue)


@shared_task
def delete_dumps_in(target_id: int) -> None:
    # A place that is down takes long to say so, and must not take every thread. The next round sends the rest again.
    with one_at_a_time("delete dumps") as is_free, through(Door.WORKER):
        for copy in due_dumps.due_dumps().filter(run__target=target_id) if is_free else ():
            due_dumps.delete_dump(copy)


@shared_task
def deliver() -> None:
    with one_at_a_time("deliver") as is_free:
        if is_free:
            outbox.deliver_due()


@shared_task
def remind() -> None:
    notices.remind()
    notices.remind_holders()
    outbox.forget_old()


@signals.worker_ready.connect
def sweep_at_once(**_: object) -> None:
    sweep.delay()


@signals.worker_shutting_down.connect
def stop_runs(**_: object) -> None:
    supervision.shutting_down.set()
