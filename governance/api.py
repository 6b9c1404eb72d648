"""Serves users, tokens and the audit trail over REST."""

from typing import Any, cast

from django.db.models import QuerySet
from django.http import StreamingHttpResponse
from drf_spectacular.utils import extend_schema, extend_schema_view
from pydantic import BaseModel, Field, SecretStr
from rest_framework import serializers, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from governance.audit import health, signatures
from governance.audit.exports import TrailFilter, export_trail
from governance.models import AuditEvent, Token, User
from governance.reports.report import checked
from governance.roles import Permission, Role, may
from governance.services import restore_access, save_user
from governance.signin import tokens
from governance.web.resources import EditableResource, Resource, body_of, downloads, filter_parameters
from governance.web.shortcuts import actor_of, download


class UserSpec(BaseModel, extra="forbid"):
    username: str = Field(pattern=r"^[\w.@+-]+$")
    roles: list[Role]
    full_name: str = Field(default="", pattern=r"^[^\x00]*$")
    email: str = ""
    is_active: bool = True
    may_preview: bool | None = None
    password: SecretStr = Field(
        default=SecretStr(""), description="A new user needs one. Setting it ends the user's sessions and tokens."
    )


def _save_user(*, actor: User, spec: UserSpec) -> tuple[User, bool]:
    user = save_user(actor=actor, password=spec.password.get_secret_value(), **spec.model_dump(exclude={"password"}))
    return user, True


class UserSerializer(serializers.ModelSerializer[User]):
    class Meta:
        model = User
        fields = ["username", "full_name", "email", "roles", "may_preview", "is_active", "last_login"]


class TokenSerializer(serializers.ModelSerializer[Token]):
    token = serializers.CharField(required=False, help_text="Only in the answer that makes it.")

    class Meta:
        model = Token
        fields = ["id", "name", "created_at", "expires_at", "last_used_at", "token"]


class RestoreSpec(BaseModel, extra="forbid"):
    remove_authenticator: bool = Field(default=False, description="For a user who has lost it.")


class Users(EditableResource[User]):
    """These are the users and their roles. A user is switched off, never deleted."""

    queryset = User.objects.all()
    serializer_class = UserSerializer
    read = write = Permission.MANAGE_USERS
    spec = UserSpec
    save = _save_user
    lookup_field = "username"
    filterset_fields = ["is_active", "email"]

    @extend_schema(request=RestoreSpec)
    @action(detail=True, methods=["POST"])
    def restore(self, request: Request, username: str) -> Response:
        """Ends a lock-out."""
        user = self.get_object()
        spec = body_of(request, RestoreSpec)
        restore_access(actor=actor_of(request), user=user, remove_authenticator=spec.remove_authenticator)
        return self.show(user)

    @extend_schema(responses=TokenSerializer(many=True), filters=False)
    @action(detail=True, url_path="tokens")
    def list_tokens(self, request: Request, username: str) -> Response:
        """Lists the names and dates of the user's API tokens."""
        owned: Any = self.get_object().tokens.all()
        page: Any = self.paginate_queryset(owned)
        return self.get_paginated_response(TokenSerializer(page, many=True).data)


class TokenSpec(BaseModel, extra="forbid"):
    name: str = Field(min_length=1, max_length=100, pattern=r"^[^\x00]*$")
    days: int = tokens.USUAL_DAYS


class Tokens(Resource[Token]):
    """These are your own API tokens. An admin may delete anyone's."""

    queryset = Token.objects.none()
    serializer_class = TokenSerializer
    read = None
    filterset_fields = ["name"]

    def get_queryset(self) -> QuerySet[Token]:
        if self.action == "destroy" and may(self.request.user, Permission.MANAGE_USERS):
            return Token.objects.all()
        return Token.objects.filter(user=self.request.user.pk or 0)

    @extend_schema(request=TokenSpec, responses={201: TokenSerializer})
    def create(self, request: Request) -> Response:
        """The new token ends no later than the one that asks, so that a stolen token cannot renew itself."""
        ends = cast("Token", request.auth).expires_at
        token, text = tokens.issue_token(user=actor_of(request), not_after=ends, **dict(body_of(request, TokenSpec)))
        return Response({**self.get_serializer(token).data, "token": text}, status=201)

    def destroy(self, request: Request, pk: int) -> Response:
        tokens.revoke_token(actor=actor_of(request), token=self.get_object())
        return Response(status=204)


class AuditEventSerializer(serializers.ModelSerializer[AuditEvent]):
    class Meta:
        model = AuditEvent
        fields = ["sequence", "at", "actor", "door", "action", "subject", "source", "details", "previous", "mac"]


@extend_schema_view(list=extend_schema(parameters=filter_parameters(TrailFilter)))
class Events(Resource[AuditEvent]):
    """These are the events of the audit trail, newest first."""

    queryset = AuditEvent.objects.all()
    serializer_class = AuditEventSerializer
    read = Permission.VIEW_AUDIT

    def filter_queryset(self, queryset: Any) -> Any:
        return checked(TrailFilter, self.request.query_params).events()


class ChainState(BaseModel):
    is_whole: bool | None
    message: str
    public_key: str


class Audit(viewsets.ViewSet):
    read = Permission.VIEW_AUDIT

    @downloads("jsonl", "csv", "pdf", filters=TrailFilter)
    @action(detail=False)
    def export(self, request: Request) -> StreamingHttpResponse:
        """Exports the audit trail as a file. JSONL is always the whole chain."""
        given = request.query_params
        return download(export_trail(actor=actor_of(request), file_format=given.get("format", "jsonl"), given=given))

    @extend_schema(responses=ChainState)
    @action(detail=False)
    def chain(self, request: Request) -> Response:
        """Says whether the chain verifies, and gives the public key that verifies exports and evidence."""
        return Response({**vars(health.verdict()), "public_key": signatures.public_key()})
