"""Shows, exports and verifies the audit trail in the admin."""

from django.contrib import admin
from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.shortcuts import redirect
from django.urls import URLPattern

from governance.audit import health, signatures, wording
from governance.audit.exports import TrailFilter, export_trail
from governance.models import AuditEvent
from governance.reports.filters import suggestions
from governance.roles import Permission
from governance.web.pages import ReadOnlyAdmin, page_of
from governance.web.shortcuts import actor_of, download


@admin.register(AuditEvent)
class AuditEventAdmin(ReadOnlyAdmin[AuditEvent]):
    view_permission = Permission.VIEW_AUDIT

    def get_urls(self) -> list[URLPattern]:
        return [
            self.route("", self.changelist),
            self.route("<int:pk>/", self.change),
            self.route("export/", self.export, methods="POST"),
            self.route("verify/", self.verify, methods="POST"),
        ]

    def changelist(self, request: HttpRequest) -> HttpResponse:
        form = TrailFilter(request.GET)
        page = page_of(request, form.events() if form.is_valid() else [], 50)
        return self.render(
            request,
            "admin/governance/auditevent/list.html",
            title="Audit trail",
            form=form,
            page=page,
            events=[(event, wording.details_of(event, leaving_out=("plan digest", "checks"))) for event in page],
            suggestions=suggestions().items(),
            verdict=health.verdict(),
            public_key=signatures.public_key(),
        )

    def change(self, request: HttpRequest, event: AuditEvent) -> HttpResponse:
        shown = {"event": event, "changes": wording.changes_of(event), "facts": wording.facts_of(event).items()}
        return self.render(request, "admin/governance/auditevent/event.html", title=f"{event}: {event.action}", **shown)

    def export(self, request: HttpRequest) -> StreamingHttpResponse:
        file_format = request.POST.get("format", "")
        given = {} if file_format == "jsonl" else request.GET
        return download(export_trail(actor=actor_of(request), file_format=file_format, given=given))

    def verify(self, request: HttpRequest) -> HttpResponse:
        health.verdict(refresh=True)
        return redirect("admin:governance_auditevent_changelist")
