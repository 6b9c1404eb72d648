from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.utils.html import format_html

from governance import services
from governance.api import actor_of
from governance.models import Token, User
from governance.pages import ServiceAdmin, url_of
from governance.roles import Permission, Role

_ROLES = {
    Role.ENGINEER: "Engineer: edits connections, rules and jobs, and requests runs",
    Role.OFFICER: "Officer: approves or rejects runs",
    Role.AUDITOR: "Auditor: reads plans, runs and the audit trail",
    Role.ADMIN: "Admin: manages users and keys",
}


class UserForm(forms.ModelForm[User]):
    roles = forms.MultipleChoiceField(choices=_ROLES, widget=forms.CheckboxSelectMultiple, required=False)
    new_password = forms.CharField(
        widget=forms.PasswordInput({"autocomplete": "new-password"}),
        required=False,
        strip=False,
        help_text="At least 12 characters. Leave it empty to keep the present one.",
    )


@admin.register(User)
class UserAdmin(ServiceAdmin[User]):
    view_permission = change_permission = Permission.MANAGE_USERS
    stock_pages = ("changelist", "add", "change")
    form = UserForm
    fields = ["username", "full_name", "email", "roles", "is_active", "new_password"]
    permanent_fields = ("username",)
    list_display = ["username", "full_name", "role_names", "is_active", "last_login"]
    search_fields = ["username", "full_name", "email"]

    @admin.display(description="roles")
    def role_names(self, user: User) -> str:
        return ", ".join(user.roles)

    def save(self, actor: User, values: dict[str, Any]) -> User:
        return services.save_user(actor=actor, password=values.pop("new_password"), **values)


@admin.register(Token)
class TokenAdmin(ServiceAdmin[Token]):
    view_permission = change_permission = None
    introduction = "A token lets a program act as you, over the REST API. Nobody else sees your tokens."
    fields = ["name"]
    stock_pages = ("changelist", "add", "delete")
    list_display = ["name", "created_at", "revoke"]
    list_display_links = None

    @admin.display(description="action")
    def revoke(self, token: Token) -> str:
        return format_html('<a href="{}">Revoke</a>', url_of(token, "delete"))

    def get_queryset(self, request: HttpRequest) -> QuerySet[Token]:
        return Token.objects.filter(user=actor_of(request))

    def save_model(self, request: HttpRequest, obj: Token, form: Any, change: bool) -> None:
        token, request.META["maskgov.token"] = services.issue_token(user=actor_of(request), **form.cleaned_data)
        obj.pk = token.pk

    def response_add(self, request: HttpRequest, obj: Token, post_url_continue: str | None = None) -> HttpResponse:
        # Not as a message, which would rest in a cookie or the session.
        return self.render(
            request, "admin/governance/token/issued.html", title=obj.name, token=request.META["maskgov.token"]
        )

    def delete(self, actor: User, instance: Token) -> None:
        services.revoke_token(actor=actor, token=instance)
