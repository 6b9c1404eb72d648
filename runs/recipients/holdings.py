"""Enters in the register the copies that people pull or download, and what their holders then report."""

from django.utils import timezone
from pydantic import BaseModel, Field

from governance.audit.chain import audited, record
from governance.errors import Conflict
from governance.models import User
from governance.roles import Permission, require
from masking.options import NO_NUL
from runs.lifecycle.comments import checked_comment
from runs.lifecycle.copies import mark_destroyed, why_closed
from runs.models import Copy, CopyQuerySet
from runs.recipients.offers import offer_of_run


class PullSpec(BaseModel, frozen=True, extra="forbid"):
    run: int
    destination: str = Field(
        min_length=1,
        max_length=500,
        pattern=NO_NUL,
        description="Where the copy goes, in words without a password.",
    )
    idempotency_key: str = Field(
        default="", max_length=200, pattern=NO_NUL, description="Asking again with the same key gives the same entry."
    )


def held_by(user: User) -> CopyQuerySet:
    """Return the user's copies. A holder who lacks the role must still be able to say what became of them."""
    held = Copy.objects.filter(holder=user)
    if not held.exists():
        require(user, Permission.FETCH_COPY)
    return held


@audited()
def begin_pull(*, actor: User, job_name: str, spec: PullSpec) -> Copy:
    original = offer_of_run(actor, job_name, spec.run).copy
    held = held_under_key(actor, original, spec.idempotency_key)
    if not held:
        held = register_held(actor, original, spec.destination, spec.idempotency_key)
        record("copy.pulled", actor=actor, subject=held, run=held.run_id, location=held.location)
    return held


def held_under_key(holder: User, original: Copy, idempotency_key: str) -> Copy | None:
    held = holder.held_copies.filter(idempotency_key=idempotency_key).first() if idempotency_key else None
    if held and held.run_id != original.run_id:
        raise Conflict(f"That idempotency key belongs to another pull: {held}. Use a new key.")
    if held and (reason := why_closed(held)):
        raise Conflict(f"{reason} Start again, to take a new one.")
    return held


def register_held(holder: User, original: Copy, location: str, idempotency_key: str) -> Copy:
    """Add a holder's copy, under the audit lock. It is due with its original, so pulling late gains no time."""
    return Copy.objects.create(
        id=f"{original.run_id}-{original.run.copies.count()}",
        run=original.run,
        holder=holder,
        idempotency_key=idempotency_key,
        location=location,
        recipient=original.recipient,
        made_at=timezone.now(),
        due_at=original.due_at,
    )


@audited()
def record_restored(*, held: Copy, replaces: str | None) -> None:
    """Record the holder's word that the copy is in place. It can replace only another of their own."""
    kept = Copy.objects.live().filter(holder=held.holder)
    if not kept.filter(pk=held.pk, restored_at=None).update(restored_at=timezone.now()):
        return
    record("copy.restored", actor=held.holder, subject=held, location=held.location)
    if earlier := kept.exclude(pk=held.pk).filter(pk=replaces).first():
        kept.filter(pk=earlier.pk).update(replaced_by=held.run)
        record("copy.replaced", actor=held.holder, subject=earlier, by_run=held.run_id, by_copy=held.pk)


def record_destroyed(*, held: Copy, comment: str) -> None:
    """Record the holder's word that the copy is destroyed. Saying it again changes nothing."""
    mark_destroyed(held, actor=held.holder, note=checked_comment(comment) or "Its holder has destroyed it.")
