"""Defines a report, and exports one as CSV or PDF."""

import csv
import io
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from typing import Any, TypeVar

from django.utils import formats, timezone

from governance.audit import chain, signatures
from governance.errors import Refusal, refuse_if
from governance.models import User
from governance.reports.blocks import Block, Heading, TableBlock
from governance.reports.filters import ReportFilter
from governance.roles import Permission, require

Row = Sequence[object]
Filter = TypeVar("Filter", bound=ReportFilter)
MOST_PDF_ROWS = 20_000
"""A PDF is drawn whole in memory, while someone waits for it."""
CONTENT_TYPES = {
    "csv": "text/csv; charset=utf-8",
    "pdf": "application/pdf",
    "json": "application/json",
    "jsonl": "application/x-ndjson",
}


@dataclass(frozen=True)
class Export:
    file_name: str
    chunks: Iterable[str | bytes]
    media_type: str = ""
    size: int | None = None
    """This is the whole file's size, if that is known."""
    start: int = 0
    """The chunks begin at this byte of the file."""

    @property
    def content_type(self) -> str:
        return self.media_type or CONTENT_TYPES[self.file_name.rpartition(".")[2]]


@dataclass(frozen=True)
class Report:
    name: str
    title: str
    description: str
    columns: Mapping[str, float]
    """This maps each heading to its share of a PDF page's width."""
    filters: type[ReportFilter]
    rows: Callable[[Any], Iterable[Row]]


def in_words(cell: object) -> str:
    if isinstance(cell, datetime):
        return formats.date_format(timezone.localtime(cell), "DATETIME_FORMAT")
    return "" if cell is None else str(cell)


def checked(filters: type[Filter], given: Mapping[str, Any]) -> Filter:
    form = filters(given)
    unknown = [name for name in given if name not in (*form.fields, "format", "page", "page_size")]
    refuse_if(f"There is no filter {name}. This report has {', '.join(form.fields)}." for name in unknown)
    refuse_if(map(str, form.non_field_errors()))
    refuse_if(f"{name}: {' '.join(map(str, errors))}" for name, errors in form.errors.items())
    return form


def export_report(*, actor: User, report: Report, file_format: str, given: Mapping[str, Any]) -> Export:
    require(actor, Permission.VIEW_AUDIT)
    if file_format not in ("csv", "pdf"):
        raise Refusal("The format must be csv or pdf.")
    form = checked(report.filters, given)
    rows = report.rows(form)
    if file_format == "pdf":
        rows = rows_for_pdf(rows)
    event = chain.record(
        "report.exported", actor=actor, subject=f"report:{report.name}", format=file_format, filters=form.in_words()
    )
    name = f"{report.name}-{event.at:%Y-%m-%d}.{file_format}"
    if file_format == "csv":
        return Export(name, csv_lines(list(report.columns), rows))
    facts: list[Row] = [
        ["Filters", form.in_words()],
        ["Exported", f"by {actor}, {in_words(event.at)}; event {event.sequence} of the audit trail"],
    ]
    return Export(name, [report_pdf(report, facts, rows)])


def rows_for_pdf(rows: Iterable[Row]) -> list[Row]:
    listed = list(islice(rows, MOST_PDF_ROWS + 1))
    check_fits_pdf(len(listed))
    return listed


def check_fits_pdf(rows: int) -> None:
    if rows > MOST_PDF_ROWS:
        raise Refusal(
            f"A PDF holds at most {MOST_PDF_ROWS:,} rows, and this report has more. "
            "Export it as CSV, which has no limit, or narrow its filters."
        )


def report_pdf(report: Report, facts: list[Row], rows: Iterable[Row]) -> bytes:
    from governance.reports.pdf import signed_pdf  # ReportLab is slow to import

    cells = [[in_words(cell) for cell in row] for row in rows]
    blocks: list[Block] = [
        Heading(report.title, 18),
        report.description,
        TableBlock([1, 7], [*facts, ["Signed with the key", signatures.public_key()]]),
        TableBlock(list(report.columns.values()), cells, list(report.columns)),
        f"End of the report. Rows: {len(cells):,}.",
    ]
    return signed_pdf(report.title, blocks, footer=f"maskgov · {report.title}", wide=True)


def csv_lines(header: Row, rows: Iterable[Row]) -> Iterator[str]:
    """Yield CSV text in chunks, after a byte-order mark, without which Excel misreads accents."""
    chunk = io.StringIO("\ufeff")
    chunk.seek(1)
    writer = csv.writer(chunk)
    writer.writerow(header)
    for row in rows:
        writer.writerow(map(_as_text, row))
        if chunk.tell() > 2**16:
            yield chunk.getvalue()
            chunk.seek(0)
            chunk.truncate()
    yield chunk.getvalue()


def _as_text(cell: object) -> str:
    """Return a cell as text. One that starts like a formula gets an apostrophe, so that no spreadsheet runs it."""
    text = chain.timestamp(cell) if isinstance(cell, datetime) else in_words(cell)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
