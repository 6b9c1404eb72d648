"""Serves dictionaries and their entries in the REST API."""

from typing import Any

from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from governance.errors import validating
from governance.roles import Permission
from governance.web.resources import EditableResource
from governance.web.shortcuts import actor_of
from rules.dictionaries import delete_dictionary, save_dictionary, view_entries
from rules.dictionary_entries import DictionarySpec
from rules.models import Dictionary


class DictionarySerializer(serializers.ModelSerializer[Dictionary]):
    class Meta:
        model = Dictionary
        fields = ["name", "connection", "table", "columns"]

    def get_fields(self) -> dict[str, Any]:
        return super().get_fields() | {
            "connection": serializers.SlugRelatedField(slug_field="name", read_only=True, allow_null=True)
        }


class Dictionaries(EditableResource[Dictionary]):
    """Lists for the substitute technique."""

    queryset = Dictionary.objects.select_related("connection").defer("rows")
    serializer_class = DictionarySerializer
    read = Permission.VIEW_SETUP
    write = Permission.EDIT_SETUP
    spec = DictionarySpec
    save = save_dictionary

    def destroy(self, request: Request, name: str) -> Response:
        delete_dictionary(actor=actor_of(request), dictionary=self.get_object())
        return Response(status=204)

    @extend_schema(responses=OpenApiTypes.OBJECT)
    @action(detail=True)
    def entries(self, request: Request, name: str) -> Response:
        """The entries from which a run picks. For a dictionary on a connection, this is a preview of real rows."""
        entries = view_entries(actor=actor_of(request), dictionary=self.get_object())
        numbers: Any = range(len(entries))
        page = self.paginate_queryset(numbers) or []
        return self.get_paginated_response([entries.row(number, named=True) for number in page])

    @extend_schema(request={"text/csv": OpenApiTypes.BINARY})
    @action(detail=True, methods=["PUT"])
    def file(self, request: Request, name: str) -> Response:
        """Makes the dictionary, or replaces its entries, from a CSV file."""
        with validating():
            spec = DictionarySpec.of_file(name, request.body)
        return self.show(save_dictionary(actor=actor_of(request), spec=spec)[0])
