from typing import Any

from django import forms
from django.contrib import admin, messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import URLPattern

from connections import services
from connections.addresses import PARTS
from connections.forms import field_name, form_for
from connections.models import Connection, Inventory
from connections.stores import STORES, store_for
from connections.stores.base import AddressableStore
from connections.ties import WantedTie, approve_tie, wanted_ties
from governance.models import User
from governance.roles import Permission, require
from governance.secrets import ties
from governance.web.pages import ServiceAdmin, reporting
from governance.web.shortcuts import actor_of, find


def _store_of(request: HttpRequest, connection: Connection | None) -> type[AddressableStore] | None:
    if connection:
        return store_for(connection.url)
    return next((store for store in STORES if request.GET.get("store") in store.schemes), None)


class ConnectionAdmin(ServiceAdmin[Connection]):
    """`rules.admin.inventory` adds the inventory's pages, and registers it."""

    view_permission = Permission.VIEW_SETUP
    change_permission = Permission.EDIT_SETUP
    introduction = "Sources are only ever read. Targets receive the masked copies."
    permanent_fields = ("name", "role")
    list_display = ["name", "side", "kind", "url"]
    search_fields = ["name", "url"]

    @admin.display(description="role", ordering="role")
    def side(self, connection: Connection) -> str:
        return connection.role.capitalize()

    def changelist_view(self, request: HttpRequest, extra_context: dict[str, Any] | None = None) -> HttpResponse:
        return super().changelist_view(request, {"wanted": wanted_ties(Connection.objects.all())})

    def add_view(self, request: HttpRequest, form_url: str = "", extra_context: Any = None) -> HttpResponse:
        require(request.user, Permission.EDIT_SETUP)
        if request.method == "GET" and "store" not in request.GET:
            kinds = [(store.schemes[0], store.label, store.example, store.experimental) for store in STORES]
            return self.render(request, "admin/connections/connection/kinds.html", title="Add connection", kinds=kinds)
        store = _store_of(request, None)
        return super().add_view(request, form_url, {"title": f"Add connection: {store.label}"} if store else None)

    def get_form(
        self, request: HttpRequest, obj: Connection | None = None, change: bool = False, **kwargs: Any
    ) -> type[forms.ModelForm[Connection]]:
        return super().get_form(request, obj, change, **kwargs | {"form": form_for(_store_of(request, obj))})

    def get_fieldsets(self, request: HttpRequest, obj: Connection | None = None) -> Any:
        demands = ["officers", "most_readers", "profiles"] if obj and obj.source_name else []
        if not self.has_change_permission(request):
            user = ["user_reference"] if obj and obj.user_reference else []
            return [(None, {"fields": ["name", "role", "kind", "url", *user, "queue", *demands]})]
        if not (store := _store_of(request, obj)):
            return [(None, {"fields": ["name", "role", "address", "password", "queue"]})]
        first = [field_name(setting) for setting in store.settings if setting.name in PARTS or setting.is_required]
        options = [name for name in map(field_name, store.settings) if name not in first]
        first += ["password"] if store.secret_label else []
        (first if obj and obj.queue else options).append("queue")
        sections = {
            None: ["name", "role", *first, *demands],
            "Options": options,
            "Paste a whole address instead": ["address"],
        }
        notes: dict[str | None, str] = {None: store.experimental}
        return [
            (title, {"fields": fields, "description": notes.get(title)}) for title, fields in sections.items() if fields
        ]

    def get_urls(self) -> list[URLPattern]:
        return [
            self.route("ties/", self.ties),
            self.route("ties/revoke/", self.untie, methods="POST"),
            self.route("<int:pk>/tie/", self.tie, methods="POST"),
            *super().get_urls(),
        ]

    def save(self, actor: User, values: dict[str, Any]) -> Connection:
        return services.save_connection(actor=actor, spec=services.ConnectionSpec(**values))[0]

    def try_out(self, actor: User, values: dict[str, Any]) -> str:
        return services.try_connection(actor=actor, spec=services.ConnectionSpec(**values))

    def delete(self, actor: User, instance: Connection) -> None:
        services.delete_connection(actor=actor, connection=instance)

    def unshown(self, instance: Connection) -> dict[str, Any]:
        return {"password": instance.sealed_password, "address": instance.url}

    def panel(self, request: HttpRequest, instance: Connection) -> dict[str, Any]:
        return {"inventory": Inventory.objects.filter(connection=instance).first(), "wanted": wanted_ties([instance])}

    def ties(self, request: HttpRequest) -> HttpResponse:
        return self.render(
            request,
            "admin/connections/connection/ties.html",
            title="Secrets and hosts",
            wanted=wanted_ties(Connection.objects.all()),
            approved=ties.approved_ties(),
            operators=sorted(ties.operators_ties()),
        )

    def tie(self, request: HttpRequest, connection: Connection) -> HttpResponse:
        seen = WantedTie(server=request.POST.get("server", ""), secrets=request.POST.getlist("secret"))
        with reporting(request):
            approve_tie(actor=actor_of(request), connection=connection, seen=seen)
            messages.success(request, f"The secrets of {connection} may now be sent to {seen.server}.")
        return redirect("admin:connections_connection_ties")

    def untie(self, request: HttpRequest) -> HttpResponse:
        require(request.user, Permission.DECIDE_RUN)
        with reporting(request):
            number = request.POST.get("tie", "")
            tie = find(ties.approved_ties(), pk=int(number) if number.isdecimal() else 0)
            ties.revoke_tie(actor=actor_of(request), tie=tie)
            messages.success(request, f"Revoked the tie of {tie}.")
        return redirect("admin:connections_connection_ties")
