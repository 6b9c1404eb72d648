"""Serves the policy, the reports, the metrics and the schema over REST."""

from typing import Any

from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.shortcuts import render
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema
from drf_spectacular.views import SpectacularAPIView
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from rest_framework.authentication import SessionAuthentication
from rest_framework.renderers import JSONRenderer
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from governance.reports.report import export_report
from governance.roles import Permission, require
from governance.web.resources import downloads, filter_parameters
from governance.web.rest import RolePermission, TokenAuthentication
from governance.web.shortcuts import actor_of, download
from maskgov.metrics import exposition
from maskgov.policy import apply_policy, export_policy
from maskgov.reports import REPORTS, report_named


class Policy(APIView):
    read = Permission.VIEW_SETUP
    write = Permission.EDIT_SETUP

    @extend_schema(responses=OpenApiTypes.OBJECT)
    def get(self, request: Request) -> Response:
        """Returns the whole set-up as one document, without stored passwords."""
        return Response(export_policy(actor=actor_of(request)))

    @extend_schema(
        request=dict.fromkeys(["application/json", "application/yaml"], OpenApiTypes.OBJECT),
        responses=OpenApiTypes.OBJECT,
    )
    def post(self, request: Request) -> Response:
        """Applies all of a policy or none of it. The people in its `authors` cannot approve what it changes."""
        return Response(apply_policy(actor=actor_of(request), content=request.body))


class Reports(APIView):
    read = Permission.VIEW_AUDIT
    _filters: list[Any] = [parameter for report in REPORTS.values() for parameter in filter_parameters(report.filters)]

    @downloads("csv", "pdf", parameters=[OpenApiParameter("name", location="path", enum=list(REPORTS)), *_filters])
    def get(self, request: Request, name: str) -> StreamingHttpResponse:
        """Exports a report. `outcome` filters the inventory, `status` the copies, and `role` the roles."""
        given = request.query_params
        return download(
            export_report(
                actor=actor_of(request), report=report_named(name), file_format=given.get("format", "csv"), given=given
            )
        )


class Metrics(APIView):
    read = Permission.VIEW_RUNS

    @extend_schema(responses={(200, "text/plain"): OpenApiTypes.STR})
    def get(self, request: Request) -> HttpResponse:
        """Returns the metrics in the text format of Prometheus."""
        return HttpResponse(exposition(), content_type=CONTENT_TYPE_PLAIN_0_0_4)


class SchemaView(SpectacularAPIView):
    read = Permission.EXPLORE_API
    authentication_classes = [TokenAuthentication, SessionAuthentication]
    permission_classes = [RolePermission]
    renderer_classes = [JSONRenderer]


@login_required
def docs(request: HttpRequest) -> HttpResponse:
    require(request.user, Permission.EXPLORE_API)
    return render(request, "api_docs.html")
