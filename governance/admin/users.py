"""Provides the admin's pages for users and their API tokens."""

from typing import Any
from uuid import uuid4

from allauth.mfa.utils import is_mfa_enabled
from allauth.socialaccount.models import SocialAccount
from django import forms
from django.conf import settings
from django.contrib import admin, messages
from django.core.cache import cache
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import URLPattern
from django.utils.html import format_html

from governance import services
from governance.audit.chain import audited
from governance.errors import Conflict, listing
from governance.models import Token, User
from governance.roles import Permission, Role, may
from governance.signin import lockout, tokens
from governance.web.pages import ServiceAdmin, reporting, url_of
from governance.web.shortcuts import actor_of

_ROLES = {
    Role.ENGINEER: "Engineer: edits connections, rules and jobs, and requests runs",
    Role.OFFICER: "Officer: approves or rejects runs",
    Role.AUDITOR: "Auditor: reads plans, runs and the audit trail",
    Role.ADMIN: "Admin: manages users and keys",
    Role.RECIPIENT: "Recipient: fetches the copies whose approved plans name them, and sees nothing else",
}


class UserForm(forms.ModelForm[User]):
    roles = forms.MultipleChoiceField(choices=_ROLES, widget=forms.CheckboxSelectMultiple, required=False)
    new_password = forms.CharField(
        widget=forms.PasswordInput({"autocomplete": "new-password"}),
        required=False,
        strip=False,
        help_text="At least 12 characters. It ends the user's sessions and API tokens. Empty keeps the present one.",
    )

    class Meta:
        help_texts = {"is_active": "Switch it off instead of deleting a user. Their sessions and tokens end for good."}

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if not self.instance.pk:
            password = self.fields["new_password"]
            password.label = "Password"
            password.help_text = "At least 12 characters."


@admin.register(User)
class UserAdmin(ServiceAdmin[User]):
    view_permission = change_permission = Permission.MANAGE_USERS
    stock_pages = ("changelist", "add", "change")
    form = UserForm
    fields = ["username", "full_name", "email", "roles", "may_preview", "is_active", "new_password"]
    permanent_fields = ("username",)
    list_display = ["username", "full_name", "role_names", "is_active", "last_login"]
    search_fields = ["username", "full_name", "email"]

    @admin.display(description="roles")
    def role_names(self, user: User) -> str:
        return ", ".join(user.roles)

    def get_urls(self) -> list[URLPattern]:
        return [
            self.route("<int:pk>/restore/", self.restore, methods="POST"),
            self.route("<int:pk>/revoke/", self.revoke, methods="POST"),
            *super().get_urls(),
        ]

    def panel(self, request: HttpRequest, instance: User) -> dict[str, Any]:
        return {
            "is_locked_out": lockout.locked_out_among([instance]),
            "has_two_factor": is_mfa_enabled(instance),
            "has_single_sign_on": SocialAccount.objects.filter(user=instance).exists(),
            "tokens": instance.tokens.all(),
            "schedules": listing(instance.tasks.exclude(due_at=None).values_list("name", flat=True)),
            "may_request": may(instance, Permission.REQUEST_RUN),
        }

    def unshown(self, instance: User) -> dict[str, Any]:
        return {"new_password": instance.password}

    def restore(self, request: HttpRequest, user: User) -> HttpResponse:
        is_lost = "remove_authenticator" in request.POST
        services.restore_access(actor=actor_of(request), user=user, remove_authenticator=is_lost)
        outcome = "needs no code until they set one up" if is_lost else "is no longer locked out"
        messages.success(request, f"{user} {outcome}.")
        return redirect(url_of(user))

    def revoke(self, request: HttpRequest, user: User) -> HttpResponse:
        with reporting(request):
            token = user.tokens.filter(public_id=request.POST.get("token", "").replace("\0", "")).first()
            if not token:
                raise Conflict("This token has been revoked already.")
            tokens.revoke_token(actor=actor_of(request), token=token)
            messages.success(request, f"Revoked the token {token}.")
        return redirect(url_of(user))

    def save(self, actor: User, values: dict[str, Any]) -> User:
        return services.save_user(actor=actor, password=values.pop("new_password"), **values)


class TokenForm(forms.ModelForm[Token]):
    days = forms.IntegerField(
        label="Days until it expires", initial=tokens.USUAL_DAYS, min_value=1, max_value=tokens.MOST_DAYS
    )
    form_id = forms.UUIDField(widget=forms.HiddenInput, initial=uuid4, required=False)


@admin.register(Token)
class TokenAdmin(ServiceAdmin[Token]):
    view_permission = change_permission = None
    introduction = "A token lets a program act as you, over the REST API. An admin sees its name, and can revoke it."
    form = TokenForm
    fields = ["name", "days", "form_id"]
    stock_pages = ("changelist", "add", "delete")
    list_display = ["name", "created_at", "expires_at", "last_used_at", "revoke"]
    list_display_links = None

    @admin.display(description="action")
    def revoke(self, token: Token) -> str:
        return format_html('<a href="{}">Revoke</a>', url_of(token, "delete"))

    def get_queryset(self, request: HttpRequest) -> QuerySet[Token]:
        return Token.objects.filter(user=actor_of(request))

    def save_model(self, request: HttpRequest, obj: Token, form: Any, change: bool) -> None:
        given = form.cleaned_data
        with audited():
            # Reloading the page that shows the token sends its form again. No form outlasts its session.
            if given["form_id"] and not cache.add(f"token-form:{given['form_id']}", True, settings.SESSION_COOKIE_AGE):
                return
            token, text = tokens.issue_token(user=actor_of(request), name=given["name"], days=given["days"])
        request.META["maskgov.token"] = text
        obj.pk = token.pk

    def response_add(self, request: HttpRequest, obj: Token, post_url_continue: str | None = None) -> HttpResponse:
        if not obj.pk:
            messages.warning(
                request,
                f"This form has made the token {obj} already, which cannot be shown again. "
                "If you did not copy it, revoke it and add another.",
            )
            return redirect("admin:governance_token_changelist")
        # Not as a message, which would rest in a cookie or the session.
        return self.render(
            request, "admin/governance/token/issued.html", title=obj.name, token=request.META["maskgov.token"]
        )

    def delete(self, actor: User, instance: Token) -> None:
        tokens.revoke_token(actor=actor, token=instance)
