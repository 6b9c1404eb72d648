"""Finds what would refuse a task's next run, as far as that can be told without reaching a source."""

from django.db.models import QuerySet

from governance.errors import Problems, collecting
from governance.roles import Permission, may
from runs.jobs.values import checked_values
from runs.models import Task


def obstacles_of(task: Task) -> Problems:
    problems = Problems()
    if task.cron and not may(task.owner, Permission.REQUEST_RUN):
        problems.append(f"The task's owner, {task.owner}, may no longer request runs. Save the task as an engineer.")
    with collecting(problems):
        checked_values(task.work, task.parameters)
    for step in task.pipeline.steps.all() if task.pipeline else ():
        with collecting(problems, f"Job {step.job} in {task.pipeline}"):
            checked_values(step.job, step.parameters, are_all=False)
    return problems


def with_work(tasks: QuerySet[Task]) -> QuerySet[Task]:
    """Fetch with the tasks what `obstacles_of` reads."""
    related = tasks.select_related("job__mask_rules", "pipeline", "owner")
    return related.prefetch_related("pipeline__steps__job__mask_rules")


def obstructed(tasks: QuerySet[Task]) -> dict[Task, Problems]:
    found = {task: obstacles_of(task) for task in with_work(tasks)}
    return {task: problems for task, problems in found.items() if problems}
