"""Serves jobs and pipelines over REST, with the requests for their runs."""

from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from connections.ties import WantedTie
from governance.errors import validating
from governance.roles import Permission
from governance.web.resources import EditableResource, Listed, Message, body_of
from governance.web.shortcuts import actor_of
from runs.api import filters, serializers
from runs.api.shown_plans import ShownPlan, shown_plan
from runs.jobs import pipelines
from runs.jobs import services as jobs
from runs.jobs.delphix_ties import approve_tie, wanted_tie
from runs.jobs.spec import JobSpec
from runs.lifecycle import run_requests
from runs.models import Job, Pipeline, Task, Work
from runs.planning.pipelines import PipelineProposal
from runs.planning.subset_counts import SubsetCounts, count_proposal


def _run_spec(request: Request) -> run_requests.RunSpec:
    body = body_of(request, run_requests.RunSpec)
    key = request.headers.get("Idempotency-Key", body.idempotency_key)
    with validating():
        return run_requests.RunSpec(**dict(body) | {"idempotency_key": key})


class Requestable(EditableResource[Listed]):
    read = Permission.VIEW_SETUP
    write = Permission.EDIT_SETUP

    def job_and_task(self) -> tuple[Work, Task | None]:
        raise NotImplementedError

    @extend_schema(request=run_requests.RunSpec, responses=ShownPlan)
    @action(detail=True, methods=["POST"], write=Permission.REQUEST_RUN)
    def plan(self, request: Request, name: str) -> Response:
        """Makes a dry run, which returns the plan or every problem that stands in its way."""
        job, task = self.job_and_task()
        proposal = run_requests.preview_plan(actor=actor_of(request), job=job, spec=_run_spec(request), task=task)
        steps = proposal.steps if isinstance(proposal, PipelineProposal) else []
        shown = (shown_plan(step.plan.digest, step.plan, step.notes) for step in steps)
        return Response(shown_plan(proposal.plan.digest, proposal.plan, proposal.notes, shown))

    @extend_schema(
        request=run_requests.RunSpec,
        responses={201: serializers.RunSerializer},
        parameters=[OpenApiParameter("Idempotency-Key", location="header")],
    )
    @action(detail=True, methods=["POST"], write=Permission.REQUEST_RUN)
    def runs(self, request: Request, name: str) -> Response:
        """Requests a run. Asking again with the same idempotency key gives the same run."""
        job, task = self.job_and_task()
        run = run_requests.request_run(actor=actor_of(request), job=job, spec=_run_spec(request), task=task)
        return Response(serializers.RunSerializer(run).data, status=201)


class Jobs(Requestable[Job]):
    """A job joins a source, a ruleset and a target. `parameters` says what each request must give."""

    queryset = Job.objects.select_related("source", "target", "ruleset", "mask_rules")
    serializer_class = serializers.JobSerializer
    spec = JobSpec
    save = jobs.save_job
    filterset_class = filters.JobFilter

    def job_and_task(self) -> tuple[Work, Task | None]:
        return self.get_object(), None

    def destroy(self, request: Request, name: str) -> Response:
        jobs.delete_job(actor=actor_of(request), job=self.get_object())
        return Response(status=204)

    @extend_schema(request=run_requests.RunSpec, responses=SubsetCounts)
    @action(detail=True, methods=["POST"], write=Permission.PREVIEW_ROWS)
    def count(self, request: Request, name: str) -> Response:
        """Makes a dry run, and counts the rows that its subset would copy now. Each use is audited."""
        actor = actor_of(request)
        proposal = run_requests.preview_plan(actor=actor, job=self.get_object(), spec=_run_spec(request))
        counts = count_proposal(actor=actor, proposal=proposal)
        return Response(counts.model_dump(), headers={"Cache-Control": "no-store"})

    @extend_schema(methods=["GET"], responses=WantedTie)
    @extend_schema(methods=["POST"], request=WantedTie, responses=Message)
    @action(detail=True, methods=["GET", "POST"], write=Permission.DECIDE_RUN)
    def tie(self, request: Request, name: str) -> Response:
        """GET says which secrets wait to be tied to its Delphix engine. An officer approves by posting that back."""
        job = self.get_object()
        if request.method != "POST":
            return Response((wanted_tie(job) or WantedTie(server="", secrets=[])).model_dump())
        seen = body_of(request, WantedTie)
        approve_tie(actor=actor_of(request), job=job, seen=seen)
        return Response({"detail": f"The secrets of {job} may now be sent to {seen.server}."})


class Pipelines(Requestable[Pipeline]):
    """A pipeline runs several jobs under one approval. All of them publish, or none does."""

    queryset = Pipeline.objects.prefetch_related("steps__job__mask_rules")
    serializer_class = serializers.PipelineSerializer
    spec = pipelines.PipelineSpec
    save = pipelines.save_pipeline

    def job_and_task(self) -> tuple[Work, Task | None]:
        return self.get_object(), None

    def destroy(self, request: Request, name: str) -> Response:
        pipelines.delete_pipeline(actor=actor_of(request), pipeline=self.get_object())
        return Response(status=204)
