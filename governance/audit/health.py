"""Tells pages whether the audit chain verifies. A long chain is verified by a worker."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta

from celery import current_app
from django.core.cache import cache
from django.utils import timezone
from kombu.exceptions import OperationalError

from governance.audit import chain, signatures
from governance.audit.public_keys import is_signed_by
from governance.audit.verification import BrokenChain, verify_stored
from governance.models import AuditEvent
from governance.reports.report import in_words

MOST_EVENTS_AT_ONCE = 5000
_FRESH = timedelta(hours=1)


@dataclass(frozen=True)
class ChainVerdict:
    is_whole: bool | None
    """This is None until a worker has verified the chain."""
    message: str


def verify_now() -> ChainVerdict:
    now = timezone.now()
    try:
        return ChainVerdict(
            True,
            f"The chain verifies: all {verify_stored():,} events and the signed checkpoints agreed at {in_words(now)}.",
        )
    except BrokenChain as broken:
        return ChainVerdict(False, f"The chain does not verify. {broken}")


def verify_and_remember() -> None:
    found = verify_now()
    # Signed, because whoever could change an event could change this too.
    cache.set(
        "verdict",
        signatures.signed({"whole": found.is_whole, "message": found.message, "at": chain.timestamp(timezone.now())}),
        None,
    )
    cache.delete("verifying")


def verdict(*, refresh: bool = False) -> ChainVerdict:
    if (AuditEvent.objects.values_list("sequence", flat=True).first() or 0) <= MOST_EVENTS_AT_ONCE:
        return verify_now()
    last = cache.get("verdict")
    if not (last and is_signed_by(signatures.public_key(), last)):
        last = None
    is_due = refresh or not last or timezone.now() - datetime.fromisoformat(last["at"]) > _FRESH
    if is_due and cache.add("verifying", True, 600):
        with suppress(OperationalError):
            current_app.send_task("governance.tasks.verify_chain", retry=False)
    under_way = " A worker is verifying it now." if cache.get("verifying") else ""
    return (
        ChainVerdict(last["whole"], last["message"] + under_way)
        if last
        else ChainVerdict(None, "The chain has not been verified yet." + under_way)
    )
