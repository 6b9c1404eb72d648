import threading

from celery import shared_task

from governance.audit.chain import through
from governance.models import Door
from rules.discovery import services

# One at a time in a worker, so that runs and the sweeper keep their threads. The others are sent again.
_slot = threading.Lock()


@shared_task
def discover(scan_id: int) -> None:
    if _slot.acquire(blocking=False):
        try:
            with through(Door.WORKER):
                services.perform_scan(scan_id)
        finally:
            _slot.release()


@shared_task
def sweep_scans() -> None:
    with through(Door.WORKER):
        services.sweep_scans()
