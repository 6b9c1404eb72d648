"""Requests and performs discovery scans, and acts on their findings."""

import logging
import time
from collections import defaultdict
from collections.abc import Sequence
from datetime import timedelta

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from connections.catalogue import Selection, selection
from connections.models import Connection, Side
from connections.names import Names, Place
from connections.opening import (
    read_catalogue,
    read_source,
)
from connections.services import ConnectionSpec, identify, save_connection, store_inventory
from governance import queues
from governance.audit.chain import audited, record
from governance.claims import send_heartbeat, silent_for
from governance.errors import Refusal, validating
from governance.models import User
from governance.roles import Permission, require
from rules.discovery.drafts import Advice
from rules.discovery.finding import Finding, changes
from rules.discovery.scanning import Scanner
from rules.models import Ruleset, Scan
from rules.models.scans import ScanState
from rules.rulesets.confirmation import replaced, require_confirmation
from rules.rulesets.services import RulesetSpec, checked_tables, save_ruleset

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


def advice_for(source: Connection, ruleset: Ruleset | None, *, masks_keys: bool = False) -> Advice:
    if not ruleset:
        return Advice(source, masks_keys=masks_keys)
    return Advice(
        source,
        ruleset.written,
        references=ruleset.written_references,
        masks_keys=masks_keys,
        forbids_keeping=ruleset.import_forbids_keeping,
    )


@audited()
def draft_rules(
    *,
    actor: User,
    source: Connection,
    ruleset: str,
    places: Sequence[Place] | None = None,
    masks_keys: bool = False,
    confirmed: str = "",
) -> Ruleset:
    """Write discovery's suggestions for `places` into the ruleset, or by default for all its undecided columns."""
    require(actor, Permission.EDIT_SETUP)
    existing = Ruleset.objects.filter(name=ruleset).first()
    advice = advice_for(source, existing, masks_keys=masks_keys)
    draft = advice.draft() if places is None else advice.draft_of(place for place in places if place in advice.columns)
    if places is not None and not draft.tables:
        raise Refusal(_why_no_suggestions(advice))
    with validating():
        entry = {"name": ruleset, **draft.as_written()}
        if not existing:
            entry["source"] = source.name
        spec = RulesetSpec.model_validate(entry)
    if existing:
        require_confirmation(replaced(existing.tables, checked_tables(draft.tables)), confirmed)
    return save_ruleset(actor=actor, spec=spec)[0]


def _why_no_suggestions(advice: Advice) -> str:
    if not (advice.scan and advice.scan.scanned_at):
        return f"Nothing was written: discovery has not run on {advice.source} yet. Run it first."
    return "Nothing was written: there is no suggestion for these columns. Give them rules on the ruleset's page."


@audited()
def correct(*, actor: User, source: Connection, places: Sequence[Place], info_type: str | None) -> None:
    """Record the info type of these columns, which overrides what scans find. None removes the correction."""
    source.refresh_from_db()
    ignore_case = Advice(source).catalogue.ignores_case
    tables = dict[str, dict[str, str]]()
    for place in places:
        name = Names(source.info_types, ignore_case=ignore_case).find(place.table) or place.table
        labels = tables.setdefault(name, dict(source.info_types.get(name, {})))
        labels.pop(Names(labels, ignore_case=ignore_case).find(place.column) or "", None)
        if info_type:
            labels[place.column] = info_type
    with validating():
        spec = ConnectionSpec(name=source.name, role=source.role, url=source.url, info_types=tables)
    save_connection(actor=actor, spec=spec)
