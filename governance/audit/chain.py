"""Appends events to the audit chain, in the transaction that makes the change."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any

from django.conf import settings
from django.db import models, transaction
from django.utils import timezone

from governance.audit import signatures
from governance.canonical import canonical_json
from governance.errors import Refusal
from governance.models import AuditEvent, Chain, Door, User

FORMAT = 1
START = "0" * 64

_door: ContextVar[Door] = ContextVar("door", default=Door.SHELL)


@contextmanager
def through(door: Door) -> Iterator[None]:
    """Record the events inside the block as coming through this door, such as the API or the shell."""
    previous = _door.set(door)
    try:
        yield
    finally:
        _door.reset(previous)


@contextmanager
def audited() -> Iterator[None]:
    """Open a transaction that holds the audit chain's lock. Taking it before any other lock rules out deadlocks."""
    with transaction.atomic():
        fingerprint = signatures.key_fingerprint()
        chain, _ = Chain.objects.select_for_update().get_or_create(pk=1, defaults={"key_fingerprint": fingerprint})
        if chain.key_fingerprint != fingerprint:
            raise Refusal(
                "The audit key is not the one that this database was used with. "
                "Restore keys/audit.key from your backup."
            )
        yield


def subject_of(instance: models.Model) -> str:
    """Return how events name an object: by its stored name, or else by its number.

    A run's `name` is its job's and is not stored, since it would not tell the job's runs apart.
    """
    fields = {field.name for field in instance._meta.fields}
    known_by = next((name for name in ("username", "name") if name in fields), "pk")
    return f"{instance._meta.model_name}:{getattr(instance, known_by)}"


def record(action: str, *, actor: User | None, subject: models.Model | str, **details: Any) -> AuditEvent:
    with audited():
        sequence, previous = AuditEvent.objects.values_list("sequence", "mac").first() or (0, START)
        event = AuditEvent(
            sequence=sequence + 1,
            at=timezone.now(),
            actor=actor.username if actor else "",
            door=_door.get().value,
            action=action,
            subject=subject if isinstance(subject, str) else subject_of(subject),
            source=getattr(subject, "source_name", ""),
            details_json=canonical_json(getattr(subject, "named", {}) | details),
            previous=previous,
        )
        event.mac = signatures.mac_of(as_document(event))
        event.save(force_insert=True)
        transaction.on_commit(lambda: _write_checkpoint(event), robust=True)
    return event


def timestamp(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat(timespec="microseconds")


def as_document(event: AuditEvent) -> dict[str, Any]:
    return {
        "sequence": event.sequence,
        "at": timestamp(event.at),
        "actor": event.actor,
        "door": event.door,
        "action": event.action,
        "subject": event.subject,
        "source": event.source,
        "details": event.details,
        "previous": event.previous,
        "mac": event.mac,
    }


def checkpoint(event: AuditEvent, **more: str) -> dict[str, Any]:
    """Return a signed statement that the chain reached this event."""
    return signatures.signed(
        {"checkpoint": FORMAT, "sequence": event.sequence, "mac": event.mac, "at": timestamp(event.at), **more}
    )


def _write_checkpoint(event: AuditEvent) -> None:
    """Append a checkpoint to a file outside the database: a chain alone cannot show that its end was cut off."""
    with settings.MASKGOV_CHECKPOINTS.open("a") as file:
        file.write(canonical_json(checkpoint(event)) + "\n")


def in_order(events: models.QuerySet[AuditEvent], page_size: int = 2000) -> Iterator[AuditEvent]:
    """Yield the events from the oldest, page by page, so that a long read holds no transaction open."""
    events = events.order_by("sequence")
    page = list(events[:page_size])
    while page:
        yield from page
        page = list(events.filter(sequence__gt=page[-1].sequence)[:page_size])
