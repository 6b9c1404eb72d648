"""What every API call shares, and the audit trail's calls."""

from typing import Any, TypeVar, cast

from django.core.exceptions import RequestDataTooBig
from django.db import models
from django.http import HttpRequest, StreamingHttpResponse
from django.utils.http import content_disposition_header
from pydantic import BaseModel
from rest_framework.decorators import api_view
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import exception_handler

from governance.audit.exports import Export, export_trail
from governance.errors import NotFound, Refusal, validating
from governance.models import User

Body = TypeVar("Body", bound=BaseModel)
Found = TypeVar("Found", bound=models.Model)


def explain_refusal(error: Exception, context: dict[str, Any]) -> Response | None:
    if isinstance(error, RequestDataTooBig):
        error = Refusal("The request is larger than 20 MB. Send it in parts.")
    if isinstance(error, Refusal):
        return Response({"detail": str(error), "problems": error.problems}, status=error.status)
    return exception_handler(error, context)


def actor_of(request: HttpRequest | Request) -> User:
    return cast("User", request.user)


def body_of(request: Request, shape: type[Body]) -> Body:
    with validating():
        return shape.model_validate_json(request.body or b"{}")


def find(model: type[Found], **lookup: object) -> Found:
    if found := model._default_manager.filter(**lookup).first():
        return found
    raise NotFound(f"There is no {model._meta.verbose_name} {', '.join(map(str, lookup.values()))}.")


def download(export: Export) -> StreamingHttpResponse:
    disposition = content_disposition_header(as_attachment=True, filename=export.file_name)
    return StreamingHttpResponse(
        export.lines, content_type=export.content_type, headers={"Content-Disposition": disposition}
    )


@api_view(["GET"])
def export_audit(request: Request) -> StreamingHttpResponse:
    return download(export_trail(actor=actor_of(request), file_format=request.query_params.get("format", "jsonl")))
