from celery import shared_task

from connections import errands
from connections.services import open_store


@shared_task
def run_errand(errand_id: int) -> None:
    errands.perform(errand_id, open_store)


@shared_task
def forget_errands() -> None:
    errands.forget_abandoned()
