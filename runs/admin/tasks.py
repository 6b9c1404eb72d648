"""Serves the pages on which tasks are edited, run and imported."""

from itertools import islice
from typing import Any
from uuid import uuid4
from zoneinfo import ZoneInfo, available_timezones

from django import forms
from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import URLPattern
from django.utils import timezone
from django.utils.html import format_html

from governance.documents import LARGEST_DOCUMENT
from governance.errors import Refusal, listing, validating
from governance.models import User
from governance.roles import Permission, require
from governance.web.forms import YamlField
from governance.web.pages import ServiceAdmin, page_of, reporting, url_of
from governance.web.shortcuts import actor_of
from runs.lifecycle import run_requests
from runs.models import Job, Run, StandingApproval, Task
from runs.scheduling import tasks
from runs.scheduling.obstacles import obstacles_of, with_work


class TaskForm(forms.ModelForm[Task]):
    parameters = YamlField(
        label="Values",
        rows=5,
        help_text="One a line, as from: prod. A job's request form can also save them.",
    )
    time_zone = forms.ChoiceField(
        choices=lambda: [(name, name) for name in sorted(available_timezones())],
        initial=timezone.get_default_timezone_name,
    )

    class Meta:
        widgets = {"notify": forms.SelectMultiple({"size": 3})}


class ParameterFileForm(forms.Form):
    file = forms.FileField(help_text="An Informatica parameter file.")
    job = forms.ModelChoiceField(Job.objects.all())
    name = forms.CharField(
        label="Name of the task", help_text="A task that exists gets the values, and keeps its schedule."
    )
    section = forms.CharField(required=False, help_text="By default, the one that is named like the task or the job.")


@admin.register(Task)
class TaskAdmin(ServiceAdmin[Task]):
    view_permission = Permission.VIEW_SETUP
    change_permission = Permission.EDIT_SETUP
    introduction = "A task is a job or a pipeline with saved values. It runs at a click, at a call, or on a schedule."
    form = TaskForm
    fields = ["name", "job", "pipeline", "parameters", "cron", "time_zone", "paused", "notify", "mail_success"]
    list_display = ["name", "what", "when", "next_run", "owner"]
    search_fields = ["name"]

    @admin.display(description="job or pipeline")
    def what(self, task: Task) -> str:
        return task.work.name

    def when(self, task: Task) -> str:
        return task.schedule_in_words or "On request"

    def next_run(self, task: Task) -> object:
        if obstacles_of(task):
            return format_html('<span class="badge failed">{}</span>', "Cannot run")
        return "Paused" if task.paused else task.due_at

    def get_queryset(self, request: HttpRequest) -> QuerySet[Task]:
        return with_work(Task.objects.all())

    def get_urls(self) -> list[URLPattern]:
        return [
            self.route("<int:pk>/run/", self.run_now, methods="POST"),
            self.route("import/", self.import_file, methods="GET POST"),
            *super().get_urls(),
        ]

    def save(self, actor: User, values: dict[str, Any]) -> Task:
        names = {kind: values[kind] and values[kind].name for kind in ("job", "pipeline")}
        names["notify"] = [user.username for user in values["notify"]]
        return tasks.save_task(actor=actor, spec=tasks.TaskSpec(**values | names))[0]

    def delete(self, actor: User, instance: Task) -> None:
        tasks.delete_task(actor=actor, task=instance)

    def panel(self, request: HttpRequest, instance: Task) -> dict[str, Any]:
        coming = islice(instance.times_after(timezone.now()), 3) if instance.due_at else ()
        of_work = StandingApproval.objects.in_force().filter(run__in=instance.work.runs.all()).order_by("-until")
        return {
            "coming": [f"{time.astimezone(ZoneInfo(instance.time_zone)):%a %-d %b %H:%M}" for time in coming],
            "standing": next((found for found in of_work if found.run.terms.parameters == instance.parameters), None),
            "obstacles": obstacles_of(instance),
            "page": page_of(request, instance.firings.select_related("run"), 10),
            "runs": Run.objects.requested().listed().filter(task=instance)[:5],
            "idempotency_key": uuid4(),
        }

    def run_now(self, request: HttpRequest, task: Task) -> HttpResponse:
        with reporting(request), validating():
            spec = run_requests.RunSpec(idempotency_key=request.POST.get("idempotency_key", ""))
            run = run_requests.request_run(actor=actor_of(request), job=task.work, spec=spec, task=task)
            return redirect(url_of(run))
        return redirect(url_of(task))

    def import_file(self, request: HttpRequest) -> HttpResponse:
        require(request.user, Permission.EDIT_SETUP)
        form = ParameterFileForm(request.POST or None, request.FILES or None)
        if form.is_valid():
            given = form.cleaned_data
            try:
                with validating():
                    spec = tasks.TaskImportSpec(name=given["name"], job=given["job"].name, section=given["section"])
                    task, unused = tasks.import_task(
                        actor=actor_of(request), spec=spec, content=given["file"].read(LARGEST_DOCUMENT)
                    )
                messages.success(
                    request, f"Saved {task}." + (f" Its job has no use for {listing(unused)}." if unused else "")
                )
                return redirect(url_of(task))
            except Refusal as refusal:
                form.add_error(None, forms.ValidationError(refusal.problems))
        return self.render(request, "admin/import.html", title="Import a parameter file", form=form)
