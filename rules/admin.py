from typing import Any
from urllib.parse import urlencode

from django.contrib import admin, messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import URLPattern

from connections.catalogue import Catalogue, selection
from connections.models import Inventory
from governance.doors import actor_of
from governance.errors import NotFound, Refusal, validating
from governance.models import User
from governance.pages import ReadOnlyAdmin, ServiceAdmin, url_of
from governance.roles import Permission, require
from masking.detectors import SCANNED
from masking.techniques import TECHNIQUES
from rules import editor, services
from rules.models import MaskingKey, Ruleset
from rules.resolution import Resolution


def _catalogue_for(ruleset: Ruleset) -> Catalogue | None:
    source = ruleset.source_id or ruleset.jobs.values_list("source", flat=True).first()
    inventory = Inventory.objects.filter(connection=source).first() if source else None
    return inventory.catalogue if inventory else None


def _table_url(ruleset: Ruleset, table: str) -> str:
    return f"{url_of(ruleset, 'table')}?{urlencode({'name': table})}"


def _conflicts(resolution: Resolution, table: str) -> list[str]:
    """What is wrong with the rules that the table has, as opposed to those that it lacks."""
    return [
        problem
        for problem in resolution.findings.problems
        if problem.startswith((f"{table}.", f"There is a rule for {table}."))
    ]


@admin.register(Ruleset)
class RulesetAdmin(ServiceAdmin[Ruleset]):
    view_permission, change_permission = Permission.VIEW_SETUP, Permission.EDIT_SETUP
    introduction = "A ruleset says, for every column, how it is masked or that it is kept."
    fields = ["name", "source"]
    list_display = ["name", "source", "table_count"]
    list_select_related = ["source"]
    search_fields = ["name"]

    @admin.display(description="tables")
    def table_count(self, ruleset: Ruleset) -> int:
        return len(ruleset.tables)

    def get_urls(self) -> list[URLPattern]:
        own = [
            self.route("<int:pk>/table/", self.table, methods="GET POST"),
            self.route("<int:pk>/forget/", self.forget, methods="POST"),
        ]
        return own + super().get_urls()

    def save(self, actor: User, values: dict[str, Any]) -> Ruleset:
        spec = services.RulesetSpec(name=values["name"], source=values["source"].name if values["source"] else None)
        return services.save_ruleset(actor=actor, spec=spec)[0]

    def delete(self, actor: User, instance: Ruleset) -> None:
        services.delete_ruleset(actor=actor, ruleset=instance)

    def panel(self, request: HttpRequest, instance: Ruleset) -> dict[str, Any]:
        if not (catalogue := _catalogue_for(instance)):
            return {}
        resolution = Resolution(catalogue, instance.written, selection([]))
        tables = [
            {
                "name": treated.name,
                "url": _table_url(instance, treated.name),
                "empty": treated.empty,
                "columns": len(treated.table.columns),
                "masked": [name for name, treatment in treated.treatments.items() if treatment.masks],
                "undecided": len(resolution.undecided(treated.name)),
                "conflicts": _conflicts(resolution, treated.name),
            }
            for treated in resolution.tables
        ]
        unfinished = [table for table in tables if table["undecided"] or table["conflicts"]]
        gone = sorted(set(instance.tables) - set(resolution.matched.written_names.values()))
        return {"has_inventory": True, "tables": tables, "unfinished": unfinished, "gone": gone}

    def table(self, request: HttpRequest, ruleset: Ruleset) -> HttpResponse:
        name, catalogue = request.GET.get("name", ""), _catalogue_for(ruleset)
        if not catalogue or name not in (table.name for table in catalogue.tables):
            raise NotFound("The inventory has no such table. Test the source's connection to read it again.")
        resolution = Resolution(catalogue, ruleset.written, selection([]))
        written_name = resolution.matched.written_names.get(name, name)
        written, problems = ruleset.tables.get(written_name, {}), _conflicts(resolution, name)
        if request.method == "POST":
            require(request.user, Permission.EDIT_SETUP)
            written = editor.written_from(request.POST)
            try:
                ruleset = self._save_table(request, ruleset, written_name, written)
                return self._go_on(request, ruleset, Resolution(catalogue, ruleset.written, selection([])), name)
            except Refusal as refusal:
                problems = ["Nothing was saved.", *refusal.problems]
        treated = next(treated for treated in resolution.tables if treated.name == name)
        return self.render(
            request,
            "admin/rules/ruleset/table.html",
            title=name,
            ruleset=ruleset,
            rows=list(editor.rows_of(treated, written, resolution, ignore_case=catalogue.ignores_case)),
            is_empty=isinstance(written, str),
            problems=problems,
            techniques=TECHNIQUES.values(),
            info_types=[(found.value, found.label) for found in SCANNED],
            can_edit=self.has_change_permission(request),
        )

    def _save_table(self, request: HttpRequest, ruleset: Ruleset, name: str, written: object) -> Ruleset:
        with validating():
            spec = services.RulesetSpec(name=ruleset.name, tables={name: written})
        return services.save_ruleset(actor=actor_of(request), spec=spec)[0]

    def _go_on(self, request: HttpRequest, ruleset: Ruleset, resolution: Resolution, name: str) -> HttpResponse:
        """To the next table that needs rules, once this one is in order."""
        messages.success(request, f"Saved the rules of {name}.")
        if _conflicts(resolution, name):
            return redirect(_table_url(ruleset, name))
        later = [t.name for t in resolution.tables if t.name > name and resolution.undecided(t.name)]
        return redirect(_table_url(ruleset, min(later)) if later and "next" in request.POST else url_of(ruleset))

    def forget(self, request: HttpRequest, ruleset: Ruleset) -> HttpResponse:
        self._save_table(request, ruleset, request.POST.get("table", ""), None)
        return redirect(url_of(ruleset))


@admin.register(MaskingKey)
class MaskingKeyAdmin(ReadOnlyAdmin[MaskingKey]):
    view_permission = Permission.MANAGE_KEYS
    introduction = (
        "A key gives the same masked values on every run. "
        "It is made for the first plan, stored encrypted, and never shown."
    )
    list_display = ["name", "fingerprint", "created_at"]
    list_display_links = None
