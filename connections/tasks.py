from celery import shared_task

from connections import remote_calls
from connections.opening import answer_here


# Messages and schedules name these tasks, so their first names stay.
@shared_task(name=remote_calls.TASK)
def answer_remote_call(call_id: int) -> None:
    remote_calls.perform(call_id, answer_here)


@shared_task(name="connections.tasks.forget_errands")
def forget_remote_calls() -> None:
    remote_calls.forget_abandoned()
