"""Makes the database the queue's truth: nothing depends on a message arriving or a worker surviving."""

from datetime import timedelta

from django.conf import settings
from django.db.models import Q
from django.utils import timezone

from connections.services import open_store
from governance.errors import Refusal
from runs.approvals import enqueue
from runs.delphix.driving.clearing import clear_up_ended
from runs.endings import ask_target, conclude, worker_lost
from runs.models import Pulse, Run, State
from runs.plan import Endpoint
from runs.states import move
from runs.streams.follower import unattended
from runs.supervision import SILENCE


def sweep() -> None:
    now = timezone.now()
    Pulse.objects.update_or_create(pk=1, defaults={"at": now})
    for run in Run.objects.requested().filter(
        state=State.PENDING_APPROVAL, requested_at__lt=now - timedelta(days=settings.MASKGOV_REQUEST_DAYS)
    ):
        move(run, State.PENDING_APPROVAL, State.EXPIRED)
    for run in Run.objects.filter(
        state=State.RUNNING, pipeline=None, is_following=False, heartbeat_at__lt=now - SILENCE
    ):
        _settle(run)
    resend_approved()
    clear_up_ended()


def resend_approved() -> None:
    """The oldest for each free target, so that runs on one target keep their order."""
    for run in unattended().only("pk"):
        enqueue(run.pk, "follow_stream")
    busy = set(Run.objects.filter(state=State.RUNNING, is_following=False).values_list("target_identity", flat=True))
    waiting = Run.objects.filter(state=State.APPROVED).exclude(parent__state=State.APPROVED)
    for run in waiting.order_by("id").only("target_identity", "retry_at", "parent"):
        is_free = run.parent_id or run.target_identity not in busy  # a pipeline has taken its targets already
        if is_free and not (run.retry_at and run.retry_at > timezone.now()):
            enqueue(run.pk)
        busy.add(run.target_identity)


def _settle(run: Run) -> None:
    published: bool | None = None
    try:
        if Endpoint.of(target := run.ends[1]) == run.plan.content.target:
            published = ask_target(open_store(target), run.receipt)
    except Refusal:
        pass
    if published is None and run.receipt:
        stage = (
            f"The worker died while publishing. Waiting until {run.target}, at its planned address, says whether it "
            "finished."
        )
        Run.objects.filter(pk=run.pk, state=State.RUNNING).update(stage=stage)
        return
    problems = [worker_lost(run, "died")]
    # If the worker has come back to life meanwhile, the run is still its own.
    conclude(run, published=bool(published), problems=problems, only_if=Q(heartbeat_at=run.heartbeat_at))


def can_take_work() -> bool:
    return Pulse.objects.filter(at__gte=timezone.now() - SILENCE).exists()
