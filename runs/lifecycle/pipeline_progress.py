"""Keeps a pipeline's jobs in step. No process leads them: each job reads the others' rows in the database."""

from django.db.models import Q
from django.utils import timezone

from connections.stores.base import overlap
from governance.audit.chain import audited, record, timestamp
from runs.models import Readiness, Run, State


def may_start(run: Run) -> bool:
    """Tell whether it is the run's turn and its targets are free. Call it under the audit lock.

    A pipeline takes all its targets at once, so two pipelines never wait for each other.
    """
    if run.parent:
        earlier = run.parent.steps.filter(pk__lt=run.pk, readiness=Readiness.WORKING)
        waits = run.parent.plan.pipeline.in_turn and not run.parent.receipt and earlier.exists()
        return run.parent.state == State.RUNNING and not waits
    holding = Q(state=State.RUNNING, is_following=False) | Q(state=State.APPROVED, parent__state=State.RUNNING)
    held = Run.objects.filter(holding).values_list("target_identity", flat=True)
    return not any(overlap(part.target_identity, other) for part in run.parts for other in held)


def have_reached(pipeline_id: int, readiness: Readiness) -> bool:
    is_ready = Q(state=State.RUNNING, readiness__gte=readiness, is_called_off=False)
    lagging = Run.objects.filter(parent_id=pipeline_id, parent__receipt__isnull=True).exclude(is_ready)
    return not lagging.exists()


@audited()
def decide_to_publish(pipeline: Run) -> bool:
    """Commit the pipeline to publishing, if all its jobs are prepared.

    From then on nothing is cancelled, and a job that fails to publish is done again.
    """
    if not have_reached(pipeline.pk, Readiness.PREPARED):
        return False
    undecided = Run.objects.filter(pk=pipeline.pk, receipt__isnull=True)
    if undecided.update(receipt={"decided": timestamp(timezone.now())}, stage="Publishing"):
        record("run.publishing", actor=None, subject=pipeline)
    return True


def outcome_of(pipeline: Run) -> tuple[State, list[str]]:
    """Return the final state and the problems of a pipeline whose jobs have all ended."""
    steps = pipeline.parts
    published = [step.name for step in steps if step.state == State.SUCCEEDED]
    if len(published) == len(steps):
        return State.SUCCEEDED, []
    problems = [f"{step.name}: {problem}" for step in steps for problem in step.problems]
    if published:
        others = ", ".join(step.name for step in steps if step.state != State.SUCCEEDED)
        problems.insert(
            0, f"Published: {', '.join(published)}. Not published, and as they were: {others}. Run the pipeline again."
        )
    is_stopped = pipeline.cancelled_by or pipeline.is_called_off
    return State.CANCELLED if is_stopped and not published else State.FAILED, problems
