"""Serves the lists of standing approvals and of copies."""

from django.contrib import admin, messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import URLPattern

from governance.errors import listing
from governance.roles import Permission, require
from governance.web.pages import ReadOnlyAdmin, page_of, reporting
from governance.web.shortcuts import actor_of
from runs.lifecycle.copies import record_destruction, withdraw_copies
from runs.lifecycle.revocation import Revocation, revocation_of, revoke_approval
from runs.models import Copy, StandingApproval


def _in_words(standing: StandingApproval, done: Revocation) -> str:
    said = [f"Revoked. The next run of this plan of {standing.run.name} will ask for approval."]
    if done.stopped:
        said.append(f"Stopped: {listing(map(str, done.stopped))}.")
    if done.publishing:
        said.append(f"Already publishing, and not stopped: {listing(map(str, done.publishing))}.")
    return " ".join(said)


@admin.register(StandingApproval)
class StandingApprovalAdmin(ReadOnlyAdmin[StandingApproval]):
    view_permission = Permission.VIEW_RUNS

    def get_urls(self) -> list[URLPattern]:
        return [self.route("", self.changelist), self.route("<int:pk>/revoke/", self.revoke, methods="GET POST")]

    def changelist(self, request: HttpRequest) -> HttpResponse:
        approvals = StandingApproval.objects.listed()
        page = page_of(request, approvals if "all" in request.GET else approvals.in_force().order_by("until"), 50)
        return self.render(request, "admin/runs/standingapproval/list.html", title="Standing approvals", page=page)

    def revoke(self, request: HttpRequest, standing: StandingApproval) -> HttpResponse:
        require(request.user, Permission.DECIDE_RUN)
        with reporting(request):
            if request.method != "POST":
                return self.render(
                    request,
                    "admin/runs/standingapproval/revoke.html",
                    title=f"Revoke the approval of {standing.run.name}",
                    revocation=revocation_of(standing),
                )
            done = revoke_approval(actor=actor_of(request), standing=standing, comment=request.POST.get("comment", ""))
            messages.success(request, _in_words(standing, done))
        return redirect("admin:runs_standingapproval_changelist")


@admin.register(Copy)
class CopyAdmin(ReadOnlyAdmin[Copy]):
    view_permission = Permission.VIEW_RUNS

    def get_urls(self) -> list[URLPattern]:
        return [
            self.route("", self.changelist),
            self.route("<slug:pk>/destroyed/", self.destroyed, methods="POST"),
            self.route("<slug:pk>/withdraw/", self.withdraw, methods="POST"),
        ]

    def changelist(self, request: HttpRequest) -> HttpResponse:
        status = request.GET.get("status", "kept")
        page = page_of(request, Copy.objects.with_status(status).listed(), 50)
        return self.render(
            request,
            "admin/runs/copy/list.html",
            title="Copies",
            page=page,
            status=status,
            statuses=Copy.STATUSES.items(),
        )

    def destroyed(self, request: HttpRequest, copy: Copy) -> HttpResponse:
        with reporting(request):
            record_destruction(actor=actor_of(request), copy=copy, comment=request.POST.get("comment", ""))
            messages.success(request, f"{copy} is recorded as destroyed.")
        return redirect("admin:runs_copy_changelist")

    def withdraw(self, request: HttpRequest, copy: Copy) -> HttpResponse:
        with reporting(request):
            withdraw_copies(actor=actor_of(request), run=copy.run, comment=request.POST.get("comment", ""))
            messages.success(request, f"Every copy of run {copy.run_id} is withdrawn, and due for deletion now.")
            if StandingApproval.objects.in_force().filter(run__plan=copy.run.whole.plan_id).exists():
                messages.warning(request, "Its plan has a standing approval. Revoke that too, to stop its later runs.")
        return redirect("admin:runs_copy_changelist")
