"""Provides helpers that the admin, the API and the commands share."""

from contextlib import suppress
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


def find(among: models.QuerySet[Found], **lookup: object) -> Found:
    with suppress(OverflowError, ValueError):  # a number or a text that the database cannot hold names nothing
        if found := among.filter(**lookup).first():
            return found
    raise NotFound(f"There is no {among.model._meta.verbose_name} {', '.join(map(str, lookup.values()))}.")


def download(export: Export) -> StreamingHttpResponse:
    disposition = content_disposition_header(as_attachment=True, filename=export.file_name)
    return StreamingHttpResponse(
        export.chunks, content_type=export.content_type, headers={"Content-Disposition": disposition}
    )
