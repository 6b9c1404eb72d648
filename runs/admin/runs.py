from typing import Any

from django.contrib import admin, messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import URLPattern

from governance.api import actor_of
from governance.pages import ReadOnlyAdmin, page_of, reporting, url_of
from governance.roles import Permission, may
from runs import services, wording
from runs.models import Run, State
from runs.sweeper import can_take_work


@admin.register(Run)
class RunAdmin(ReadOnlyAdmin[Run]):
    view_permission = Permission.VIEW_RUNS

    def get_urls(self) -> list[URLPattern]:
        return [
            self.route("", self.changelist),
            self.route("<int:pk>/", self.change),
            self.route("<int:pk>/progress/", self.progress),
            *(
                self.route(f"<int:pk>/{view.__name__}/", view, methods="POST")
                for view in (self.approve, self.reject, self.cancel)
            ),
        ]

    def changelist(self, request: HttpRequest) -> HttpResponse:
        runs = Run.objects.listed()
        if (state := request.GET.get("state")) in State.values:
            runs = runs.filter(state=state)
        return self.render(
            request, "admin/runs/run/list.html", title="Runs", page=page_of(request, runs, 50), states=State.choices
        )

    def change(self, request: HttpRequest, run: Run) -> HttpResponse:
        plan, user = run.plan.content, actor_of(request)
        treatments = [(treated.name, name, how) for treated in plan.tables for name, how in treated.treatments.items()]
        is_deciding = run.state == State.PENDING_APPROVAL and may(user, Permission.DECIDE_RUN)
        return self.render(
            request,
            "admin/runs/run/run.html",
            title=f"{run}: {plan.job}",
            plan=plan,
            tables=[
                (treated, wording.columns_in_words(treated), run.notes.row_estimates.get(treated.name))
                for treated in plan.tables
            ],
            masked_count=sum(how.masks for *_, how in treatments),
            kept_count=sum(not how.masks for *_, how in treatments),
            exceptions=[
                (f"{table}.{name}", wording.exception_in_words(how)) for table, name, how in treatments if how.allow
            ],
            objects=wording.objects_in_words(plan).items(),
            decisions=run.decisions.select_related("officer"),
            is_deciding=is_deciding,
            conflict=is_deciding and services.conflict_of_interest(user, run),
            **self._progress(run),
        )

    def progress(self, request: HttpRequest, run: Run) -> HttpResponse:
        return self.render(request, "admin/runs/run/progress.html", **self._progress(run))

    def _progress(self, run: Run) -> dict[str, Any]:
        estimates = run.notes.row_estimates
        tables = [table | {"expected": max(estimates.get(table["name"], 0), table["rows"] + 1)} for table in run.tables]
        return {
            "run": run,
            "progress": tables,
            "rows": sum(table["rows"] for table in tables),
            "tables_done": sum(table["done"] for table in tables),
            "lacks_worker": run.state == State.APPROVED and not can_take_work(),
        }

    def approve(self, request: HttpRequest, run: Run) -> HttpResponse:
        with reporting(request):
            digest, comment = request.POST.get("plan_digest", ""), request.POST.get("comment", "")
            services.approve_run(actor=actor_of(request), run=run, plan_digest=digest, comment=comment)
            messages.success(request, f"You approved {run}.")
        return redirect(url_of(run))

    def reject(self, request: HttpRequest, run: Run) -> HttpResponse:
        with reporting(request):
            services.reject_run(actor=actor_of(request), run=run, comment=request.POST.get("comment", ""))
            messages.success(request, f"You rejected {run}.")
        return redirect(url_of(run))

    def cancel(self, request: HttpRequest, run: Run) -> HttpResponse:
        with reporting(request):
            services.cancel_run(actor=actor_of(request), run=run, comment=request.POST.get("comment", ""))
        return redirect(url_of(run))
