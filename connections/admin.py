from typing import Any

from django import forms
from django.contrib import admin, messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import URLPattern

from connections import services
from connections.models import Connection, Inventory, Profile
from connections.stores import STORES
from governance.doors import actor_of
from governance.models import User
from governance.pages import ServiceAdmin, reporting, url_of
from governance.roles import Permission


class ConnectionForm(forms.ModelForm[Connection]):
    password = forms.CharField(
        widget=forms.PasswordInput({"autocomplete": "new-password"}),
        required=False,
        strip=False,
        help_text="Stored encrypted and never shown again; or a variable of the server, as env:MASKGOV_SECRET_PROD. "
        "Leave it empty to keep the stored one, which is dropped if the host changes.",
    )

    profiles = forms.MultipleChoiceField(
        choices=Profile.choices,
        widget=forms.CheckboxSelectMultiple,
        required=False,
        help_text=(
            "A plan is refused if a column's info type and rule fail one of these. Set info types in the inventory."
        ),
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if not self.instance.source_name:
            self.fields.pop("profiles", None)

    class Meta:
        help_texts = {"url": " or ".join(store.example for store in STORES)}


class ConnectionAdmin(ServiceAdmin[Connection]):
    """`rules.admin.inventory` adds the inventory's pages, and registers it."""

    view_permission, change_permission = Permission.VIEW_SETUP, Permission.EDIT_SETUP
    introduction = "Sources are only ever read. Targets receive the masked copies."
    form = ConnectionForm
    permanent_fields = ("name", "role")
    list_display = ["name", "side", "kind", "url"]
    search_fields = ["name", "url"]

    @admin.display(description="role", ordering="role")
    def side(self, connection: Connection) -> str:
        return connection.role.capitalize()

    def get_fields(self, request: HttpRequest, obj: Connection | None = None) -> list[Any]:
        return [
            "name",
            "role",
            "url",
            *(["password"] if self.has_change_permission(request) else []),
            *(["officers", "profiles"] if obj and obj.source_name else []),
        ]

    def get_urls(self) -> list[URLPattern]:
        return [self.route("<int:pk>/test/", self.test, methods="POST"), *super().get_urls()]

    def save(self, actor: User, values: dict[str, Any]) -> Connection:
        spec = services.ConnectionSpec(**values | {"password": values["password"] or None})
        return services.save_connection(actor=actor, spec=spec)[0]

    def delete(self, actor: User, instance: Connection) -> None:
        services.delete_connection(actor=actor, connection=instance)

    def panel(self, request: HttpRequest, instance: Connection) -> dict[str, Any]:
        return {"inventory": Inventory.objects.filter(connection=instance).first()}

    def test(self, request: HttpRequest, connection: Connection) -> HttpResponse:
        with reporting(request):
            messages.success(request, services.check_connection(actor=actor_of(request), connection=connection))
        return redirect(url_of(connection))
