from typing import Any
from uuid import uuid4

from django import forms
from django.contrib import admin
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import URLPattern

from governance.doors import actor_of
from governance.errors import Forbidden, Refusal, validating
from governance.forms import LinesField
from governance.models import User
from governance.pages import ServiceAdmin, url_of
from governance.roles import Permission
from rules.keys import key_names
from runs import jobs, services
from runs.models import Job, Run
from runs.review.page import plan_in_words


class JobForm(forms.ModelForm[Job]):
    key = forms.ChoiceField(
        label="Masking key",
        choices=lambda: [(name, name) for name in key_names()],
        help_text="Copies can be joined only if they were made with the same key.",
    )
    tables = LinesField(
        widget=forms.Textarea({"rows": 2}),
        required=False,
        help_text=(
            "Leave it empty to copy all. Otherwise one name or pattern a line, such as public.customer or sales.*"
        ),
    )

    class Meta:
        widgets = {"purpose": forms.Textarea({"rows": 2})}


@admin.register(Job)
class JobAdmin(ServiceAdmin[Job]):
    view_permission, change_permission = Permission.VIEW_SETUP, Permission.EDIT_SETUP
    introduction = "A job joins a source, a ruleset and a target. Each of its runs needs an officer's approval."
    form = JobForm
    fields = ["name", "purpose", "recipient", "retention_days", "source", "ruleset", "target", "key", "load", "tables"]
    list_display = ["name", "source", "ruleset", "target", "purpose"]
    list_select_related = ["source", "ruleset", "target"]
    search_fields = ["name", "purpose"]

    def get_urls(self) -> list[URLPattern]:
        return [
            self.route("<int:pk>/request/", self.request_run, methods="POST"),
            self.route("<int:pk>/validate/", self.validate, methods="POST"),
            *super().get_urls(),
        ]

    def save(self, actor: User, values: dict[str, Any]) -> Job:
        names = {field: values[field].name for field in ("source", "target", "ruleset")}
        return jobs.save_job(actor=actor, spec=jobs.JobSpec(**values | names))[0]

    def delete(self, actor: User, instance: Job) -> None:
        jobs.delete_job(actor=actor, job=instance)

    def panel(self, request: HttpRequest, instance: Job) -> dict[str, Any]:
        return {"runs": Run.objects.listed().filter(job=instance)[:5], "idempotency_key": uuid4()}

    def request_run(self, request: HttpRequest, job: Job) -> HttpResponse:
        try:
            with validating():
                spec = services.RunSpec(**{name: request.POST.get(name, "") for name in services.RunSpec.model_fields})
            return redirect(url_of(services.request_run(actor=actor_of(request), job=job, spec=spec)))
        except Forbidden:
            raise
        except Refusal as refusal:
            return self._refused(request, job, refusal)

    def validate(self, request: HttpRequest, job: Job) -> HttpResponse:
        try:
            proposal = services.preview_plan(actor=actor_of(request), job=job)
        except Forbidden:
            raise
        except Refusal as refusal:
            return self._refused(request, job, refusal)
        shown = plan_in_words(proposal.plan, proposal.notes)
        return self.render(
            request, "admin/runs/job/valid.html", title=f"{job} is ready to be requested", job=job, **shown
        )

    def _refused(self, request: HttpRequest, job: Job, refusal: Refusal) -> HttpResponse:
        shown = {"title": f"{job} cannot run yet", "job": job, "problems": refusal.problems}
        return self.render(request, "admin/runs/job/refused.html", **shown)
