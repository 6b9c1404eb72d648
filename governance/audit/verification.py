"""Checks the stored chain, or an export of it, and names the first event that is wrong."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from django.conf import settings

from governance.audit import chain, signatures
from governance.audit.public_keys import is_signed_by
from governance.canonical import canonical_json
from governance.errors import Refusal
from governance.models import AuditEvent

Document = dict[str, Any]


class BrokenChain(Refusal):
    """The audit trail, or an export of it, does not verify."""


class _ChainChecker:
    """This checks, event by event, that each one follows the one before."""

    def __init__(self, *, check_macs: bool = True) -> None:
        self.count = 0
        self.mac = chain.START
        self._check_macs = check_macs

    def check(self, event: Document) -> None:
        self.count += 1
        if event.get("sequence") != self.count:
            raise BrokenChain(f"Event {self.count} is missing or out of place.")
        if event.get("previous") != self.mac or (self._check_macs and event.get("mac") != signatures.mac_of(event)):
            raise BrokenChain(f"Event {self.count} was changed after it was written.")
        self.mac = str(event.get("mac"))


def verify_stored() -> int:
    """Verify the stored chain against its checkpoints, and return the number of events."""
    checker = _ChainChecker()
    for event in chain.in_order(AuditEvent.objects.all()):
        try:
            document = chain.as_document(event)
        except ValueError:
            raise BrokenChain(f"Event {event.sequence} was changed after it was written.") from None
        checker.check(document)
    if settings.MASKGOV_CHECKPOINTS.exists():
        with settings.MASKGOV_CHECKPOINTS.open(errors="replace") as lines:
            _compare_checkpoints(filter(None, map(parse_json, lines)))
    elif checker.count:
        raise BrokenChain(
            f"{settings.MASKGOV_CHECKPOINTS} is missing, so a cut end would not show. Restore it from your backup."
        )
    return checker.count


def _compare_checkpoints(checkpoints: Iterator[Document]) -> None:
    while page := [found for found in islice(checkpoints, 500) if isinstance(found.get("sequence"), int)]:
        stored = dict(
            AuditEvent.objects.filter(sequence__in=[found["sequence"] for found in page]).values_list("sequence", "mac")
        )
        for found in page:
            # A forged checkpoint that agrees with the chain harms nobody, so only the others cost a signature check.
            if stored.get(found["sequence"]) != found.get("mac") and is_signed_by(signatures.public_key(), found):
                raise BrokenChain(
                    f"Event {found['sequence']} is not the one that a checkpoint of {found['at']} recorded: "
                    "the trail was cut short, or the database was restored from a backup."
                )


def verify_export(lines: Iterable[str], *, public_key: str | None = None) -> int:
    """Verify a JSONL export, and return the number of events.

    With only a public key, a change is detected, but the changed event cannot be named.
    """
    checker = _ChainChecker(check_macs=public_key is None)
    content = hashlib.sha256()
    ending = None
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        document = parse_json(line)
        if document is None:
            raise BrokenChain(
                f"Line {number}, where event {checker.count + 1} should be, is not JSON. Only JSONL exports verify."
            )
        if ending:
            raise BrokenChain(f"Line {number} was added after the closing checkpoint.")
        if "checkpoint" in document:
            ending = document
        else:
            checker.check(document)
            content.update(canonical_json(document).encode() + b"\n")
    if not ending:
        raise BrokenChain(f"The export is cut short: event {checker.count + 1} or the closing checkpoint is missing.")
    if not is_signed_by(public_key or signatures.public_key(), ending):
        raise BrokenChain("The closing checkpoint was changed, or signed with another key.")
    if ending["sequence"] != checker.count:
        raise BrokenChain(f"The export is cut short: event {checker.count + 1} is missing.")
    if ending.get("events_sha256") != content.hexdigest():
        raise BrokenChain("The events are not those that the closing checkpoint signed.")
    return checker.count


def parse_json(line: str | bytes) -> Document | None:
    def without_repeats(pairs: list[tuple[str, Any]]) -> Document:
        # A repeated field would show a reader one thing and this check another.
        if len(dict(pairs)) < len(pairs):
            raise ValueError
        return dict(pairs)

    try:
        document = json.loads(line, object_pairs_hook=without_repeats, parse_constant=int)
    except (ValueError, RecursionError):
        return None
    return document if isinstance(document, dict) else None
