"""Serves runs, previews, plans, decisions and standing approvals over REST."""

from django.db.models import QuerySet
from django.http import StreamingHttpResponse
from drf_spectacular.utils import OpenApiParameter, extend_schema
from pydantic import AwareDatetime, BaseModel, Field
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from governance.roles import Permission
from governance.web.resources import Resource, body_of, downloads
from governance.web.shortcuts import actor_of, download, first_byte_wanted
from runs.api import filters, serializers
from runs.api.shown_plans import ShownPlan, shown_plan
from runs.evidence.exports import export_evidence
from runs.lifecycle import approvals, revocation, run_requests
from runs.lifecycle.streams import services as streams
from runs.models import Decision, FrozenPlan, Run, StandingApproval
from runs.planning.preview import preview_rows
from runs.planning.preview_schema import Preview, PreviewSpec
from runs.planning.subset_counts import SubsetCounts, count_run
from runs.recipients.downloads import download_file


class Comment(BaseModel, extra="forbid"):
    comment: str = ""


class Approval(Comment, extra="forbid"):
    plan_digest: str
    until: AwareDatetime | None = Field(default=None, description="Also approves later runs of this plan, until then.")


class Runs(Resource[Run]):
    """Runs are listed newest first."""

    queryset = Run.objects.select_related(
        "job", "pipeline", "requested_by", "cancelled_by", "task", "stream"
    ).prefetch_related("steps__job")
    serializer_class = serializers.RunSerializer
    read = Permission.VIEW_RUNS
    write = Permission.DECIDE_RUN
    filterset_class = filters.RunFilter

    def get_queryset(self) -> QuerySet[Run]:
        """Join related tables only for lists. One run is polled often, and a few small queries cost less there."""
        return super().get_queryset() if self.action == "list" else Run.objects.all()

    @extend_schema(responses=ShownPlan)
    @action(detail=True)
    def plan(self, request: Request, pk: int) -> Response:
        """Returns the run's plan, and what is recorded beside its digest."""
        run = self.get_object()
        steps = (shown_plan(step.plan_id, step.terms, step.notes) for step in run.steps.order_by("id"))
        return Response(shown_plan(run.plan_id, run.terms, run.notes, steps))

    @extend_schema(request=None, responses=SubsetCounts)
    @action(detail=True, methods=["POST"], write=Permission.PREVIEW_ROWS)
    def count(self, request: Request, pk: int) -> Response:
        """Counts the rows that the run's subset would copy now. Each use is audited."""
        counts = count_run(actor=actor_of(request), run=self.get_object())
        return Response(counts.model_dump(), headers={"Cache-Control": "no-store"})

    @downloads("json", "pdf")
    @action(detail=True)
    def evidence(self, request: Request, pk: int) -> StreamingHttpResponse:
        """Returns the signed evidence pack of a run that has ended."""
        file_format = request.query_params.get("format", "json")
        return download(export_evidence(actor=actor_of(request), run=self.get_object(), file_format=file_format))

    @extend_schema(
        parameters=[OpenApiParameter("name", required=True)], responses={(200, "application/octet-stream"): bytes}
    )
    @action(detail=True, read=Permission.DOWNLOAD_COPY)
    def file(self, request: Request, pk: int) -> StreamingHttpResponse:
        """Returns one masked file that the run wrote. Each download is audited.

        The download of a dump is also a copy in the register, and can be resumed with `Range: bytes=N-`.
        """
        name = request.query_params.get("name", "")
        start = first_byte_wanted(request)
        return download(download_file(actor=actor_of(request), run=self.get_object(), name=name, start=start))

    @extend_schema(
        request=None,
        responses={201: serializers.RunSerializer},
        parameters=[OpenApiParameter("Idempotency-Key", location="header")],
    )
    @action(detail=True, methods=["POST"], write=Permission.REQUEST_RUN)
    def again(self, request: Request, pk: int) -> Response:
        """Requests a new run with this one's values. Asking again with the same idempotency key gives the same run."""
        key = request.headers.get("Idempotency-Key", "")
        run = run_requests.run_again(actor=actor_of(request), run=self.get_object(), idempotency_key=key)
        return self.show(run, 201)

    @extend_schema(request=Approval)
    @action(detail=True, methods=["POST"])
    def approve(self, request: Request, pk: int) -> Response:
        """Approves the run.

        Its requester and its authors get 403. 409 means that the digest or the state is stale, or it was superseded.
        """
        run = self.get_object()
        approvals.approve_run(actor=actor_of(request), run=run, **dict(body_of(request, Approval)))
        return self.show(run)

    @extend_schema(request=Comment)
    @action(detail=True, methods=["POST"])
    def reject(self, request: Request, pk: int) -> Response:
        """Rejects the run. A comment is required."""
        run = self.get_object()
        approvals.reject_run(actor=actor_of(request), run=run, **dict(body_of(request, Comment)))
        return self.show(run)

    @extend_schema(request=Comment)
    @action(detail=True, methods=["POST"], write=Permission.CANCEL_RUN)
    def cancel(self, request: Request, pk: int) -> Response:
        """Cancels the run. A running run ends once its worker has put the target back."""
        run = self.get_object()
        run_requests.cancel_run(actor=actor_of(request), run=run, **dict(body_of(request, Comment)))
        return self.show(run)

    @extend_schema(request=Comment)
    @action(detail=True, methods=["POST"], write=Permission.CANCEL_RUN)
    def pause(self, request: Request, pk: int) -> Response:
        """Pauses a run that follows changes. The source keeps them meanwhile."""
        run = self.get_object()
        streams.pause_run(actor=actor_of(request), run=run, **dict(body_of(request, Comment)))
        return self.show(run)

    @extend_schema(request=Comment)
    @action(detail=True, methods=["POST"], write=Permission.CANCEL_RUN)
    def resume(self, request: Request, pk: int) -> Response:
        """Resumes a paused stream. 409 means that it needs a new plan."""
        run = self.get_object()
        streams.resume_run(actor=actor_of(request), run=run, **dict(body_of(request, Comment)))
        return self.show(run)


class Previews(APIView):
    write = Permission.PREVIEW_ROWS

    @extend_schema(request=PreviewSpec, responses=Preview)
    def post(self, request: Request) -> Response:
        """Returns a table's first rows, as they are and masked with a throwaway key. Each use is audited."""
        preview = preview_rows(actor=actor_of(request), spec=body_of(request, PreviewSpec))
        return Response(preview.model_dump(), headers={"Cache-Control": "no-store"})


class Plans(Resource[FrozenPlan]):
    """These are all the plans with which a run was requested."""

    queryset = FrozenPlan.objects.defer("text").order_by("digest")
    read = Permission.VIEW_RUNS
    lookup_field = "digest"
    lookup_value_converter = "str"
    filterset_class = filters.PlanFilter

    def get_serializer_class(self) -> type[serializers.PlanSerializer]:
        return serializers.PlanSerializer if self.action == "list" else serializers.WholePlanSerializer


class Decisions(Resource[Decision]):
    """A decision is an officer's approval or rejection of a run."""

    queryset = Decision.objects.select_related("officer")
    serializer_class = serializers.DecisionSerializer
    read = Permission.VIEW_RUNS
    filterset_class = filters.DecisionFilter


class StandingApprovals(Resource[StandingApproval]):
    """A standing approval also covers later runs of the same plan."""

    queryset = StandingApproval.objects.listed()
    serializer_class = serializers.StandingApprovalSerializer
    read = Permission.VIEW_RUNS
    write = Permission.DECIDE_RUN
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
