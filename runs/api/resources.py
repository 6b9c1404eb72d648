from collections.abc import Iterable
from typing import Any

from django.db.models import QuerySet
from django.http import StreamingHttpResponse
from drf_spectacular.utils import OpenApiParameter, extend_schema
from pydantic import AwareDatetime, BaseModel, Field
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from connections.ties import WantedTie
from governance.errors import validating
from governance.roles import Permission
from governance.web.resources import EditableResource, Listed, Message, Resource, body_of, downloads
from governance.web.shortcuts import actor_of, download
from runs.api import filters, serializers
from runs.evidence.exports import export_evidence
from runs.jobs import pipelines
from runs.jobs import services as jobs
from runs.jobs.delphix_ties import approve_tie, wanted_tie
from runs.lifecycle import approvals, copies, revocation, run_requests
from runs.lifecycle.streams import services as streams
from runs.models import Copy, Decision, FrozenPlan, Job, Pipeline, Run, StandingApproval, Task, Work
from runs.plan import Digested, PlanNotes
from runs.planning.pipelines import PipelineProposal
from runs.planning.preview import Preview, PreviewSpec, preview_rows


class Comment(BaseModel, extra="forbid"):
    comment: str = ""


class Approval(Comment, extra="forbid"):
    plan_digest: str
    until: AwareDatetime | None = Field(default=None, description="Also approves later runs of this plan, until then.")


class ShownPlan(BaseModel):
    plan_digest: str
    plan: dict[str, Any]
    authors: tuple[str, ...]
    warnings: tuple[str, ...]
    row_estimates: dict[str, int]
    write_method: str = Field(description="How the target will build and publish the copy. It is outside the digest.")
    steps: list[dict[str, Any]] = Field(description="For a pipeline, the same of each job.")


def _shown(digest: str, plan: Digested, notes: PlanNotes, steps: Iterable[dict[str, Any]] = ()) -> dict[str, Any]:
    return ShownPlan(plan_digest=digest, plan=plan.model_dump(mode="json"), **dict(notes), steps=[*steps]).model_dump()


def _run_spec(request: Request) -> run_requests.RunSpec:
    body = body_of(request, run_requests.RunSpec)
    with validating():
        return run_requests.RunSpec(
            **dict(body) | {"idempotency_key": request.headers.get("Idempotency-Key", body.idempotency_key)}
        )


class Requestable(EditableResource[Listed]):
    read, write = Permission.VIEW_SETUP, Permission.EDIT_SETUP

    def job_and_task(self) -> tuple[Work, Task | None]:
        raise NotImplementedError

    @extend_schema(request=run_requests.RunSpec, responses=ShownPlan)
    @action(detail=True, methods=["POST"], write=Permission.REQUEST_RUN)
    def plan(self, request: Request, name: str) -> Response:
        """A dry run: the plan, or every problem that stands in its way."""
        job, task = self.job_and_task()
        proposal = run_requests.preview_plan(actor=actor_of(request), job=job, spec=_run_spec(request), task=task)
        steps = proposal.steps if isinstance(proposal, PipelineProposal) else []
        shown = (_shown(step.plan.digest, step.plan, step.notes) for step in steps)
        return Response(_shown(proposal.plan.digest, proposal.plan, proposal.notes, shown))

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
    spec, save = jobs.JobSpec, jobs.save_job
    filterset_class = filters.JobFilter

    def job_and_task(self) -> tuple[Work, Task | None]:
        return self.get_object(), None

    def destroy(self, request: Request, name: str) -> Response:
        jobs.delete_job(actor=actor_of(request), job=self.get_object())
        return Response(status=204)

    @extend_schema(methods=["GET"], responses=WantedTie)
    @extend_schema(methods=["POST"], request=WantedTie, responses=Message)
    @action(detail=True, methods=["GET", "POST"], write=Permission.DECIDE_RUN)
    def tie(self, request: Request, name: str) -> Response:
        """GET says which secrets wait to be tied to its Delphix engine. An officer approves by posting that back."""
        job = self.get_object()
        if request.method != "POST":
            return Response((wanted_tie(job) or WantedTie(server="", secrets=[])).model_dump())
        approve_tie(actor=actor_of(request), job=job, seen=(seen := body_of(request, WantedTie)))
        return Response({"detail": f"The secrets of {job} may now be sent to {seen.server}."})


