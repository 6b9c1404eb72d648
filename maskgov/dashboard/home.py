"""Gathers what each role needs to see first. Someone with two roles sees what both do."""

from datetime import timedelta
from itertools import islice
from typing import Any

from allauth.mfa.models import Authenticator
from django.core.paginator import Page, Paginator
from django.db.models import QuerySet
from django.utils import timezone

from connections.models import Connection
from connections.ties import WantedTie, wanted_ties
from governance import edits
from governance.audit import health
from governance.errors import listing
from governance.models import AuditEvent, User
from governance.roles import Permission, Role, may
from governance.signin import lockout
from governance.web.pages import url_of
from maskgov.dashboard import charts
from maskgov.dashboard.first_steps import first_steps
from rules.discovery.plan_checks import keeps_unexamined
from runs.jobs.delphix_ties import wanted_tie
from runs.models import Copy, Job, Run, StandingApproval, State, Task
from runs.planning.authorship import conflict_of_interest
from runs.scheduling.obstacles import obstructed
from runs.workers.sweeper import can_take_work

SOON = timedelta(days=14)
_MOST_WAITING = 50
_MOST_LISTED = 10


def home_of(user: User) -> dict[str, Any]:
    shown = _for_admin() if may(user, Permission.MANAGE_USERS) else {}
    if not may(user, Permission.VIEW_RUNS):
        return shown
    shown["lacks_worker"] = not can_take_work()
    shown["waiting_for_ties"] = _waiting_for_ties()
    shown["obstructed"] = obstructed(Task.objects.exclude(due_at=None))
    if not Run.objects.exists():
        steps = first_steps()
        return shown | {"steps": steps, "next_step": next(step for step in steps if not step.is_done)}
    runs = Run.objects.requested().listed()
    now = timezone.now()
    shown |= {
        "has_runs": True,
        "running": _first(runs.filter(state__in=[State.APPROVED, State.RUNNING]), 2 * _MOST_LISTED),
        "failed": _first(runs.filter(state=State.FAILED, ended_at__gte=now - SOON)),
        "expiring": StandingApproval.objects.listed().in_force().filter(until__lte=now + SOON).order_by("until"),
        "due": _first(Copy.objects.listed().live().filter(due_at__lte=now + SOON).order_by("due_at")),
    }
    if may(user, Permission.DECIDE_RUN):
        shown |= _inbox(user)
    if may(user, Permission.REQUEST_RUN):
        shown["mine"] = _first(runs.filter(requested_by=user))
    if may(user, Permission.VIEW_AUDIT):
        shown["charts"] = [charts.runs_by_week(), charts.sensitive_by_source()]
    if Role.AUDITOR in user.roles:
        shown |= {
            "verdict": health.verdict(),
            "events": AuditEvent.objects.filter(action__regex=r"^(run|standingapproval|copy)\.")[:8],
        }
    return shown


def _first(found: QuerySet[Any], most: int = _MOST_LISTED) -> Page[Any]:
    """Return the first rows as a page, which knows how many it leaves out."""
    return Paginator(found, most).page(1)


def _waiting_for_ties() -> list[tuple[Connection | Job, str, str]]:
    """Return each connection and job whose secrets await an officer, with their host and the page that approves."""
    connections = wanted_ties(Connection.objects.all())
    jobs = {job: wanted_tie(job) for job in Job.objects.exclude(delphix={})}
    wanted: list[tuple[Connection | Job, WantedTie | None]] = [*connections.items(), *jobs.items()]
    return [(asker, tie.server, url_of(asker)) for asker, tie in wanted if tie]


def _inbox(officer: User) -> dict[str, Any]:
    waiting = (
        Run.objects.requested()
        .filter(state=State.PENDING_APPROVAL)
        .select_related("job", "pipeline", "requested_by", "source", "target", "baseline", "refused")
    )
    related = ("decisions", "recipients", "steps__job", "steps__recipients")
    oldest = waiting.prefetch_related(*related).order_by("id").iterator(_MOST_WAITING)
    authorship = edits.Authorship()
    decidable = (
        run
        for run in oldest
        if not conflict_of_interest(officer, run, authorship)
        and all(d.officer_id != officer.pk for d in run.decisions.all())
    )
    mine = list(islice(decidable, _MOST_WAITING))
    return {
        "inbox": mine,
        "unexamined": [run for run in mine if keeps_unexamined(run.notes.warnings)],
        "waiting_for_others": waiting.count() - len(mine),
    }


def _for_admin() -> dict[str, Any]:
    users = list(User.objects.filter(is_active=True))
    with_codes = set(Authenticator.objects.values_list("user", flat=True))
    return {
        "holders": [(role.label, sum(role in user.roles for user in users)) for role in Role],
        "locked_out": lockout.locked_out_among(users),
        "without_codes": listing((u.username for u in users if u.has_usable_password() and u.pk not in with_codes), 30),
    }
