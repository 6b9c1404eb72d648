"""Provides the admin pages for masking keys."""

from typing import Any

from django import forms
from django.contrib import admin, messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import URLPattern

from governance.models import User
from governance.roles import Permission
from governance.secrets.vault import EXAMPLE
from governance.web.pages import ServiceAdmin, page_of, reporting, url_of
from governance.web.shortcuts import actor_of
from rules.keys import services
from rules.models import MaskingKey


class KeyForm(forms.ModelForm[MaskingKey]):
    reference = forms.CharField(
        label="Secret in a vault",
        required=False,
        help_text=f"Like {EXAMPLE}, holding 64 hexadecimal digits. Leave it empty, and maskgov makes the key.",
    )


@admin.register(MaskingKey)
class MaskingKeyAdmin(ServiceAdmin[MaskingKey]):
    view_permission = change_permission = Permission.MANAGE_KEYS
    introduction = (
        "A key gives the same masked values on every run, and copies made with different keys cannot be joined. "
        "Keys are stored encrypted or kept in a vault, and never shown."
    )
    stock_pages = ("changelist", "add")
    form = KeyForm
    fields = ["name", "reference"]
    list_display = ["name", "fingerprint", "created_at", "retired_at"]

    def get_urls(self) -> list[URLPattern]:
        own = [self.route("<int:pk>/", self.change), self.route("<int:pk>/rotate/", self.rotate, methods="POST")]
        return own + super().get_urls()

    def save(self, actor: User, values: dict[str, Any]) -> MaskingKey:
        return services.create_key(actor=actor, spec=services.KeySpec(**values))

    def change(self, request: HttpRequest, key: MaskingKey) -> HttpResponse:
        page = page_of(request, key.runs_with_copies(), 50)
        return self.render(request, "admin/rules/maskingkey/key.html", title=key.name, key=key, page=page)

    def rotate(self, request: HttpRequest, key: MaskingKey) -> HttpResponse:
        with reporting(request):
            new = services.rotate_key(
                actor=actor_of(request), key=key, reference=request.POST.get("reference", "").strip()
            )
            outcome = "It is the same key, so approvals hold" if new == key else "Its jobs need a new approval"
            messages.success(request, f"{new} is now the key {new.fingerprint}. {outcome}.")
        return redirect(url_of(key))
