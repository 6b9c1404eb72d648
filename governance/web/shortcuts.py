"""Provides helpers that the admin, the API and the commands share."""

import re
from contextlib import suppress
from http import HTTPStatus
from typing import TypeVar, cast

from django.db import models
from django.http import HttpRequest, StreamingHttpResponse
from django.utils.http import content_disposition_header

from governance.errors import NotFound
from governance.models import User
from governance.reports.report import Export

Found = TypeVar("Found", bound=models.Model)


def actor_of(request: HttpRequest) -> User:
    return cast("User", request.user)


def idempotency_key_of(request: HttpRequest) -> str:
    """Return the UUID with which a form was drawn, or "" if it sent none."""
    given = request.POST.get("idempotency_key", "")
    return given if re.fullmatch(r"[0-9a-f-]{36}", given) else ""


def find(among: models.QuerySet[Found], **lookup: object) -> Found:
    with suppress(OverflowError, ValueError):  # a number or a text that the database cannot hold names nothing
        if found := among.filter(**lookup).first():
            return found
    raise NotFound(f"There is no {among.model._meta.verbose_name} {', '.join(map(str, lookup.values()))}.")


def download(export: Export) -> StreamingHttpResponse:
    disposition = content_disposition_header(as_attachment=True, filename=export.file_name)
    response = StreamingHttpResponse(
        export.chunks, content_type=export.content_type, headers={"Content-Disposition": disposition}
    )
    if export.size is not None:
        response["Content-Length"] = export.size - export.start
        response["Accept-Ranges"] = "bytes"
        response["Cache-Control"] = "no-store"
        if export.start:
            response.status_code = HTTPStatus.PARTIAL_CONTENT
            response["Content-Range"] = f"bytes {export.start}-{export.size - 1}/{export.size}"
    return response


def first_byte_wanted(request: HttpRequest) -> int:
    """Return where a download resumes. Any range but `bytes=N-` is ignored, as HTTP allows."""
    wanted = re.fullmatch(r"bytes=([0-9]{1,18})-", request.headers.get("Range", ""))
    return int(wanted[1]) if wanted else 0
