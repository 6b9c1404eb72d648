from celery import shared_task

from connections import remote_calls
from connections.services import open_store


@shared_task
def run_errand(errand_id: int) -> None:
    remote_calls.perform(errand_id, open_store)


@shared_task
def forget_errands() -> None:
    remote_calls.forget_abandoned()
