"""Requests and performs discovery scans."""

import logging
import time
from collections import defaultdict
from datetime import timedelta

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from connections.catalogue import Selection, selection
from connections.models import Connection, Side
from connections.names import Place
from connections.opening import (
    read_catalogue,
    read_source,
)
from connections.services import identify, store_inventory
from governance import queues
from governance.audit.chain import audited, record
from governance.claims import send_heartbeat, silent_for
from governance.errors import Refusal
from governance.models import User
from governance.roles import Permission, require
from rules.discovery.accepting import draft_rules
from rules.discovery.finding import Finding, changes
from rules.discovery.scanning import Scanner
from rules.models import Ruleset, Scan
from rules.models.scans import ScanState

logger = logging.getLogger(__name__)
HEARTBEAT_TIMEOUT = timedelta(minutes=3)
"""The timeout is longer than a source may keep a reader waiting for a lock."""


@audited()
def request_scan(*, actor: User | None, source: Connection, draft_into: Ruleset | None = None) -> Scan:
    """Ask for a scan of the source. When it ends, `draft_into` gets rules for its undecided columns."""
    if actor:
        require(actor, Permission.EDIT_SETUP)
    if source.role != Side.SOURCE:
        raise Refusal(f"{source} is a {source.role}. Only a source has an inventory.")
    scan = Scan.objects.filter(source=source).first() or Scan(source=source)
    if scan.state == ScanState.DISCOVERING and scan.requested_by != actor and scan.draft_into.exists():
        raise Refusal(f"{scan.requested_by} is drafting rules from {source}. Try again when that has ended.")
    scan.state = ScanState.DISCOVERING
    scan.requested_by = actor
    scan.heartbeat_at = None
    scan.tables_done = 0
    scan.attempt += 1
    scan.save()
    if draft_into:
        scan.draft_into.add(draft_into)
    record("discovery.requested", actor=actor, subject=source)
    if actor:
        transaction.on_commit(lambda: _enqueue(scan), robust=True)
    return scan


def source_of(ruleset: Ruleset) -> Connection:
    if not (source := ruleset.shown_source):
        raise Refusal(f"{ruleset} has no source. Choose one on its page.")
    return source


def request_draft(*, actor: User, ruleset: Ruleset) -> Connection:
    source = source_of(ruleset)
    request_scan(actor=actor, source=source, draft_into=ruleset)
    return source


def _enqueue(scan: Scan) -> None:
    queues.send("rules.tasks.discover", scan.pk, scan.source.queue)


def sweep_scans() -> None:
    """Fail the scans whose worker died, and send again those that no worker has claimed."""
    under_way = Scan.objects.filter(state=ScanState.DISCOVERING).defer("document")
    for scan in under_way.filter(silent_for(HEARTBEAT_TIMEOUT)):
        _fail(scan, ["The worker died. Run discovery again."])
    for scan in under_way.filter(heartbeat_at=None):
        _enqueue(scan)


def _current(scan: Scan) -> QuerySet[Scan]:
    return Scan.objects.filter(pk=scan.pk, attempt=scan.attempt, state=ScanState.DISCOVERING)


class _Superseded(Exception):
    """Someone has asked for a newer scan, or deleted the source."""


def perform_scan(scan_id: int) -> None:
    """Claim a scan and perform it. Nothing happens if another worker has claimed it."""
    scan = Scan.objects.filter(pk=scan_id).select_related("source").first()
    if not scan or not queues.is_in_reach(scan.source.queue):
        return
    if not send_heartbeat(_current(scan).filter(heartbeat_at=None)):
        return
    last_beat = time.monotonic()

    def tick(tables_done: int) -> None:
        nonlocal last_beat
        if time.monotonic() > last_beat + 1:
            last_beat = time.monotonic()
            if not send_heartbeat(_current(scan), tables_done=tables_done):
                raise _Superseded

    try:
        identify(scan.source)
        catalogue = read_catalogue(scan.source, selection([]))
        # A file that has no header is no table, and need not stop the others.
        with read_source(scan.source, Selection.only(table.name for table in catalogue.tables)) as reader:
            scanner = Scanner(reader, scan.source.profiles, tick)
            scanner.scan()
        with audited():
            if _current(scan).filter(source__url=scan.source.url, source__queue=scan.source.queue).exists():
                store_inventory(scan.source, catalogue)
                _store_findings(scan, scanner.findings, [*catalogue.problems, *scanner.problems])
        _fail(scan, ["The connection's address changed meanwhile. Run discovery again."])
    except _Superseded:
        pass
    except Refusal as refusal:
        _fail(scan, refusal.problems)
    except BaseException as error:  # Polars' panics are not Exceptions
        logger.exception("%s failed unexpectedly.", scan)
        _fail(scan, [f"Discovery failed unexpectedly ({type(error).__name__}). The worker's log says where."])
        if isinstance(error, KeyboardInterrupt):
            raise


@audited()
def _fail(scan: Scan, problems: list[str]) -> None:
    if _current(scan).update(state=ScanState.FAILED, problems=problems):
        scan.draft_into.clear()
        record("discovery.failed", actor=None, subject=scan.source, problems=problems)


def _store_findings(scan: Scan, findings: dict[Place, Finding], problems: list[str]) -> None:
    document: dict[str, dict[str, object]] = defaultdict(dict)
    for place, found in findings.items():
        document[place.table][place.column] = found.model_dump(mode="json", exclude_defaults=True)
    changed = list(changes(scan.findings, findings)) if scan.scanned_at else None
    _current(scan).update(
        state=ScanState.READY,
        document=document,
        problems=problems,
        scanned_at=timezone.now(),
        changes=None if changed is None else [change.model_dump() for change in changed],
    )
    record(
        "discovery.finished",
        actor=None,
        subject=scan.source,
        columns=len(findings),
        sensitive=sum(bool(found.info_type) for found in findings.values()),
        changes=[f"{'.'.join(filter(None, [c.table, c.column]))} {c.what}" for c in (changed or [])[:1000]],
    )
    for ruleset in scan.draft_into.all():
        try:
            if scan.requested_by:
                draft_rules(actor=scan.requested_by, source=scan.source, ruleset=ruleset.name)
        except Refusal as refusal:
            problems = [*problems, *refusal.problems]
            Scan.objects.filter(pk=scan.pk).update(problems=problems)
    scan.draft_into.clear()
