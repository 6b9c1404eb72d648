"""Serves the pages on which runs are listed, reviewed, decided and watched."""

from datetime import timedelta
from typing import Any
from uuid import uuid4

from django import forms
from django.contrib import admin, messages
from django.db.models import Q
from django.http import HttpRequest, HttpResponse, HttpResponseBase, StreamingHttpResponse
from django.shortcuts import redirect
from django.urls import URLPattern
from django.utils import timezone

from governance.audit.chain import subject_of
from governance.errors import Forbidden, Refusal
from governance.models import AuditEvent
from governance.reports.filters import DateInput, end_of
from governance.roles import Permission, may, require
from governance.web.pages import ReadOnlyAdmin, page_of, reporting, url_of
from governance.web.shortcuts import actor_of, download, idempotency_key_of
from runs.admin.counting import Counted, counting
from runs.evidence.exports import export_evidence
from runs.lifecycle import approvals, run_requests
from runs.lifecycle.comments import LONGEST_COMMENT
from runs.lifecycle.streams import services as streams
from runs.models import Copy, Run, State, Stream
from runs.planning.authorship import conflict_of_interest
from runs.planning.subset_counts import count_run
from runs.recipients.downloads import download_file, downloadable
from runs.review.decisions import outcome_in_words, standing_approval_of
from runs.review.pace import pace_of
from runs.review.page import pipeline_review_of, review_of
from runs.review.stream import lag_of, sparklines_of, stall_in_words, stream_facts
from runs.review.terms import detail_in_lines
from runs.review.timeline import bars_of, timeline_of
from runs.workers.sweeper import can_take_work


class DecisionForm(forms.Form):
    comment = forms.CharField(
        widget=forms.Textarea({"rows": 2}),
        required=False,
        max_length=LONGEST_COMMENT,
        help_text="Needed if you reject.",
    )
    until = forms.DateField(
        label="Last day",
        widget=DateInput,
        required=False,
        help_text="Until the end of that day, runs of exactly this plan start without asking. Any change asks again.",
    )
    plan_digest = forms.CharField(widget=forms.HiddenInput, required=False)


