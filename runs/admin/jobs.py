"""Serves the pages on which jobs are edited and their runs requested."""

from typing import Any
from uuid import uuid4

from django.contrib import admin, messages
from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import URLPattern

from connections.models import Connection, Side
from connections.ties import WantedTie
from governance.errors import Forbidden, Refusal, validating
from governance.models import User
from governance.roles import Permission, require
from governance.web.pages import ServiceAdmin, reporting, url_of
from governance.web.shortcuts import actor_of, find
from governance.web.stale import FINGERPRINT, Stale
from masking.known.selection import SCANNED
from rules.admin.controls import BlankControls
from runs.admin.counting import counting
from runs.admin.job_form import JobForm
from runs.admin.preview_page import preview_context
from runs.admin.request_form import JobRequestForm
from runs.admin.subset_fields import SUBSET_FIELDS
from runs.admin.task_values import fingerprint_of_values, save_as_task, save_values, values_from
from runs.jobs import services as jobs
from runs.jobs.delphix_ties import approve_tie, wanted_tie
from runs.jobs.parameters import BoundJob
from runs.jobs.spec import JobSpec
from runs.lifecycle import run_requests
from runs.models import Job, Run, Task
from runs.models.jobs import TARGET_FIELDS
from runs.planning.preview import preview_with
from runs.planning.preview_exclusions import JobExclusion
from runs.planning.subset_counts import count_proposal
from runs.review.page import plan_in_words
from runs.review.subset import subset_terms_of
from runs.scheduling.obstacles import obstructed
from runs.subset.conditions import parameters_in