class Pipelines(Requestable[Pipeline]):
    """Several jobs under one approval, of which all publish or none."""

    queryset = Pipeline.objects.prefetch_related("steps__job__mask_rules")
    serializer_class = serializers.PipelineSerializer
    spec, save = pipelines.PipelineSpec, pipelines.save_pipeline

    def job_and_task(self) -> tuple[Work, Task | None]:
        return self.get_object(), None

    def destroy(self, request: Request, name: str) -> Response:
        pipelines.delete_pipeline(actor=actor_of(request), pipeline=self.get_object())
        return Response(status=204)


class Runs(Resource[Run]):
    """Runs, newest first."""

    queryset = Run.objects.select_related(
        "job", "pipeline", "requested_by", "cancelled_by", "task", "stream"
    ).prefetch_related("steps__job")
    serializer_class = serializers.RunSerializer
    read, write = Permission.VIEW_RUNS, Permission.DECIDE_RUN
    filterset_class = filters.RunFilter

    def get_queryset(self) -> QuerySet[Run]:
        """One run is asked for many times a second, and a few small queries cost less than building a wide one."""
        return super().get_queryset() if self.action == "list" else Run.objects.all()

    @extend_schema(responses=ShownPlan)
    @action(detail=True)
    def plan(self, request: Request, pk: int) -> Response:
        """The run's plan, and what is recorded beside its digest."""
        run = self.get_object()
        steps = (_shown(step.plan_id, step.terms, step.notes) for step in run.steps.order_by("id"))
        return Response(_shown(run.plan_id, run.terms, run.notes, steps))

    @downloads("json", "pdf")
    @action(detail=True)
    def evidence(self, request: Request, pk: int) -> StreamingHttpResponse:
        """The signed evidence pack of a run that has ended."""
        file_format = request.query_params.get("format", "json")
        return download(export_evidence(actor=actor_of(request), run=self.get_object(), file_format=file_format))

    @extend_schema(
        parameters=[OpenApiParameter("name", required=True)], responses={(200, "application/octet-stream"): bytes}
    )
    @action(detail=True, read=Permission.DOWNLOAD_COPY)
    def file(self, request: Request, pk: int) -> StreamingHttpResponse:
        """One masked file that the run wrote. Each download is audited."""
        name = request.query_params.get("name", "")
        return download(copies.download_file(actor=actor_of(request), run=self.get_object(), name=name))

    @extend_schema(
        request=None,
        responses={201: serializers.RunSerializer},
        parameters=[OpenApiParameter("Idempotency-Key", location="header")],
    )
    @action(detail=True, methods=["POST"], write=Permission.REQUEST_RUN)
    def again(self, request: Request, pk: int) -> Response:
        """Requests a new run with this one's values. Asking again with the same idempotency key gives the same run."""
        key = request.headers.get("Idempotency-Key", "")
        return self.show(
            run_requests.run_again(actor=actor_of(request), run=self.get_object(), idempotency_key=key), 201
        )

    @extend_schema(request=Approval)
    @action(detail=True, methods=["POST"])
    def approve(self, request: Request, pk: int) -> Response:
        """403 for its requester or an author; 409 if the digest or the state is stale, or it was superseded."""
        approvals.approve_run(
            actor=actor_of(request), run=(run := self.get_object()), **dict(body_of(request, Approval))
        )
        return self.show(run)

    @extend_schema(request=Comment)
    @action(detail=True, methods=["POST"])
    def reject(self, request: Request, pk: int) -> Response:
        """Needs a comment."""
        approvals.reject_run(actor=actor_of(request), run=(run := self.get_object()), **dict(body_of(request, Comment)))
        return self.show(run)

    @extend_schema(request=Comment)
    @action(detail=True, methods=["POST"], write=Permission.CANCEL_RUN)
    def cancel(self, request: Request, pk: int) -> Response:
        """A running run ends once its worker has put the target back."""
        run_requests.cancel_run(
            actor=actor_of(request), run=(run := self.get_object()), **dict(body_of(request, Comment))
        )
        return self.show(run)

    @extend_schema(request=Comment)
    @action(detail=True, methods=["POST"], write=Permission.CANCEL_RUN)
    def pause(self, request: Request, pk: int) -> Response:
        """For a run that follows changes. The source keeps them meanwhile."""
        streams.pause_run(actor=actor_of(request), run=(run := self.get_object()), **dict(body_of(request, Comment)))
        return self.show(run)

    @extend_schema(request=Comment)
    @action(detail=True, methods=["POST"], write=Permission.CANCEL_RUN)
    def resume(self, request: Request, pk: int) -> Response:
        """409 if the stream needs a new plan."""
        streams.resume_run(actor=actor_of(request), run=(run := self.get_object()), **dict(body_of(request, Comment)))
        return self.show(run)


