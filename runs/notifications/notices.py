"""Decides who is told of each event, and puts the messages in the outbox."""

import logging
from collections.abc import Callable, Iterable
from datetime import datetime, timedelta
from functools import wraps
from itertools import groupby
from typing import Any, ParamSpec

from django.conf import settings
from django.db import transaction
from django.urls import reverse
from django.utils import timezone

from governance import edits
from governance.audit.chain import timestamp
from governance.errors import listing
from governance.models import User
from governance.roles import Permission, may
from rules.wording import suggestions_in_words
from runs.models import Copy, Delivery, Run, StandingApproval, State, Task, Webhook
from runs.models.notifications import Event, may_be_told
from runs.planning.authorship import conflict_of_interest
from runs.review.changes import differences
from runs.review.decisions import last_decision_on

logger = logging.getLogger(__name__)
Given = ParamSpec("Given")
_REMIND_AFTER_DAYS = (1, 3, 7)
_WARN_BEFORE_DAYS = (14, 3)
_MOST_LINES = 15


def _logging_faults(tell: Callable[Given, None]) -> Callable[Given, None]:
    """Log a fault in preparing a notification instead of raising it, so that it cannot undo the change."""

    @wraps(tell)
    def guarded(*args: Given.args, **kwargs: Given.kwargs) -> None:
        try:
            with transaction.atomic():
                tell(*args, **kwargs)
        except Exception:
            logger.exception("A notification could not be prepared.")

    return guarded


def _names_in(about: Run | Task) -> set[str]:
    """Return the job's name, or a pipeline's with those of its jobs."""
    if isinstance(about, Run):
        return {about.name, *(part.name for part in about.parts)}
    steps = about.pipeline.steps.select_related("job") if about.pipeline else ()
    return {about.work.name, *(step.job.name for step in steps)}


def _post(
    event: Event,
    key: str,
    about: Run | Task,
    title: str,
    lines: list[str],
    page: str,
    people: Iterable[User],
    **facts: Any,
) -> None:
    if len(lines) > _MOST_LINES:
        lines = [*lines[:_MOST_LINES], f"And {len(lines) - _MOST_LINES} more."]
    url = settings.MASKGOV_URL + page if settings.MASKGOV_URL else None
    message = {
        "event": event.value,
        "title": title,
        "lines": lines,
        "url": url,
        "job": about.work.name,
        "at": timestamp(timezone.now()),
        **facts,
    }
    readers = {user for user in people if settings.MASKGOV_EMAIL_URL and may_be_told(user, event)}
    names = _names_in(about)
    hooks = [hook for hook in Webhook.objects.all() if hook.subscribes_to(event, names)]
    common = {"message": message, "try_at": timezone.now()}
    deliveries = [Delivery(key=f"{event.value}:{key}:user:{user.pk}", user=user, **common) for user in readers]
    deliveries += [Delivery(key=f"{event.value}:{key}:webhook:{hook.pk}", webhook=hook, **common) for hook in hooks]
    Delivery.objects.bulk_create(deliveries, ignore_conflicts=True)


def _about_run(event: Event, run: Run, what: str, lines: list[str], people: Iterable[User], occasion: str = "") -> None:
    facts = {"run": run.pk, "state": run.state, "plan_digest": run.plan_id, "task": run.task_name}
    page = reverse("admin:runs_run_change", args=[run.pk])
    _post(event, f"run:{run.pk}:{occasion}", run, f"{run} of {run.name} {what}", lines, page, people, **facts)


def _concerned(run: Run) -> list[User]:
    people = [run.requested_by, *(run.task.notify.all() if run.task else ())]
    if not may(run.requested_by, Permission.VIEW_RUNS):  # a recipient may not be told why their fresh run failed
        people.append(run.deciding_run.requested_by)
    return people


def _officers_for(run: Run) -> list[User]:
    authorship = edits.Authorship()
    decided = set(run.decisions.values_list("officer", flat=True))
    officers = (user for user in User.objects.exclude(pk__in=decided) if may(user, Permission.DECIDE_RUN))
    return [officer for officer in officers if not conflict_of_interest(officer, run, authorship)]


def _request_in_words(run: Run) -> list[str]:
    by = f"The schedule of {run.task_name or 'a task'}" if run.is_scheduled else str(run.requested_by)
    copies = listing(f"{part.source} to {part.target}" for part in run.parts)
    asks = "asks ahead, for later runs that copy" if run.notes.ahead_like else "asks to copy"
    lines = [f"{by} {asks} {copies}.", f"Purpose: {run.terms.purpose or 'none was given.'}"]
    if last := last_decision_on(run):
        lines.append(last.in_words)
    elif run.baseline and run.baseline.plan_id == run.plan_id:
        lines.append("This very plan was approved before, but no standing approval covers it now.")
    return lines + [line for part in run.parts for line in _changes_in_words(part)]


def _changes_in_words(run: Run) -> list[str]:
    lines = [f"Suggested for {words}" for words in suggestions_in_words(run.notes.suggested)]
    changed = differences(run.baseline.plan.content, run.plan.content) if run.baseline else []
    return lines + [
        f"{change.what}: {change.now}" + (f" Before: {change.before}" if change.before else "") for change in changed
    ]


def _success_in_words(run: Run) -> str:
    when = ", before after_load ran" if run.plan.content.after_load else ""
    return f"Rows copied to {run.target}{when}: {run.rows:,}. Every check passed."