@admin.register(Job)
class JobAdmin(ServiceAdmin[Job]):
    view_permission = Permission.VIEW_SETUP
    change_permission = Permission.EDIT_SETUP
    introduction = "A job joins a source, a ruleset and a target. Each of its runs needs an officer's approval."
    form = JobForm
    fieldsets = [
        (
            None,
            {
                "fields": [
                    "name",
                    "purpose",
                    "recipient",
                    "recipients",
                    "retention_days",
                    "source_name",
                    "ruleset",
                    "target_name",
                    "key",
                    "load",
                    "tables",
                    "follow",
                ]
            },
        ),
        ("Only some of the rows", {"fields": [*SUBSET_FIELDS]}),
        (
            "Rules chosen with each request",
            {
                "fields": [
                    "mask_rule_name",
                    "mask_rule_description",
                    "mask_rule_techniques",
                    "dictionary_connection",
                    "storage_connection",
                ]
            },
        ),
        (
            "Names in the target, matching and SQL",
            {"fields": [*TARGET_FIELDS]},
        ),
        ("Masking by an outside engine", {"fields": ["delphix"]}),
    ]
    list_display = ["name", "source_name", "ruleset", "target_name", "purpose"]
    list_select_related = ["source", "ruleset", "target"]
    search_fields = ["name", "purpose"]

    @admin.display(description="source")
    def source_name(self, job: Job) -> str:
        return job.source_name or job.source_parameter

    @admin.display(description="target")
    def target_name(self, job: Job) -> str:
        return job.target.name if job.target else job.target_parameter

    @admin.display(description="users who may pull it")
    def recipient_names(self, job: Job) -> str:
        return ", ".join(job.recipients) or "-"

    @admin.display(description="mask rule parameter")
    def mask_rule_name(self, job: Job) -> str:
        return str(job.mask_rule_parameter or "-")

    @admin.display(description="subset")
    def subset_start(self, job: Job) -> str:
        """Whoever may only read the job gets its whole subset in words, in place of the first field."""
        terms = subset_terms_of(job.written_subset, {})
        return "\n".join(f"{what}: {words}" for what, words in terms.items()) or "All rows are copied."

    def get_fieldsets(self, request: HttpRequest, obj: Job | None = None) -> Any:
        if self.has_change_permission(request):
            return self.fieldsets
        only_in_form = {"mask_rule_description", "mask_rule_techniques", *SUBSET_FIELDS} - {"subset_start"}
        in_words: dict[object, str] = {"recipients": "recipient_names"}
        return [
            (title, {"fields": [in_words.get(f, f) for f in group["fields"] if f not in only_in_form]})
            for title, group in self.fieldsets
        ]

    def get_urls(self) -> list[URLPattern]:
        return [
            self.route("<int:pk>/request/", self.request_run, methods="GET POST"),
            self.route("<int:pk>/tie/", self.tie, methods="POST"),
            *super().get_urls(),
        ]

    def tie(self, request: HttpRequest, job: Job) -> HttpResponse:
        seen = WantedTie(server=request.POST.get("server", ""), secrets=request.POST.getlist("secret"))
        with reporting(request):
            approve_tie(actor=actor_of(request), job=job, seen=seen)
            messages.success(request, f"The secrets of {job} may now be sent to {seen.server}.")
        return redirect(url_of(job))

    def save(self, actor: User, values: dict[str, Any]) -> Job:
        rules = {part: values.pop(f"mask_rule_{part}") for part in ("name", "description", "techniques")}
        values |= {side: values.pop(f"{side}_name") for side in ("source", "target")}
        values |= {
            "subset": {field.setting: values.pop(name) for name, field in SUBSET_FIELDS.items()},
            "ruleset": values["ruleset"] and values["ruleset"].name,
            "mask_rules": rules | {"name": "$" + rules["name"].lstrip("$")} if rules["name"] else None,
        }
        return jobs.save_job(actor=actor, spec=JobSpec(**values))[0]

    def delete(self, actor: User, instance: Job) -> None:
        jobs.delete_job(actor=actor, job=instance)

    def panel(self, request: HttpRequest, instance: Job) -> dict[str, Any]:
        has_more = {
            "mask_rules",
            "dictionary_connection",
            "storage_connection",
            *TARGET_FIELDS,
            "delphix",
            "subset",
        }
        return {
            "runs": Run.objects.listed().filter(job=instance)[:5],
            "idempotency_key": uuid4(),
            "excludes_by_parameter": any(map(parameters_in, instance.written_subset.exclude.values())),
            "tie": wanted_tie(instance),
            "obstructed": obstructed(Task.objects.filter(Q(job=instance) | Q(pipeline__steps__job=instance))),
            "is_open": has_more & set(instance.as_policy()),
        }

    def request_run(self, request: HttpRequest, job: Job) -> HttpResponse:
        require(request.user, Permission.REQUEST_RUN)
        task = find(job.tasks.all(), name=request.GET["task"]) if "task" in request.GET else None
        form = JobRequestForm(job, request.POST if request.method == "POST" else None, task.parameters if task else {})
        fingerprint = request.POST.get(FINGERPRINT) or (task and fingerprint_of_values(task))
        shown: dict[str, Any] = {}
        try:
            done = self._act(request, job, form, task)
            if isinstance(done, HttpResponse):
                return done
            shown = done
        except Forbidden:
            raise
        except Stale as stale:
            form = JobRequestForm(job, None, values_from(stale.merged))
            fingerprint = stale.fingerprint
            shown = {"problems": stale.problems}
        except Refusal as refusal:
            shown = {"problems": refusal.problems}
        return self.render(
            request,
            "admin/runs/job/request.html",
            title=f"Values of {task}" if task else f"Request a run of {job}",
            job=job,
            task=task,
            fingerprint=fingerprint,
            form=form,
            parameters=form.form,
            given=request.POST,
            sources=Connection.objects.filter(role=Side.SOURCE).values_list("name", flat=True),
            idempotency_key=uuid4(),
            blank=BlankControls(),
            info_types=[(found.value, found.label) for found in SCANNED],
            **shown,
        )

    def _act(
        self, request: HttpRequest, job: Job, form: JobRequestForm, task: Task | None
    ) -> HttpResponse | dict[str, Any]:
        """Do what the pressed button asks. Return a redirect, or else what the page should show besides its form."""
        given = request.POST
        actor = actor_of(request)
        action = given.get("action")
        typed = {name: given.get(name, "") for name in ("ticket", "idempotency_key", "ahead_like")}
        if not action:
            return {}
        values = form.values()
        if action == "task":
            if task:
                task = save_values(actor=actor, task=task, values=values, posted=given)
            else:
                task = save_as_task(actor=actor, job=job, name=given.get("task_name", ""), values=values)
            messages.success(request, f"Saved {task}.")
            return redirect(url_of(task))
        with validating():
            spec = run_requests.RunSpec(parameters=values, **typed)
        if action == "validate":
            proposal = run_requests.preview_plan(actor=actor, job=job, spec=spec, task=task)
            return plan_in_words(proposal.plan, proposal.notes)
        if action == "count":
            proposal = run_requests.preview_plan(actor=actor, job=job, spec=spec, task=task)
            counted = counting(lambda: count_proposal(actor=actor, proposal=proposal))
            return plan_in_words(proposal.plan, proposal.notes, counted.rows) | {"counted": counted}
        if action == "preview" and form.catalogue and form.catalogue.tables:
            bound = BoundJob(job, values)
            typed_values = {name: values[name].strip() for name in job.written_subset.parameters}
            table = given.get("preview_table") or form.catalogue.tables[0].name
            rules = bound.rules(form.catalogue)
            dictionaries = bound.dictionary_connection
            return preview_context(
                preview_with(
                    actor=actor,
                    source=bound.source,
                    rules=rules,
                    references=bound.references,
                    table=table,
                    rows=5,
                    exclusions=[JobExclusion(job.name, job.written_subset, typed_values)],
                    dictionary_connection=dictionaries,
                )
            )
        if action == "request":
            run = run_requests.request_run(actor=actor, job=job, spec=spec, task=task)
            return redirect(url_of(run))
        return {}
