"""Exports the audit trail as a report, or as JSON lines that can be verified."""

import hashlib
import re
from collections.abc import Iterator, Mapping
from typing import Any

from django import forms
from django.db.models import Q, QuerySet

from governance.audit import chain, health, wording
from governance.canonical import canonical_json
from governance.errors import Refusal
from governance.models import AuditEvent, User
from governance.reports.filters import ReportFilter
from governance.reports.report import Export, Report, Row, check_fits_pdf, checked, csv_lines, report_pdf
from governance.roles import Permission, require

_CSV_COLUMNS = ["sequence", "at", "actor", "door", "action", "subject", "source", "details", "previous", "mac"]


class TrailFilter(ReportFilter):
    action = forms.CharField(required=False, widget=forms.TextInput({"list": "actions"}))
    subject = forms.CharField(required=False)
    text = forms.CharField(label="Containing", required=False)

    def events(self) -> QuerySet[AuditEvent]:
        events = AuditEvent.objects.filter(
            self.period("at"), self.equal("source", "source"), self.equal("user", "actor")
        )
        if action := self.given.get("action", "").lower():
            events = events.filter(Q(action=action) | Q(action__startswith=f"{action}."))
        if subject := self.given.get("subject"):
            events = events.filter(_about(subject))
        if text := self.given.get("text"):
            events = events.filter(Q(details_json__icontains=canonical_json(text)[1:-1]) | Q(subject__icontains=text))
        return events


def _about(subject: str) -> Q:
    """Match the events about a subject. A run's events are also found by the name of its job or pipeline."""
    name = canonical_json(subject.removeprefix("run:"))
    names_it = Q(details_json__icontains=f'"job":{name}') | Q(details_json__icontains=f'"pipeline":{name}')
    is_named = Q(subject__iexact=subject) | Q(subject__iendswith=f":{subject}")
    is_one_run = re.fullmatch(r"run:\d+", subject)
    return Q(subject=subject) if is_one_run else is_named | (Q(subject__startswith="run:") & names_it)


def _rows(events: QuerySet[AuditEvent]) -> Iterator[Row]:
    for event in chain.in_order(events):
        yield (
            event.sequence,
            event.at,
            event.actor or event.get_door_display(),
            event.action,
            event.subject,
            wording.details_of(event),
        )


TRAIL = Report(
    name="audit-trail",
    title="Audit trail",
    description="Log-ins, changes, requests, decisions, runs and exports, oldest first.",
    columns={"No.": 5, "Time": 16, "User": 11, "Action": 14, "Subject": 16, "Details": 44},
    filters=TrailFilter,
    rows=lambda form: _rows(form.events()),
)


def export_trail(*, actor: User, file_format: str, given: Mapping[str, Any]) -> Export:
    """Export the audit trail. Each format carries a signed checkpoint of the chain, made at the export's own event."""
    require(actor, Permission.VIEW_AUDIT)
    form = checked(TrailFilter, given)
    if file_format not in ("jsonl", "csv", "pdf"):
        raise Refusal("The format must be jsonl, csv or pdf.")
    if file_format == "jsonl" and form.given:
        raise Refusal(
            "A JSONL export is the whole chain, so that it verifies. Leave the filters out, or ask for csv or pdf."
        )
    if file_format == "pdf":
        check_fits_pdf(form.events().count())
    last = chain.record(
        "audit.exported", actor=actor, subject="audit trail", format=file_format, filters=form.in_words()
    )
    events = form.events().filter(sequence__lte=last.sequence)
    name = f"audit-trail-{last.sequence}.{file_format}"
    if file_format == "pdf":
        facts: list[Row] = [
            ["Filters", form.in_words()],
            ["Exported", f"by {actor}, as event {last.sequence}, whose seal is {last.mac}"],
            ["The chain", health.verdict().message],
        ]
        return Export(name, [report_pdf(TRAIL, facts, _rows(events))])
    return Export(
        name, _jsonl(events, last) if file_format == "jsonl" else csv_lines(_CSV_COLUMNS, _csv_rows(events, last))
    )


def _jsonl(events: QuerySet[AuditEvent], last: AuditEvent) -> Iterator[str]:
    content = hashlib.sha256()
    for event in chain.in_order(events):
        line = canonical_json(chain.as_document(event)) + "\n"
        content.update(line.encode())
        yield line
    yield canonical_json(chain.checkpoint(last, events_sha256=content.hexdigest())) + "\n"


def _csv_rows(events: QuerySet[AuditEvent], last: AuditEvent) -> Iterator[Row]:
    for event in chain.in_order(events):
        yield [event.details_json if column == "details" else getattr(event, column) for column in _CSV_COLUMNS]
    ending = {"action": "checkpoint", "details": canonical_json(chain.checkpoint(last))}
    yield [ending.get(column) for column in _CSV_COLUMNS]
