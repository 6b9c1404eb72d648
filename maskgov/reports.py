"""Shows the reports' pages. The audit trail has a page of its own."""

from itertools import islice

from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import render

from governance.audit import health, signatures
from governance.errors import NotFound
from governance.reports.filters import suggestions
from governance.reports.report import Report, export_report, in_words
from governance.reports.roles import ROLES
from governance.roles import Permission, require
from governance.web.shortcuts import actor_of, download
from runs.admin.reports import COPIES, INVENTORY

REPORTS = {report.name: report for report in (INVENTORY, COPIES, ROLES)}
_SHOWN_ROWS = 200


def report_named(name: str) -> Report:
    if name not in REPORTS:
        raise NotFound(f"There is no report {name}. Choose from {', '.join(REPORTS)}.")
    return REPORTS[name]


def index(request: HttpRequest) -> HttpResponse:
    require(request.user, Permission.VIEW_AUDIT)
    shown = {"reports": REPORTS.values(), "verdict": health.verdict(), "public_key": signatures.public_key()}
    return render(request, "admin/reports/index.html", {"title": "Reports", **shown})


def show(request: HttpRequest, name: str) -> HttpResponseBase:
    require(request.user, Permission.VIEW_AUDIT)
    report = report_named(name)
    if request.method == "POST":
        file_format = request.POST.get("format", "")
        return download(
            export_report(actor=actor_of(request), report=report, file_format=file_format, given=request.GET)
        )
    form = report.filters(request.GET)
    rows = (
        [[in_words(cell) for cell in row] for row in islice(report.rows(form), _SHOWN_ROWS + 1)]
        if form.is_valid()
        else []
    )
    shown = {"report": report, "form": form, "rows": rows[:_SHOWN_ROWS], "has_more": len(rows) > _SHOWN_ROWS}
    return render(
        request, "admin/reports/report.html", {"title": report.title, "suggestions": suggestions().items(), **shown}
    )
