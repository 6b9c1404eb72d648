"""Turns a schedule's due times into runs. The database says what is due, so a restart fires nothing twice."""

import logging
from datetime import datetime, timedelta
from itertools import islice, takewhile

from django.utils import timezone

from governance import queues
from governance.audit.chain import audited, record, timestamp
from governance.claims import take_lease
from governance.errors import Refusal, refuse_if
from runs.lifecycle.approvals import standing_approval_for
from runs.lifecycle.retries import wait_before
from runs.lifecycle.run_requests import RunSpec, open_request
from runs.lifecycle.states import move
from runs.models import Firing, Run, State, Task
from runs.models.tasks import FiringOutcome
from runs.notifications import notices
from runs.planning.context import PlanningContext
from runs.planning.pipelines import PipelineProposal, propose_work
from runs.planning.proposals import Proposal
from runs.planning.routing import planning_queue
from runs.scheduling.obstacles import obstacles_of

logger = logging.getLogger(__name__)
LATEST = timedelta(hours=1)
"""A firing later than this counts as missed, or a nightly run could load the source in the daytime."""
_LONGEST_PLANNING = timedelta(minutes=15)
_MOST_MISSED = 1000


def note_due() -> list[int]:
    """Return the firings that a worker should take now."""
    now = timezone.now()
    for task in Task.objects.filter(due_at__lte=now):
        _advance(task, now)
    return list(Firing.objects.filter(outcome=FiringOutcome.DUE, try_at__lte=now).values_list("pk", flat=True))


def enqueue(firing_id: int) -> None:
    """Send a firing to its queue.

    If that queue has no worker, a default worker gets it, retries later, and in the end tells the task's owner.
    """
    task = Task.objects.filter(firings=firing_id).first()
    if task and not queues.send("runs.tasks.fire", firing_id, planning_queue(task)):
        queues.send("runs.tasks.fire", firing_id, "")


@audited()
def _advance(task: Task, now: datetime) -> None:
    first = task.due_at or now
    if not Task.objects.filter(pk=task.pk, due_at=first).update(due_at=next(task.times_after(now), None)):
        return

    def due_since(moment: datetime) -> list[datetime]:
        return list(islice(takewhile(lambda time: time <= now, task.times_after(moment)), _MOST_MISSED))

    times = sorted({first, *due_since(first), *due_since(max(first, now - LATEST))})
    fired = times.pop() if times[-1] > now - LATEST else None
    why = ["maskgov's scheduler or worker was not running."]
    firings = [Firing(task=task, due_at=time, outcome=FiringOutcome.MISSED, problems=why) for time in times]
    firings += [Firing(task=task, due_at=fired, outcome=FiringOutcome.DUE, try_at=now)] if fired else []
    Firing.objects.bulk_create(firings, ignore_conflicts=True)  # after the clock was set back, a time may come again
    if times:
        record(
            "task.missed",
            actor=None,
            subject=task,
            count=len(times),
            first=timestamp(times[0]),
            last=timestamp(times[-1]),
        )
        notices.tell_not_started(task, times[-1], [f"Scheduled times that were missed: {len(times):,}.", *why])


def fire(firing_id: int) -> None:
    due = Firing.objects.filter(pk=firing_id, outcome=FiringOutcome.DUE)
    if not take_lease(due.filter(try_at__lte=timezone.now()), _LONGEST_PLANNING):
        return None
    firing = Firing.objects.select_related("task__job", "task__owner").get(pk=firing_id)
    task = firing.task
    context = PlanningContext(firing.task, is_scheduled=True)
    try:
        if task.paused or not task.cron:
            return _settle(firing, FiringOutcome.SKIPPED, problems=["The schedule was paused."])
        refuse_if(obstacles_of(task))
        return _start(firing, propose_work(task.work, task.parameters, context), context)
    except Refusal as refusal:
        problems = refusal.problems
        if refusal.is_transient and (wait := wait_before(firing.tries, is_scheduled=True)):
            due.update(try_at=timezone.now() + wait, problems=problems)
            return None
    except Exception as error:
        logger.exception("%s failed unexpectedly.", firing)
        problems = [f"Planning failed unexpectedly ({type(error).__name__}). The worker's log says where."]
    return _settle(firing, FiringOutcome.REFUSED, problems=problems)


@audited()
def _start(firing: Firing, proposal: Proposal | PipelineProposal, context: PlanningContext) -> None:
    task = firing.task
    if not Firing.objects.filter(pk=firing.pk, outcome=FiringOutcome.DUE).exists():
        return None
    runs = task.runs.filter(parent=None)
    if busy := runs.filter(state__in=[State.APPROVED, State.RUNNING]).first():
        return _settle(firing, FiringOutcome.SKIPPED, busy, [f"{busy} had not ended."])
    waiting = runs.filter(state=State.PENDING_APPROVAL, is_scheduled=True)
    same = waiting.filter(plan_id=proposal.plan.digest).first()
    if same and not standing_approval_for(same):
        return _settle(firing, FiringOutcome.WAITING, same)
    for stale in waiting:
        move(stale, State.PENDING_APPROVAL, State.CANCELLED, comment="The schedule has made a newer request.")
    run = open_request(task.owner, proposal, RunSpec(), context)
    return _settle(firing, FiringOutcome.WAITING if run.state == State.PENDING_APPROVAL else FiringOutcome.STARTED, run)


@audited()
def _settle(firing: Firing, outcome: FiringOutcome, run: Run | None = None, problems: list[str] | None = None) -> None:
    if not Firing.objects.filter(pk=firing.pk, outcome=FiringOutcome.DUE).update(
        outcome=outcome, run=run, problems=problems or []
    ):
        return
    if outcome in (FiringOutcome.REFUSED, FiringOutcome.SKIPPED):
        record(
            f"task.{outcome.value}", actor=None, subject=firing.task, due=timestamp(firing.due_at), problems=problems
        )
    if outcome == FiringOutcome.REFUSED:
        notices.tell_not_started(firing.task, firing.due_at, problems or [])
