"""Serves the pages on which pipelines are edited and their runs requested."""

from typing import Any
from uuid import uuid4

import yaml
from django import forms
from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect
from django.urls import URLPattern

from connections.models import Connection, Side
from governance.documents import read_document
from governance.errors import Problems, collecting, refuse_if, validating
from governance.models import User
from governance.roles import Permission, require
from governance.web.forms import LinesField
from governance.web.pages import ServiceAdmin, url_of
from governance.web.shortcuts import actor_of
from runs.jobs.pipelines import PipelineSpec, delete_pipeline, save_pipeline
from runs.lifecycle import run_requests
from runs.models import Pipeline, Run
from runs.models.jobs import ParameterKind
from runs.scheduling.informatica import typed_value
from runs.scheduling.obstacles import obstructed


def _line_of(entry: str | dict[str, Any]) -> str:
    if isinstance(entry, str):
        return entry
    values = yaml.safe_dump(entry["parameters"], default_flow_style=True, allow_unicode=True, width=10**6)
    return f"{entry['job']} {values.strip()}"


def _entry_of(line: str) -> dict[str, Any]:
    job, _, values = line.partition(" ")
    return {"job": job, "parameters": read_document(values.encode(), as_yaml=True) or {}}


class PipelineForm(forms.ModelForm[Pipeline]):
    jobs = LinesField(
        widget=forms.Textarea({"rows": 5, "spellcheck": "false"}),
        help_text="One name a line. Values may follow it, as in: any-table {from: prod, to: staging}",
    )

    class Meta:
        widgets = {"purpose": forms.Textarea({"rows": 2})}

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self.instance.pk:
            self.initial = {**self.initial, "jobs": [*map(_line_of, self.instance.as_policy()["jobs"])]}


class PipelineRequestForm(forms.Form):
    ticket = forms.CharField(required=False, help_text="Optional. The approver sees it.")
    idempotency_key = forms.CharField(widget=forms.HiddenInput, initial=uuid4, required=False)

    def __init__(self, pipeline: Pipeline, posted: QueryDict | None = None) -> None:
        super().__init__(posted)
        self._kinds = pipeline.parameters
        for name, kind in pipeline.parameters.items():
            initial = "{}" if kind == ParameterKind.MASK_RULES else ""
            field = forms.CharField(label=name, help_text=f"Give {kind.label}.", initial=initial)
            if kind.value in Side.values:
                names = Connection.objects.filter(role=kind.value).values_list("name", "name")
                field.widget = forms.Select(choices=[("", "Choose"), *names])
            self.fields[f"value-{name}"] = field
        self.order_fields([name for name in self.fields if name != "ticket"])

    @property
    def spec(self) -> run_requests.RunSpec:
        given = self.cleaned_data
        values = {}
        problems = Problems()
        for name, kind in self._kinds.items():
            with collecting(problems, f"Parameter {name}"):
                values[name] = typed_value(given[f"value-{name}"], kind)
        refuse_if(problems)
        return run_requests.RunSpec(parameters=values, ticket=given["ticket"], idempotency_key=given["idempotency_key"])


@admin.register(Pipeline)
class PipelineAdmin(ServiceAdmin[Pipeline]):
    view_permission = Permission.VIEW_SETUP
    change_permission = Permission.EDIT_SETUP
    introduction = "A pipeline runs several jobs under one approval. All of them publish, or none does."
    form = PipelineForm
    fields = ["name", "purpose", "jobs", "in_turn"]
    list_display = ["name", "jobs", "purpose"]
    search_fields = ["name", "purpose"]

    def jobs(self, pipeline: Pipeline) -> str:
        return ", ".join(_line_of(step.as_policy()) for step in pipeline.steps.all())

    def get_queryset(self, request: HttpRequest) -> QuerySet[Pipeline]:
        return super().get_queryset(request).prefetch_related("steps__job")

    def get_urls(self) -> list[URLPattern]:
        return [self.route("<int:pk>/request/", self.request_run, methods="GET POST"), *super().get_urls()]

    def save(self, actor: User, values: dict[str, Any]) -> Pipeline:
        spec = PipelineSpec.model_validate(values | {"jobs": [*map(_entry_of, values["jobs"])]})
        return save_pipeline(actor=actor, spec=spec)[0]

    def delete(self, actor: User, instance: Pipeline) -> None:
        delete_pipeline(actor=actor, pipeline=instance)

    def panel(self, request: HttpRequest, instance: Pipeline) -> dict[str, Any]:
        return {
            "runs": Run.objects.listed().filter(pipeline=instance)[:5],
            "request_form": PipelineRequestForm(instance),
            "obstructed": obstructed(instance.tasks.all()),
        }

    def request_run(self, request: HttpRequest, pipeline: Pipeline) -> HttpResponse:
        actor = actor_of(request)
        require(actor, Permission.REQUEST_RUN)
        form = PipelineRequestForm(pipeline, request.POST or None)
        problems = Problems()
        if form.is_valid():
            with collecting(problems), validating():
                if request.POST.get("action") != "validate":
                    return redirect(url_of(run_requests.request_run(actor=actor, job=pipeline, spec=form.spec)))
                run_requests.preview_plan(actor=actor, job=pipeline, spec=form.spec)
        return self.render(
            request,
            "admin/runs/pipeline/request.html",
            title=f"Request a run of {pipeline}",
            saved=pipeline,
            request_form=form,
            problems=problems,
            is_valid=form.is_valid() and not problems,
        )
