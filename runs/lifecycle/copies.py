"""Keeps the register of copies: where each lives, and what became of it."""

from datetime import timedelta

from django.db.models import Q
from django.utils import timezone

from connections.stores.files.options import is_dump
from governance.audit.chain import audited, record
from governance.errors import Conflict
from governance.models import User
from governance.roles import Permission, require
from runs.lifecycle.comments import checked_comment
from runs.models import Copy, Run, StandingApproval
from runs.planning.history import written_by


def register_copy(run: Run) -> None:
    """Register a run's copy. An earlier copy counts as replaced only if none of its tables or files is left."""
    plan = run.plan.content
    now = timezone.now()
    written = set() if plan.load.keeps_rows else written_by(run.notes)
    in_target = Copy.objects.in_targets().live().filter(run__target_identity=run.target_identity)
    for earlier in in_target.select_related("run"):
        if written_by(earlier.run.notes) <= written:
            Copy.objects.filter(pk=earlier.pk).update(replaced_by=run)
            record("copy.replaced", actor=None, subject=earlier, by_run=run.pk)
    Copy.objects.create(
        id=str(run.pk),
        run=run,
        location=plan.target.in_words,
        recipient=plan.recipient,
        made_at=now,
        due_at=now + timedelta(days=plan.retention_days) if plan.retention_days else None,
        try_at=now if is_dump(plan.target.url) else None,
    )


@audited()
def record_destruction(*, actor: User, copy: Copy, comment: str) -> None:
    """Record a person's word that a copy was destroyed. Its holder needs no role for that."""
    if copy.holder_id != actor.pk:
        require(actor, Permission.RECORD_DESTRUCTION)
    note = checked_comment(comment, needed_to="say how the copy was destroyed")
    if Run.objects.following().filter(pk=copy.run_id).exists():
        raise Conflict(f"The stream of run {copy.run_id} still writes to this copy. End the stream first.")
    if not mark_destroyed(copy, actor=actor, note=note):
        raise Conflict("This copy is already recorded as destroyed or replaced.")


@audited()
def mark_destroyed(copy: Copy, *, actor: User | None, note: str) -> bool:
    """Return False if the copy is no longer kept. Without an actor, maskgov has deleted it."""
    live = Copy.objects.live().filter(pk=copy.pk)
    if not live.update(destroyed_at=timezone.now(), destroyed_by=actor, destruction_note=note):
        return False
    copy.refresh_from_db()
    record("copy.destroyed", actor=actor, subject=copy, location=copy.location, comment=note)
    return True


@audited()
def withdraw_copies(*, actor: User, run: Run, comment: str) -> None:
    """Stop handing out the run's copy, and make it due now, with every copy that was pulled or downloaded from it."""
    require(actor, Permission.WITHDRAW_COPY)
    note = checked_comment(comment, needed_to="say why the copy is withdrawn")
    copies = list(Copy.objects.live().filter(run=run, withdrawn_by=None))
    if not copies:
        raise Conflict(f"Every copy of run {run.pk} is already withdrawn, destroyed or replaced.")
    now = timezone.now()
    for copy in copies:
        copy.withdrawn_by = actor
        copy.withdrawal_note = note
        copy.due_at = min(copy.due_at or now, now)
        copy.save(update_fields=["withdrawn_by", "withdrawal_note", "due_at"])
        record("copy.withdrawn", actor=actor, subject=copy, comment=note)


def why_closed(copy: Copy) -> str | None:
    """Say why nobody may pull or download this copy any more. Recipients read this, so it names nothing of the plan."""
    if copy.withdrawn_by_id:
        return f"{copy} was withdrawn by an officer."
    if _is_revoked(copy.run):
        return f"The approval of run {copy.run_id} was revoked."
    if copy.due_at and copy.due_at <= timezone.now():
        return f"{copy} expired on {timezone.localdate(copy.due_at)}."
    if copy.destroyed_at:
        return f"{copy} was destroyed."
    if copy.replaced_by_id:
        return f"{copy} was replaced by a later one."
    return None


def _is_revoked(run: Run) -> bool:
    """Tell whether an officer has revoked an approval of the run's plan since the run was approved."""
    revoked = StandingApproval.objects.filter(revoked_by__isnull=False, revoked_at__gte=run.approved_at)
    return revoked.filter(Q(run__plan=run.plan_id) | Q(run__steps__plan=run.plan_id)).exists()
