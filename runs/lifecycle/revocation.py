"""Ends approvals early, when an officer revokes one or its masking key is rotated."""

from dataclasses import dataclass
from typing import Any

from django.db.models import Q
from django.dispatch import receiver
from django.utils import timezone

from governance.audit.chain import audited, record
from governance.errors import Conflict
from governance.models import User
from governance.roles import Permission, require
from rules.keys.services import key_restored, key_retired
from rules.models import MaskingKey
from runs.lifecycle.approvals import review_waiting
from runs.lifecycle.comments import checked_comment
from runs.lifecycle.states import stop
from runs.lifecycle.streams.services import pause_for_rotation
from runs.models import UNDER_WAY, Run, RunQuerySet, StandingApproval, State


@dataclass(frozen=True)
class Revocation:
    """This lists what revoking a standing approval affects."""

    approvals: list[StandingApproval]
    """Every approval of the same plan ends, or the next run would still start without an officer."""
    stopped: list[Run]
    publishing: list[Run]
    """It is too late to stop these runs."""
    remaining: list[StandingApproval]
    """These approvals are of other plans with the same jobs, and stay in force."""


def revocation_of(standing: StandingApproval) -> Revocation:
    revocable = StandingApproval.objects.listed().revocable()
    if not revocable.filter(pk=standing.pk).exists():
        raise Conflict("This approval has ended already.")
    plan = standing.run.plan_id
    runs = Run.objects.requested().listed().filter(plan=plan, state__in=[State.APPROVED, State.RUNNING])
    jobs = [part.job_id for part in standing.run.parts]
    related = Run.objects.filter(Q(job__in=jobs) | Q(steps__job__in=jobs)).exclude(plan=plan)
    return Revocation(
        approvals=list(revocable.filter(run__plan=plan)),
        stopped=list(runs.filter(receipt__isnull=True)),
        publishing=list(runs.filter(receipt__isnull=False)),
        remaining=list(revocable.in_force().filter(run__in=related)),
    )


@audited()
def revoke_approval(*, actor: User, standing: StandingApproval, comment: str) -> Revocation:
    require(actor, Permission.DECIDE_RUN)
    comment = checked_comment(comment)
    revocation = revocation_of(standing)
    for approval in revocation.approvals:
        _end(approval, revoked_by=actor, comment=comment)
        record("standingapproval.revoked", actor=actor, subject=approval, comment=comment)
    why = f"The approval of its plan was revoked: “{comment}”" if comment else "The approval of its plan was revoked."
    stopped = [run for run in revocation.stopped if stop(run, actor=actor, comment=why)]
    # A worker does not wait for this transaction before it begins to publish.
    too_late = [run for run in revocation.stopped if run not in stopped]
    standing.refresh_from_db()
    review_waiting(standing.run)
    return Revocation(revocation.approvals, stopped, [*revocation.publishing, *too_late], revocation.remaining)


def _end(standing: StandingApproval, *, revoked_by: User | None, comment: str, awaits_key: bool = False) -> None:
    StandingApproval.objects.filter(pk=standing.pk).update(
        revoked_at=timezone.now(), revoked_by=revoked_by, revocation_comment=comment, awaits_key=awaits_key
    )


def _planned_with(key: MaskingKey) -> RunQuerySet:
    return Run.objects.requested().filter(pk__in=Run.objects.filter(Q(key=key) | Q(steps__key=key)).values("pk"))


@receiver(key_retired)
@audited()
def end_plans_of_key(*, key: MaskingKey, actor: User | None, **signal: Any) -> None:
    """End the approvals and runs that were planned with a retired key. Its streams wait for a new plan."""
    why = f"The masking key {key} was rotated."
    planned = _planned_with(key)
    may_be_a_slip = bool(key.reference and not actor)
    comment = f"{why} Putting the old secret back in the vault undoes this." if may_be_a_slip else why
    for standing in StandingApproval.objects.in_force().filter(run__in=planned):
        _end(standing, revoked_by=None, comment=comment, awaits_key=may_be_a_slip)
        record("standingapproval.ended", actor=actor, subject=standing, comment=comment)
    for run in planned.filter(state__in=UNDER_WAY):
        if run.is_following:
            pause_for_rotation(run)
        else:
            stop(run, actor=actor, comment=f"{why} Request a new run.")


@receiver(key_restored)
@audited()
def restore_approvals_of_key(*, key: MaskingKey, actor: User | None, **signal: Any) -> None:
    for standing in StandingApproval.objects.revocable().filter(awaits_key=True, run__in=_planned_with(key)):
        if not any(part.key and part.key.retired_at for part in standing.run.parts):
            StandingApproval.objects.filter(pk=standing.pk).update(
                revoked_at=None, revocation_comment="", awaits_key=False
            )
            record("standingapproval.restored", actor=actor, subject=standing, key_id=key.fingerprint)


def end_plans_of_retired_keys() -> None:
    """End what is still planned with a retired key, because an earlier release did not do so on rotation."""
    granting = StandingApproval.objects.in_force().values("run")
    live = Run.objects.filter(Q(state=State.PENDING_APPROVAL) | Q(pk__in=granting) | Q(parent__in=granting))
    for key in MaskingKey.objects.filter(retired_at__isnull=False, runs__in=live).distinct():
        end_plans_of_key(key=key, actor=None)
