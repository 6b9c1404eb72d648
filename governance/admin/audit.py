from typing import Any

from django.contrib import admin, messages
from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.shortcuts import redirect
from django.urls import URLPattern

from governance.api import actor_of, download
from governance.audit import signatures, wording
from governance.audit.exports import export_trail
from governance.audit.filters import TrailFilter
from governance.audit.verification import verify_stored
from governance.models import AuditEvent, User
from governance.pages import ReadOnlyAdmin, page_of, reporting
from governance.roles import Permission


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
        page = page_of(request, form.events(), 50)
        context: dict[str, Any] = {
            "events": [(event, wording.summary_of(event)) for event in page],
            "users": User.objects.values_list("username", flat=True),
            "actions": AuditEvent.objects.order_by("action").values_list("action", flat=True).distinct(),
            "public_key": signatures.public_key(),
        }
        return self.render(
            request, "admin/governance/auditevent/list.html", title="Audit trail", form=form, page=page, **context
        )

    def change(self, request: HttpRequest, event: AuditEvent) -> HttpResponse:
        shown = {"event": event, "changes": wording.changes_of(event), "facts": wording.facts_of(event).items()}
        return self.render(request, "admin/governance/auditevent/event.html", title=f"{event}: {event.action}", **shown)

    def export(self, request: HttpRequest) -> StreamingHttpResponse:
        return download(export_trail(actor=actor_of(request), file_format=request.POST.get("format", "")))

    def verify(self, request: HttpRequest) -> HttpResponse:
        with reporting(request):
            messages.success(
                request, f"The chain is whole: all {verify_stored():,} events and the signed checkpoints agree."
            )
        return redirect("admin:governance_auditevent_changelist")