@admin.register(Run)
class RunAdmin(ReadOnlyAdmin[Run]):
    view_permission = Permission.VIEW_RUNS

    def get_urls(self) -> list[URLPattern]:
        return [
            self.route("", self.changelist),
            self.route("mine/", self.mine),
            self.route("<int:pk>/", self.change),
            self.route("<int:pk>/progress/", self.progress),
            self.route("<int:pk>/count/", self.count, methods="POST"),
            *(
                self.route(f"<int:pk>/{view.__name__}/", view, methods="POST")
                for view in (self.decide, self.cancel, self.evidence, self.file, self.again, self.pause, self.resume)
            ),
        ]

    def changelist(self, request: HttpRequest) -> HttpResponse:
        runs = Run.objects.requested().listed()
        state = request.GET.get("state")
        if state in State.values:
            runs = runs.filter(state=state)
        return self.render(
            request, "admin/runs/run/list.html", title="Runs", page=page_of(request, runs, 50), states=State.choices
        )

    def mine(self, request: HttpRequest) -> HttpResponse:
        runs = (
            Run.objects.requested()
            .filter(requested_by=actor_of(request))
            .select_related("job", "pipeline", "task", "requested_by", "source", "target", "stream")
        )
        page = page_of(request, runs.defer("checks").prefetch_related("decisions__officer", "steps"), 15)
        shown = [(run, pace_of(run), timeline_of(run)) for run in page]
        return self.render(
            request, "admin/runs/run/mine.html", title="My jobs", page=page, shown=shown, idempotency_key=uuid4()
        )

    def again(self, request: HttpRequest, run: Run) -> HttpResponse:
        with reporting(request):
            key = request.POST.get("idempotency_key", "")
            run = run_requests.run_again(actor=actor_of(request), run=run, idempotency_key=key)
        return self._back(request, run)

    def _back(self, request: HttpRequest, run: Run) -> HttpResponse:
        return redirect("admin:runs_run_mine" if "mine" in request.POST else url_of(run))

    def change(
        self, request: HttpRequest, run: Run, form: DecisionForm | None = None, counted: Counted | None = None
    ) -> HttpResponse:
        user = actor_of(request)
        decisions = list(run.deciding_run.decisions.select_related("officer"))
        is_deciding = run.state == State.PENDING_APPROVAL and not run.parent_id and may(user, Permission.DECIDE_RUN)
        obstacle = (approvals.why_outdated(run) or conflict_of_interest(user, run)) if is_deciding else None
        if any(decision.officer == user for decision in decisions):
            obstacle = "You have approved this run. It needs a second officer's approval too."
        return self.render(
            request,
            "admin/runs/run/run.html",
            title=f"{run}: {run.name}",
            decisions=decisions,
            standing=standing_approval_of(run),
            has_offers=any(decision.until for decision in decisions),
            copies=page_of(request, Copy.objects.listed().filter(run__in=run.parts).order_by("made_at"), 50),
            has_own_events=AuditEvent.objects.filter(subject=subject_of(run), action="run.requested").exists(),
            files=downloadable(run),
            download_key=uuid4(),
            **(review_of(run, counted.rows if counted else None) if run.job_id else pipeline_review_of(run)),
            counted=counted,
            is_deciding=is_deciding,
            obstacle=obstacle,
            form=form
            or DecisionForm(initial={"plan_digest": run.plan_id, "until": timezone.localdate() + timedelta(days=30)}),
            **self._progress(run),
        )

    def count(self, request: HttpRequest, run: Run) -> HttpResponse:
        return self.change(request, run, counted=counting(lambda: count_run(actor=actor_of(request), run=run)))

    def progress(self, request: HttpRequest, run: Run) -> HttpResponse:
        return self.render(request, "admin/runs/run/progress.html", **self._progress(run))

    def _progress(self, run: Run) -> dict[str, Any]:
        estimates = run.notes.row_estimates
        source_rows = {name: estimate.source_rows for name, estimate in run.notes.subset_estimates.items()}
        tables = [
            {
                **table,
                "expected": max(estimates.get(table["name"], 0), table["rows"] + 1),
                "source_rows": source_rows.get(table["name"]),
            }
            for table in run.tables
        ]
        return {
            "run": run,
            "idempotency_key": uuid4(),
            "checks": [check | {"detail": detail_in_lines(check["detail"])} for check in run.checks],
            "progress": tables,
            "pace": pace_of(run),
            **(self._stream(run, run.stream) if run.stream and run.is_following else {}),
            "bars": bars_of(run) if run.pipeline_id and run.started_at else [],
            "tables_done": sum(table["done"] for table in tables),
            "lacks_worker": run.state == State.APPROVED and not can_take_work(),
        }

    def _stream(self, run: Run, stream: Stream) -> dict[str, Any]:
        later = Run.objects.filter(plan_notes__continues=stream.pk, pk__gt=run.pk)
        next_run = later.filter(Q(state=State.PENDING_APPROVAL) | Q(stream=stream)).last()
        return {
            "stream": stream_facts(run),
            "lag": lag_of(run, stream),
            "stall": stall_in_words(run),
            "sparklines": sparklines_of(stream.samples),
            "next_run": next_run,
        }

    def pause(self, request: HttpRequest, run: Run) -> HttpResponse:
        with reporting(request):
            streams.pause_run(actor=actor_of(request), run=run)
        return self._back(request, run)

    def resume(self, request: HttpRequest, run: Run) -> HttpResponse:
        with reporting(request):
            streams.resume_run(actor=actor_of(request), run=run)
        return self._back(request, run)

    def decide(self, request: HttpRequest, run: Run) -> HttpResponse:
        form = DecisionForm(request.POST)
        try:
            if form.is_valid():
                messages.success(request, self._decide(request, run, **form.cleaned_data))
                return redirect(url_of(run))
        except Forbidden:
            raise
        except Refusal as refusal:
            for problem in refusal.problems:
                messages.error(request, problem)
        return self.change(request, run, form)

    def _decide(self, request: HttpRequest, run: Run, *, comment: str, until: Any, plan_digest: str) -> str:
        actor = actor_of(request)
        choice = request.POST.get("choice")
        if choice == "reject":
            approvals.reject_run(actor=actor, run=run, comment=comment)
            return f"You rejected {run}. {outcome_in_words(run)}"
        if choice not in ("once", "until") or (choice == "until" and not until):
            raise Refusal("Choose the last day, or approve once.")
        approvals.approve_run(
            actor=actor,
            run=run,
            plan_digest=plan_digest,
            comment=comment,
            until=end_of(until) if choice == "until" else None,
        )
        return f"You approved {run}. {outcome_in_words(run)}"

    def cancel(self, request: HttpRequest, run: Run) -> HttpResponse:
        require(request.user, Permission.CANCEL_RUN)
        # The server asks for confirmation, because the page that was clicked may be older than the stream.
        if run.is_following and run.is_under_way and "confirmed" not in request.POST:
            return self.render(
                request, "admin/runs/run/end_stream.html", title=f"End the stream of {run.name}", run=run
            )
        with reporting(request):
            run_requests.cancel_run(actor=actor_of(request), run=run, comment=request.POST.get("comment", ""))
        return self._back(request, run)

    def evidence(self, request: HttpRequest, run: Run) -> StreamingHttpResponse:
        return download(export_evidence(actor=actor_of(request), run=run, file_format=request.POST.get("format", "")))

    def file(self, request: HttpRequest, run: Run) -> HttpResponseBase:
        with reporting(request):
            name = request.POST.get("name", "")
            key = idempotency_key_of(request)
            return download(download_file(actor=actor_of(request), run=run, name=name, idempotency_key=key))
        return redirect(url_of(run))
