"""What each role needs to see first. Someone with two roles sees both."""

from datetime import timedelta
from typing import Any

from allauth.mfa.models import Authenticator
from django.utils import timezone

from governance import edits
from governance.audit import health
from governance.models import AuditEvent, User
from governance.roles import Permission, Role, may
from governance.signin import lockout
from maskgov.dashboard import charts
from maskgov.dashboard.first_steps import first_steps
from runs.conflicts import conflict_of_interest
from runs.models import Copy, Run, StandingApproval, State
from runs.sweeper import can_take_work

SOON = timedelta(days=14)
_MOST_WAITING = 50


def home_of(user: User) -> dict[str, Any]:
    shown = _for_admin() if may(user, Permission.MANAGE_USERS) else {}
    if not may(user, Permission.VIEW_RUNS):
        return shown
    shown["lacks_worker"] = not can_take_work()
    if not Run.objects.exists():
        steps = first_steps()
        return shown | {"steps": steps, "next_step": next(step for step in steps if not step.is_done)}
    runs, now = Run.objects.requested().listed(), timezone.now()
    shown |= {
        "has_runs": True,
        "running": runs.filter(state__in=[State.APPROVED, State.RUNNING])[:20],
        "failed": runs.filter(state=State.FAILED, ended_at__gte=now - SOON)[:10],
        "expiring": StandingApproval.objects.listed().in_force().filter(until__lte=now + SOON).order_by("until"),
        "due": Copy.objects.listed().live().filter(due_at__lte=now + SOON).order_by("due_at")[:10],
    }
    if may(user, Permission.DECIDE_RUN):
        shown |= _inbox(user)
    if may(user, Permission.REQUEST_RUN):
        shown["mine"] = runs.filter(requested_by=user)[:8]
    if may(user, Permission.VIEW_AUDIT):
        shown["charts"] = [charts.runs_by_week(), charts.sensitive_by_source()]
    if Role.AUDITOR in user.roles:
        shown |= {
            "verdict": health.verdict(),
            "events": AuditEvent.objects.filter(action__regex=r"^(run|standingapproval|copy)\.")[:8],
        }
    return shown


def _inbox(officer: User) -> dict[str, Any]:
    waiting = (
        Run.objects.requested()
        .filter(state=State.PENDING_APPROVAL)
        .select_related("job", "pipeline", "requested_by", "source", "target", "baseline")
    )
    oldest = waiting.prefetch_related("decisions").order_by("id")[:_MOST_WAITING]
    unapproved = edits.unapproved_authors()
    mine = [
        run
        for run in oldest
        if not conflict_of_interest(officer, run, unapproved)
        and all(d.officer_id != officer.pk for d in run.decisions.all())
    ]
    return {"inbox": mine, "waiting_for_others": waiting.count() - len(mine)}


def _for_admin() -> dict[str, Any]:
    users = list(User.objects.filter(is_active=True))
    with_codes = set(Authenticator.objects.values_list("user", flat=True))
    return {
        "holders": [(role.label, sum(role in user.roles for user in users)) for role in Role],
        "locked_out": lockout.locked_out_among(users),
        "without_codes": [user for user in users if user.has_usable_password() and user.pk not in with_codes],
    }
