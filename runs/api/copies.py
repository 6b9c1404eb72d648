"""Serves the register of copies over REST."""

from drf_spectacular.utils import extend_schema
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from governance.roles import Permission
from governance.web.resources import Resource, body_of
from governance.web.shortcuts import actor_of
from runs.api import filters, serializers
from runs.api.runs import Comment
from runs.lifecycle.copies import record_destruction, withdraw_copies
from runs.models import Copy


class Copies(Resource[Copy]):
    """This is the register of copies.

    A copy in a target has the number of the run that made it, such as 12. Its pulls and downloads are 12-1 and so on.
    """

    queryset = Copy.objects.listed()
    serializer_class = serializers.CopySerializer
    read = Permission.VIEW_RUNS
    write = Permission.RECORD_DESTRUCTION
    filterset_class = filters.CopyFilter
    lookup_value_converter = "slug"

    @extend_schema(request=Comment)
    @action(detail=True, methods=["POST"])
    def destroyed(self, request: Request, pk: str) -> Response:
        """Records that the copy was destroyed, and how. This deletes nothing."""
        copy = self.get_object()
        record_destruction(actor=actor_of(request), copy=copy, **dict(body_of(request, Comment)))
        return self.show(copy)

    @extend_schema(request=Comment)
    @action(detail=True, methods=["POST"], write=Permission.WITHDRAW_COPY)
    def withdraw(self, request: Request, pk: str) -> Response:
        """Makes every copy of this copy's run due now, so that none is handed out again. A comment is required."""
        withdraw_copies(actor=actor_of(request), run=self.get_object().run, **dict(body_of(request, Comment)))
        return self.show(self.get_object())
