"""Serves the calls that a recipient may make, which `maskgov pull` uses."""

from typing import Any

from django.http import StreamingHttpResponse
from drf_spectacular.utils import OpenApiParameter, extend_schema
from pydantic import BaseModel, Field
from rest_framework import serializers, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from connections.stores.writing import Dump
from governance.roles import Permission
from governance.web.resources import body_of
from governance.web.shortcuts import actor_of, download, find, first_byte_wanted
from masking.options import NO_NUL
from runs.api.runs import Comment
from runs.models import Copy, Job, Run
from runs.recipients import fresh_runs, holdings, offers
from runs.recipients.downloads import download_pull


class DumpSerializer(serializers.Serializer[Dump]):
    file = serializers.CharField()
    sha256 = serializers.CharField()
    size = serializers.IntegerField()
    format = serializers.CharField(help_text="sql, sql.gz or pg_dump, or sqlite for a database file.")
    dialect = serializers.CharField(help_text="postgresql, mysql or sqlite.")


class OfferSerializer(serializers.Serializer[Any]):
    job = serializers.CharField()
    run = serializers.IntegerField(allow_null=True)
    made_at = serializers.DateTimeField(allow_null=True)
    due_at = serializers.DateTimeField(allow_null=True)
    dump = DumpSerializer(allow_null=True)
    evidence = serializers.DictField(allow_null=True, help_text="A signed extract of the run's evidence.")
    problem = serializers.CharField(allow_null=True, help_text="Why there is nothing to pull. Only a list has one.")


class PullSerializer(serializers.ModelSerializer[Copy]):
    class Meta:
        model = Copy
        fields = ["id", "run", "due_at"]


class FreshRunSerializer(serializers.ModelSerializer[Run]):
    class Meta:
        model = Run
        fields = ["id", "state"]


class Restored(BaseModel, extra="forbid"):
    replaces: str | None = Field(default=None, pattern=NO_NUL, description="Your earlier pull, if it is gone.")


def _shown(job: Job, offer: offers.Offer | str) -> Any:
    if isinstance(offer, str):
        return OfferSerializer({"job": job.name, "problem": offer}).data
    copy = offer.copy
    facts = {"run": copy.run_id, "made_at": copy.made_at, "due_at": copy.due_at, "dump": offer.dump}
    return OfferSerializer({"job": job.name, "evidence": offer.signed_extract(), **facts}).data


class MyCopies(viewsets.GenericViewSet[Job]):
    queryset = Job.objects.none()
    serializer_class = OfferSerializer
    read = write = Permission.FETCH_COPY
    lookup_field = "name"
    lookup_value_converter = "str"

    def list(self, request: Request) -> Response:
        """Lists the jobs whose latest approved plan names you, each with its latest copy."""
        user = actor_of(request)
        jobs: Any = self.paginate_queryset(offers.jobs_naming(user))
        return self.get_paginated_response([_shown(job, offers.latest_offer_or_reason(user, job)) for job in jobs])

    def retrieve(self, request: Request, name: str) -> Response:
        """Returns the job's latest copy. 409 means that it is expired, revoked, withdrawn, replaced or destroyed."""
        user = actor_of(request)
        job = offers.job_naming(user, name)
        return Response(_shown(job, offers.latest_offer(user, job)))

    @extend_schema(request=holdings.PullSpec, responses={201: PullSerializer})
    @action(detail=True, methods=["POST"])
    def pulls(self, request: Request, name: str) -> Response:
        """Enters a pull in the register of copies, with you as its holder. Its file can then be fetched."""
        held = holdings.begin_pull(actor=actor_of(request), job_name=name, spec=body_of(request, holdings.PullSpec))
        return Response(PullSerializer(held).data, status=201)

    @extend_schema(request=fresh_runs.FreshRunSpec, responses={201: FreshRunSerializer})
    @action(detail=True, methods=["POST"])
    def runs(self, request: Request, name: str) -> Response:
        """Starts a fresh run if a standing approval covers it, or returns the one that is under way."""
        spec = body_of(request, fresh_runs.FreshRunSpec)
        run = fresh_runs.request_fresh_run(actor=actor_of(request), job_name=name, spec=spec)
        return Response(FreshRunSerializer(run).data, status=201)

    @extend_schema(responses=FreshRunSerializer, operation_id="my_copies_run_retrieve")
    @action(detail=True, url_path="runs/<int:number>")
    def run(self, request: Request, name: str, number: int) -> Response:
        """Returns the state of an approved run whose plan names you."""
        user = actor_of(request)
        run = find(fresh_runs.runs_naming(user, offers.job_naming(user, name)), pk=number)
        return Response(FreshRunSerializer(run).data)


class Pulls(viewsets.GenericViewSet[Copy]):
    queryset = Copy.objects.none()
    serializer_class = PullSerializer
    read = Permission.FETCH_COPY
    write = None
    lookup_value_converter = "slug"

    def get_object(self) -> Copy:
        return find(holdings.held_by(actor_of(self.request)), pk=self.kwargs["pk"])

    @extend_schema(
        parameters=[OpenApiParameter("Range", location="header", description="bytes=N- resumes at that byte.")],
        responses={(status, "application/octet-stream"): bytes for status in (200, 206)},
    )
    @action(detail=True)
    def file(self, request: Request, pk: str) -> StreamingHttpResponse:
        """Returns the file of one of your pulls, if you may still have it."""
        held = self.get_object()
        return download(download_pull(actor=actor_of(request), held=held, start=first_byte_wanted(request)))

    @extend_schema(request=Restored)
    @action(detail=True, methods=["POST"])
    def restored(self, request: Request, pk: str) -> Response:
        """Records that your copy is in place."""
        held = self.get_object()
        holdings.record_restored(held=held, replaces=body_of(request, Restored).replaces)
        return Response(PullSerializer(held).data)

    @extend_schema(request=Comment)
    @action(detail=True, methods=["POST"])
    def destroyed(self, request: Request, pk: str) -> Response:
        """Records that you have destroyed your copy. It is safe to repeat."""
        held = self.get_object()
        holdings.record_destroyed(held=held, comment=body_of(request, Comment).comment)
        return Response(PullSerializer(held).data)
