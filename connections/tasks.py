from celery import shared_task

from connections import remote_calls
from connections.opening import answer_here


@shared_task
def run_errand(call_id: int) -> None:
    remote_calls.perform(call_id, answer_here)


@shared_task
def forget_errands() -> None:
    remote_calls.forget_abandoned()
