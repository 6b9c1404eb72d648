"""Chooses the queue whose workers carry out a run, or plan a scheduled one."""

from collections.abc import Iterable
from contextlib import suppress

from connections.models import Connection
from governance.audit.chain import subject_of
from governance.errors import Refusal, listing
from runs.jobs.parameters import BoundJob
from runs.models import Job, Run, Task


def _on_queues(inputs: Iterable[str]) -> list[Connection]:
    named = set(inputs)
    return [connection for connection in Connection.objects.exclude(queue="") if subject_of(connection) in named]


def check_one_queue(inputs: Iterable[str]) -> None:
    connections = _on_queues(inputs)
    if len({connection.queue for connection in connections}) > 1:
        raise Refusal(
            "One worker must reach all of a job's connections, but they are on different queues: "
            f"{listing(f'{connection} on {connection.queue}' for connection in connections)}. Put them on one."
        )


def queue_of(run_id: int) -> str:
    """Return the queue of a run's connections. A pipeline's own run has none, and its jobs each go to their own."""
    if not Connection.objects.exclude(queue="").exists():
        return ""
    inputs = Run.objects.filter(pk=run_id, pipeline=None).values_list("plan_notes__inputs", flat=True).first()
    return next((connection.queue for connection in _on_queues(inputs or ())), "")


def planning_queue(task: Task) -> str:
    work = task.work
    steps = [(work, {})] if isinstance(work, Job) else [(step.job, step.parameters) for step in work.steps.all()]
    inputs = []
    for job, fixed in steps:
        with suppress(Refusal):  # planning will say what is missing
            bound = BoundJob(job, task.parameters | fixed)
            inputs += [subject_of(bound.source), subject_of(bound.target)]
            inputs += [f"connection:{name}" for name in (bound.dictionary_connection, bound.storage_connection)]
    return next((connection.queue for connection in _on_queues(inputs)), "")
