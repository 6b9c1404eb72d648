"""Puts into words what officers decided, as it bears on a run."""

from dataclasses import dataclass
from datetime import datetime

from django.utils import timezone
from django.utils.formats import date_format

from runs.models import Run, StandingApproval, State


@dataclass(frozen=True)
class LastDecision:
    """This is a rejection or a revocation that no approval has followed."""

    run: Run
    is_rejection: bool
    officer: str
    at: datetime
    comment: str
    is_same_plan: bool

    @property
    def in_words(self) -> str:
        what = f"rejected run {self.run.pk}" if self.is_rejection else f"revoked the approval of run {self.run.pk}"
        plan = ", which had this very plan," if self.is_same_plan else ""
        comment = f": “{self.comment}”" if self.comment else "."
        return f"{self.officer} {what}{plan} on {date_format(timezone.localdate(self.at))}{comment}"


def last_decision_on(run: Run) -> LastDecision | None:
    """Return the rejection or revocation that the run's officers should know of.

    There is none for a run that a standing approval covers, because no officer reads that run.
    """
    if not run.refused or run.whole.standing_approval_id:
        return None
    whole = run.refused.whole
    is_same_plan = run.refused.plan_id == run.plan_id
    if whole.state == State.REJECTED:
        rejection = whole.decisions.get(approved=False)
        return LastDecision(whole, True, str(rejection.officer), rejection.at, rejection.comment, is_same_plan)
    standing = whole.granted
    at = standing.revoked_at or standing.until
    return LastDecision(whole, False, str(standing.revoked_by), at, standing.revocation_comment, is_same_plan)


def standing_approval_of(run: Run) -> StandingApproval | None:
    """Return the standing approval that covered the run, or that was given with it."""
    return StandingApproval.objects.filter(run=run.deciding_run).first()


def outcome_in_words(run: Run) -> str:
    """Say what an officer's decision has come to."""
    if run.state == State.PENDING_APPROVAL:
        return "It needs a second officer's approval too."
    if standing := standing_approval_of(run):
        return f"Later runs of this plan are approved until {standing.until_in_words}."
    if StandingApproval.objects.in_force().filter(run__plan=run.plan_id).exists():
        return "An earlier standing approval of this plan is still in force."
    if run.state != State.REJECTED and run.decisions.exclude(until=None).exists():
        return "Later runs will ask again, because only one of its officers chose a day."
    return ""
