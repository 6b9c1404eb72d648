"""The whole trail as a stream of lines, ending in a signed checkpoint."""

import csv
import hashlib
import io
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from governance.audit import chain
from governance.canonical import canonical_json
from governance.errors import Refusal
from governance.models import AuditEvent, User
from governance.roles import Permission, require

CSV_COLUMNS = ["sequence", "at", "actor", "door", "action", "subject", "details", "previous", "mac"]


@dataclass(frozen=True)
class Export:
    file_name: str
    content_type: str
    lines: Iterator[str]


def export_trail(*, actor: User, file_format: str) -> Export:
    require(actor, Permission.VIEW_AUDIT)
    if file_format not in _FORMATS:
        raise Refusal(f"The format must be {' or '.join(_FORMATS)}.")
    content_type, write = _FORMATS[file_format]
    last = chain.record("audit.exported", actor=actor, subject="audit trail", format=file_format)
    return Export(f"audit-trail-{last.sequence}.{file_format}", content_type, write(last))


def _jsonl(last: AuditEvent) -> Iterator[str]:
    content = hashlib.sha256()
    for event in chain.events_in_order(last.sequence):
        line = canonical_json(chain.as_document(event))
        content.update(line.encode() + b"\n")
        yield line + "\n"
    yield canonical_json(chain.checkpoint(last, events_sha256=content.hexdigest())) + "\n"


def _csv(last: AuditEvent) -> Iterator[str]:
    yield csv_line(CSV_COLUMNS)
    for event in chain.events_in_order(last.sequence):
        document = chain.as_document(event) | {"details": event.details_json}
        yield csv_line(document[column] for column in CSV_COLUMNS)
    ending = {"action": "checkpoint", "details": canonical_json(chain.checkpoint(last))}
    yield csv_line(ending.get(column, "") for column in CSV_COLUMNS)


def csv_line(cells: Iterable[object]) -> str:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    line = io.StringIO()
    csv.writer(line).writerow(
        f"'{cell}" if str(cell).lstrip().startswith(("=", "+", "-", "@")) else cell for cell in cells
    )
    return line.getvalue()


_FORMATS: dict[str, tuple[str, Callable[[AuditEvent], Iterator[str]]]] = {
    "jsonl": ("application/x-ndjson", _jsonl),
    "csv": ("text/csv; charset=utf-8", _csv),
}