@_logging_faults
def tell_approval_needed(run: Run) -> None:
    people = [*_officers_for(run), *(_concerned(run) if run.is_scheduled else ())]
    _about_run(Event.APPROVAL_NEEDED, run, "needs approval", _request_in_words(run), people)


@_logging_faults
def tell_of_state(run: Run, old: State) -> None:
    if run.state == State.SUCCEEDED and not run.is_following:
        is_quiet = run.is_scheduled and run.task and not run.task.mail_success
        lines = [_success_in_words(part) for part in run.parts]
        _about_run(Event.SUCCEEDED, run, "succeeded", lines, [] if is_quiet else _concerned(run))
    elif run.state == State.FAILED:
        _about_run(
            Event.FAILED,
            run,
            "failed",
            [*run.problems, *([] if run.has_published else ["Nothing was published."])],
            _concerned(run),
        )
    elif old == State.PENDING_APPROVAL and not run.standing_approval_id and run.state != State.CANCELLED:
        lines = [
            f"{decision}{f': {decision.comment}' if decision.comment else '.'}" for decision in run.decisions.all()
        ]
        what = "expired undecided" if run.state == State.EXPIRED else f"was {run.get_state_display().lower()}"
        _about_run(Event.DECIDED, run, what, lines, _concerned(run))


@_logging_faults
def tell_of_cancellation(run: Run) -> None:
    lines = [f"{run.cancelled_by} cancelled it."] if run.cancelled_by else []
    lines.append(run.cancellation_comment or "No reason was given.")
    _about_run(Event.DECIDED, run, "was cancelled", lines, _concerned(run), "cancelled")


@_logging_faults
def tell_of_stream(run: Run, what: str, lines: list[str], occasion: int) -> None:
    _about_run(Event.ATTENTION, run, what, lines, _concerned(run), str(occasion))


@_logging_faults
def tell_not_started(task: Task, due_at: datetime, problems: list[str]) -> None:
    page = reverse("admin:runs_task_change", args=[task.pk])
    people = [task.owner, *task.notify.all()]
    _post(
        Event.FAILED,
        f"task:{task.pk}:{timestamp(due_at)}",
        task,
        f"The task {task} did not start",
        problems,
        page,
        people,
        task=task.name,
    )


@_logging_faults
def remind() -> None:
    now = timezone.now()
    for run in Run.objects.requested().filter(state=State.PENDING_APPROVAL, requested_at__lt=now - timedelta(days=1)):
        days = max(day for day in _REMIND_AFTER_DAYS if day <= (now - run.requested_at).days)
        lines = [f"It expires on {timezone.localdate(run.expires_at)}.", *_request_in_words(run)]
        _about_run(Event.REMINDER, run, "still needs approval", lines, _officers_for(run), str(days))
    in_force = StandingApproval.objects.in_force()
    for standing in in_force.filter(until__lte=now + timedelta(days=max(_WARN_BEFORE_DAYS))):
        run = standing.run
        days = min(day for day in _WARN_BEFORE_DAYS if standing.until <= now + timedelta(days=day))
        # Nobody needs a warning of an end that they have only just chosen, or that a later approval outlasts.
        began_within_warning = (run.approved_at or now) > standing.until - timedelta(days=days)
        was_short = began_within_warning and standing.until > now + timedelta(days=1)
        if not was_short and not in_force.filter(run__plan_id=run.plan_id, until__gt=standing.until).exists():
            people = [*_concerned(run), *(decision.officer for decision in run.decisions.all())]
            title = (
                f"The standing approval of {run.name} ends on "
                f"{timezone.localdate(standing.until - timedelta(seconds=1))}"
            )
            lines = [
                "After that, its runs wait for an officer. To renew it, request approval ahead, like the source itself."
            ]
            _post(
                Event.EXPIRING,
                f"{standing.pk}:{days}",
                run,
                title,
                lines,
                reverse("admin:runs_run_change", args=[run.pk]),
                people,
                run=run.pk,
            )


@_logging_faults
def remind_holders() -> None:
    """Remind each holder once for all their copies of a run that are due, and again each week while any is left."""
    overdue = Copy.objects.with_status("overdue").exclude(holder=None).listed().order_by("run", "holder", "made_at")
    for _, held in groupby(overdue.iterator(500), lambda copy: (copy.run_id, copy.holder_id)):
        _remind_holder(list(held))


def _remind_holder(copies: list[Copy]) -> None:
    first = copies[0]
    due_at = first.due_at or timezone.now()
    why = "An officer withdrew it" if first.withdrawn_by_id else "It was to be deleted"
    lines = [
        f"{why} on {timezone.localdate(due_at)}.",
        "Destroy it with maskgov pull --destroy, or destroy it yourself and say so on My copies.",
        *(f"{copy}, taken on {timezone.localdate(copy.made_at)}: {copy.location}." for copy in copies),
    ]
    weeks_overdue = (timezone.now() - due_at).days // 7
    _post(
        Event.COPY_DUE,
        f"{first.run_id}:{first.holder_id}:{weeks_overdue}",
        first.run,
        f"The copy of {first.run.name} that {first.holder} took from run {first.run_id} is due for deletion",
        lines,
        reverse("admin:my_copies"),
        filter(None, [first.holder]),
        run=first.run_id,
        holder=str(first.holder),
    )
