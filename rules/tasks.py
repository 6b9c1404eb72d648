"""Declares the Celery tasks that run discovery scans and clean up after dead workers."""

from celery import shared_task

from governance.audit.chain import through
from governance.models import Door
from governance.try_lock import one_at_a_time
from rules.discovery import services


@shared_task
def discover(scan_id: int) -> None:
    with one_at_a_time("discover") as is_free, through(Door.WORKER):
        if is_free:
            services.perform_scan(scan_id)


@shared_task
def sweep_scans() -> None:
    with through(Door.WORKER):
        services.sweep_scans()
