"""Provides the base classes of the API's resources."""

from collections.abc import Callable
from typing import Any, ClassVar, TypeVar

from django.db import models
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema, extend_schema_view
from pydantic import BaseModel
from rest_framework import viewsets
from rest_framework.request import Request
from rest_framework.response import Response

from governance.audit.chain import audited
from governance.errors import Conflict, Refusal, validating
from governance.reports.filters import ReportFilter
from governance.reports.report import CONTENT_TYPES
from governance.roles import Permission
from governance.web.shortcuts import actor_of, find

Body = TypeVar("Body", bound=BaseModel)
Listed = TypeVar("Listed", bound=models.Model)


class Message(BaseModel):
    detail: str


def body_of(request: Request, shape: type[Body]) -> Body:
    with validating():
        return shape.model_validate_json(request.body or b"{}")


def filter_parameters(filters: type[ReportFilter]) -> list[OpenApiParameter]:
    return [
        OpenApiParameter(name, OpenApiTypes.DATE if name in ("since", "until") else str) for name in filters.base_fields
    ]


def downloads(*formats: str, filters: type[ReportFilter] | None = None, **more: Any) -> Callable[[Any], Any]:
    """Describe, for the schema, a call that answers with a file."""
    parameters = [
        OpenApiParameter("format", enum=formats, default=formats[0]),
        *(filter_parameters(filters) if filters else ()),
    ]
    responses = {(200, CONTENT_TYPES[name].partition(";")[0]): OpenApiTypes.BINARY for name in formats}
    return extend_schema(parameters=[*parameters, *more.pop("parameters", ())], responses=responses, **more)


class Resource(viewsets.ReadOnlyModelViewSet[Listed]):
    read: Permission | None
    write: Permission | None = None
    lookup_value_converter = "int"

    def get_object(self) -> Listed:
        return find(self.get_queryset(), **{self.lookup_field: self.kwargs[self.lookup_field]})

    def show(self, instance: Listed, status: int = 200) -> Response:
        return Response(self.get_serializer(instance).data, status=status)


class EditableResource(Resource[Listed]):
    """Takes the same entries as a policy does, and hands them to the same service."""

    spec: ClassVar[type[BaseModel]]
    save: ClassVar[Callable[..., tuple[Any, bool]]]
    lookup_field = "name"
    lookup_value_converter = "str"

    def __init_subclass__(cls) -> None:
        for name, status in (("create", 201), ("update", 200)) if hasattr(cls, "spec") else ():
            extend_schema_view(**{name: extend_schema(request=cls.spec, responses={status: cls.serializer_class})})(cls)

    def create(self, request: Request) -> Response:
        spec = body_of(request, self.spec)
        name = getattr(spec, self.lookup_field)
        with audited():
            if self.get_queryset().filter(**{self.lookup_field: name}).exists():
                raise Conflict(f"{name} exists already. PUT to its own address to change it.")
            return self.show(type(self).save(actor=actor_of(request), spec=spec)[0], 201)

    def update(self, request: Request, **lookup: str) -> Response:
        spec = body_of(request, self.spec)
        if getattr(spec, self.lookup_field) != getattr(self.get_object(), self.lookup_field):
            raise Refusal(f"The {self.lookup_field} in the body must be the one in the address: it cannot change.")
        return self.show(type(self).save(actor=actor_of(request), spec=spec)[0])