class Previews(APIView):
    write = Permission.PREVIEW_ROWS

    @extend_schema(request=PreviewSpec, responses=Preview)
    def post(self, request: Request) -> Response:
        """A table's first rows, as they are and masked with a throwaway key. Each use is audited."""
        preview = preview_rows(actor=actor_of(request), spec=body_of(request, PreviewSpec))
        return Response(preview.model_dump(), headers={"Cache-Control": "no-store"})


class Plans(Resource[FrozenPlan]):
    """Every plan that a run was requested with."""

    queryset = FrozenPlan.objects.defer("text").order_by("digest")
    read = Permission.VIEW_RUNS
    lookup_field, lookup_value_converter = "digest", "str"
    filterset_class = filters.PlanFilter

    def get_serializer_class(self) -> type[serializers.PlanSerializer]:
        return serializers.PlanSerializer if self.action == "list" else serializers.WholePlanSerializer


class Decisions(Resource[Decision]):
    """Officers' approvals and rejections."""

    queryset, serializer_class = Decision.objects.select_related("officer"), serializers.DecisionSerializer
    read = Permission.VIEW_RUNS
    filterset_class = filters.DecisionFilter


class StandingApprovals(Resource[StandingApproval]):
    """Approvals that also cover later runs of the same plan."""

    queryset, serializer_class = StandingApproval.objects.listed(), serializers.StandingApprovalSerializer
    read, write = Permission.VIEW_RUNS, Permission.DECIDE_RUN
    filterset_class = filters.StandingApprovalFilter

    @extend_schema(methods=["GET"], responses=serializers.RevocationSerializer)
    @extend_schema(methods=["POST"], request=Comment)
    @action(detail=True, methods=["GET", "POST"])
    def revoke(self, request: Request, pk: int) -> Response:
        """Ends every standing approval of its plan, and stops that plan's runs and streams. GET says which."""
        found = self.get_object()
        if request.method != "POST":
            return Response(serializers.RevocationSerializer(revocation.revocation_of(found)).data)
        revocation.revoke_approval(actor=actor_of(request), standing=found, **dict(body_of(request, Comment)))
        return self.show(found)


class Copies(Resource[Copy]):
    """The register of copies. A copy has the number of the run that made it."""

    queryset, serializer_class = Copy.objects.listed(), serializers.CopySerializer
    read, write = Permission.VIEW_RUNS, Permission.RECORD_DESTRUCTION
    filterset_class = filters.CopyFilter

    @extend_schema(request=Comment)
    @action(detail=True, methods=["POST"])
    def destroyed(self, request: Request, pk: int) -> Response:
        """Records that the copy was destroyed, and how. maskgov itself deletes nothing."""
        copies.record_destruction(
            actor=actor_of(request), copy=(copy := self.get_object()), **dict(body_of(request, Comment))
        )
        return self.show(copy)
