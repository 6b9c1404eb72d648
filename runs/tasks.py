import threading

from celery import shared_task, signals
from django.conf import settings

from governance.audit.chain import through
from governance.models import Door
from runs import sweeper, worker

# Runs never take all of a worker's threads, so the sweeper always gets its turn.
_slots = threading.BoundedSemaphore(settings.MASKGOV_RUNS_AT_ONCE)


@shared_task
def execute_run(run_id: int) -> None:
    if not _slots.acquire(blocking=False):
        return
    try:
        with through(Door.WORKER):
            worker.perform(run_id)
    finally:
        _slots.release()


@shared_task
def sweep() -> None:
    with through(Door.WORKER):
        sweeper.sweep()


@signals.worker_ready.connect
def sweep_at_once(**_: object) -> None:
    sweep.delay()


@signals.worker_shutting_down.connect
def stop_runs(**_: object) -> None:
    worker.shutting_down.set()
