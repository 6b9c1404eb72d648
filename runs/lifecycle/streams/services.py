"""Pauses, resumes and ends streams."""

from contextlib import suppress

from django.db.models import Q
from django.utils import timezone

from connections.opening import (
    open_store,
)
from connections.services import identify
from connections.stores.capabilities import (
    Source,
)
from governance.audit.chain import audited, record
from governance.errors import Conflict, Refusal
from governance.models import User
from governance.roles import Permission, may, require
from runs.lifecycle.comments import checked_comment
from runs.lifecycle.run_requests import RunSpec, open_request
from runs.lifecycle.states import move
from runs.lifecycle.streams.starting import feed_for
from runs.models import UNDER_WAY, Pause, Run, State, Stream
from runs.notifications import notices
from runs.planning.context import PlanningContext
from runs.planning.proposals import propose


def _stream_of(run: Run) -> Q:
    return Q(runs__in=Run.objects.following().filter(pk=run.pk))


@audited()
def pause_run(*, actor: User, run: Run, comment: str = "") -> None:
    require(actor, Permission.CANCEL_RUN)
    if not Stream.objects.filter(_stream_of(run), pause="").update(pause=Pause.ASKED):
        raise Conflict("Only a run that is following changes can be paused.")
    record("run.paused", actor=actor, subject=run, comment=checked_comment(comment))
    run.refresh_from_db()


@audited()
def resume_run(*, actor: User, run: Run, comment: str = "") -> None:
    require(actor, Permission.CANCEL_RUN)
    if Stream.objects.filter(_stream_of(run), pause=Pause.PLAN).exists():
        raise Conflict("The stream needs a new plan. Request the job again, and have that approved.")
    if not Stream.objects.filter(_stream_of(run)).exclude(pause="").update(pause="", moved_at=timezone.now()):
        raise Conflict("This run is not paused.")
    Run.objects.filter(pk=run.pk).update(problems=[])
    record("run.resumed", actor=actor, subject=run, comment=checked_comment(comment))
    run.refresh_from_db()


@audited()
def pause_stream(run: Run, why: Pause, problems: list[str]) -> bool:
    """Pause a stream because of a fault or an outdated plan, and tell its users. Return False if nothing changed."""
    if not Stream.objects.filter(_stream_of(run)).exclude(pause=Pause.PLAN).update(pause=why):
        return False
    Run.objects.filter(pk=run.pk).update(problems=problems)
    event = record("run.paused", actor=None, subject=run, problems=problems)
    notices.tell_of_stream(run, "is paused", problems, event.sequence)
    return True


def pause_for_rotation(run: Run) -> None:
    pause_stream(run, Pause.PLAN, [f"The masking key {run.key} was rotated. Request the job again."])


def request_next_plan(run: Run) -> None:
    """Request a new plan for a stream whose source has changed, with discovery's rules for the new columns."""
    run.refresh_from_db()
    context = PlanningContext(run.task, has_drifted=True)
    try:
        if not run.job or not may(run.requested_by, Permission.REQUEST_RUN):
            raise Refusal(f"{run.requested_by} may no longer request runs.")
        proposal = propose(run.job, run.plan.content.parameters, context)
        following = open_request(run.requested_by, proposal, RunSpec(ticket=run.ticket), context)
        outcome = [f"{following} was requested with the next plan. If it is not approved, request the job again."]
    except Refusal as refusal:
        outcome = ["No new plan could be made. Put this right, and request the job again:", *refusal.problems]
    Run.objects.following().filter(pk=run.pk, stream__pause=Pause.PLAN).update(problems=[*run.problems, *outcome])


@audited()
def call_off(run: Run, problem: str) -> None:
    """Tell a stream's worker to end the run as failed, with this problem."""
    if Run.objects.filter(pk=run.pk, state=State.RUNNING, is_called_off=False).update(
        is_called_off=True, problems=[problem]
    ):
        record("run.cancel_requested", actor=None, subject=run, comment=problem)


def end(run: Run) -> None:
    with audited():
        run.refresh_from_db()
        state = State.CANCELLED if run.cancelled_by else State.FAILED
        fields = {"stage": "", **({"problems": []} if run.cancelled_by else {})}
        if not move(run, State.RUNNING, state, actor=run.cancelled_by, fields=fields):
            return
        for waiting in Run.objects.filter(state__in=UNDER_WAY, plan_notes__continues=run.stream_id):
            move(waiting, State(waiting.state), State.CANCELLED, comment="Its stream has ended.")
    with suppress(Refusal):  # the watch tries again
        release(run)


def release(run: Run) -> None:
    """Tell the source that it need keep no more log for an ended stream."""
    source = run.ends[0]
    if identify(source).identity != run.source_identity:
        raise Refusal(f"{source} now leads to another place.")
    with open_store(source, Source) as store:
        feed_for(run, store).release()
    with audited():
        if Stream.objects.filter(runs=run, released_at=None).update(released_at=timezone.now(), retained=0, pause=""):
            record("stream.released", actor=None, subject=run, slot=str(run.stream))
