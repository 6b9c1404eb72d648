"""Sends a run's id to the Celery queue whose workers can reach its connections."""

from django.db.models import Q

from governance import queues
from runs.models import Run, State
from runs.planning.routing import queue_of


def enqueue(run_id: int, task: str = "execute_run", expires: int = 60) -> None:
    queue = queue_of(run_id)
    waiting = Run.objects.filter(Q(state=State.APPROVED) | Q(state=State.RUNNING, is_following=True), pk=run_id)
    if not queues.send(f"runs.tasks.{task}", run_id, queue, expires):
        waiting.update(stage=queues.no_worker(queue))
        return
    outdated = waiting.filter(stage__startswith=queues.NO_WORKER)
    if outdated.exists():
        outdated.update(stage="")
