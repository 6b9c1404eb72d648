from dataclasses import asdict
from typing import Any
from urllib.parse import urlencode

from django.contrib import admin, messages
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import redirect
from django.urls import URLPattern

from connections.catalogue import Catalogue, selection
from connections.models import Inventory
from connections.tables import LARGEST_UPLOAD
from governance.doors import actor_of
from governance.errors import NotFound, Refusal, validating
from governance.models import User
from governance.pages import ServiceAdmin, page_of, reporting, url_of
from governance.roles import Permission, require
from masking.known.selection import SCANNED
from masking.techniques import TECHNIQUES
from rules import editor, services
from rules.discovery.services import advice_beside, request_draft
from rules.forms import ImportForm, ReferenceForm, VersionsForm
from rules.importers.service import ImportSpec, import_ruleset
from rules.lookups import missing_for
from rules.models import InspectionTemplate, Ruleset, Scan
from rules.references import Reference
from rules.resolution import Resolution
from rules.trial import try_rule
from rules.versions import differences


def _catalogue_for(ruleset: Ruleset) -> Catalogue | None:
    source = ruleset.shown_source
    inventory = Inventory.objects.filter(connection=source).first() if source else None
    return inventory.catalogue if inventory else None


def _resolve(catalogue: Catalogue, ruleset: Ruleset) -> Resolution:
    return Resolution(catalogue, ruleset.written, selection([]), references=ruleset.written_references)


def _proposed(ruleset: Ruleset) -> list[Reference]:
    source = ruleset.shown_source
    return advice_beside(source, ruleset).proposed_references() if source else []


def _conflicts(ruleset: Ruleset, resolution: Resolution, table: str) -> list[str]:
    written = ruleset.tables.get(resolution.matched.written_names.get(table, table), {})
    return [*resolution.conflicts(table), *missing_for(ruleset, {table: written})]


def _table_url(ruleset: Ruleset, table: str) -> str:
    return f"{url_of(ruleset, 'table')}?{urlencode({'name': table})}"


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
            self.route("<int:pk>/references/", self.references, methods="GET POST"),
            self.route("<int:pk>/forget/", self.forget, methods="POST"),
            self.route("<int:pk>/draft/", self.draft, methods="POST"),
            self.route("<int:pk>/versions/", self.versions),
            self.route("trial/", self.trial, methods="POST"),
            self.route("import/", self.import_file, methods="GET POST"),
        ]
        return own + super().get_urls()

    def save(self, actor: User, values: dict[str, Any]) -> Ruleset:
        spec = services.RulesetSpec(name=values["name"], source=values["source"].name if values["source"] else None)
        return services.save_ruleset(actor=actor, spec=spec)[0]

    def delete(self, actor: User, instance: Ruleset) -> None:
        services.delete_ruleset(actor=actor, ruleset=instance)

    def panel(self, request: HttpRequest, instance: Ruleset) -> dict[str, Any]:
        source = instance.shown_source
        shown = {
            "source": source,
            "scan": Scan.objects.defer("document").filter(source=source).first() if source else None,
        }
        if not (catalogue := _catalogue_for(instance)):
            return shown
        resolution = _resolve(catalogue, instance)
        tables = [
            {
                "name": treated.name,
                "url": _table_url(instance, treated.name),
                "empty": treated.empty,
                "columns": len(treated.table.columns),
                "masked": [name for name, treatment in treated.treatments.items() if treatment.masks],
                "undecided": len(resolution.undecided(treated.name)),
                "conflicts": _conflicts(instance, resolution, treated.name),
            }
            for treated in resolution.tables
        ]
        unfinished = [table for table in tables if table["undecided"] or table["conflicts"]]
        gone = sorted(set(instance.tables) - set(resolution.matched.written_names.values()))
        return shown | {"has_inventory": True, "tables": tables, "unfinished": unfinished, "gone": gone}

    def table(self, request: HttpRequest, ruleset: Ruleset) -> HttpResponse:
        name, catalogue = request.GET.get("name", ""), _catalogue_for(ruleset)
        if not catalogue or name not in (table.name for table in catalogue.tables):
            raise NotFound("The inventory has no such table. Test the source's connection to read it again.")
        resolution = _resolve(catalogue, ruleset)
        written_name = resolution.matched.written_names.get(name, name)
        written, problems = ruleset.tables.get(written_name, {}), _conflicts(ruleset, resolution, name)
        if request.method == "POST":
            require(request.user, Permission.EDIT_SETUP)
            written = editor.written_from(request.POST)
            try:
                ruleset = self._save_table(request, ruleset, written_name, written)
                return self._go_on(request, ruleset, _resolve(catalogue, ruleset), name)
            except Refusal as refusal:
                problems = ["Nothing was saved.", *refusal.problems]
        treated = next(treated for treated in resolution.tables if treated.name == name)
        return self.render(
            request,
            "admin/rules/ruleset/table.html",
            title=name,
            ruleset=ruleset,
            templates=InspectionTemplate.objects.values_list("name", flat=True),
            rows=list(editor.rows_of(treated, written, resolution, ignore_case=catalogue.ignores_case)),
            is_empty=isinstance(written, str),
            problems=problems,
            techniques=[
                (found, [(option, "") for option in editor.options_of(found.name)]) for found in TECHNIQUES.values()
            ],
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
        if resolution.conflicts(name):
            return redirect(_table_url(ruleset, name))
        later = [t.name for t in resolution.tables if t.name > name and resolution.undecided(t.name)]
        return redirect(_table_url(ruleset, min(later)) if later and "next" in request.POST else url_of(ruleset))

    def references(self, request: HttpRequest, ruleset: Ruleset) -> HttpResponse:
        catalogue = _catalogue_for(ruleset)
        form = ReferenceForm(catalogue, request.POST if "add" in request.POST else None)
        if request.method == "POST":
            require(request.user, Permission.EDIT_SETUP)
            if not form.is_bound or form.is_valid():
                with reporting(request):
                    self._change_references(request, ruleset, form)
                return redirect(url_of(ruleset, "references"))
        resolution = _resolve(catalogue, ruleset) if catalogue else None
        faults = resolution.matched_references.faults if resolution else {}
        return self.render(
            request,
            "admin/rules/ruleset/references.html",
            title="References",
            ruleset=ruleset,
            rows=[(reference, faults.get(reference, [])) for reference in ruleset.written_references],
            proposed=_proposed(ruleset) if resolution else [],
            form=form,
            can_edit=self.has_change_permission(request),
        )

    def _change_references(self, request: HttpRequest, ruleset: Ruleset, form: ReferenceForm) -> None:
        with validating():
            added = [Reference.model_validate_json(chosen) for chosen in request.POST.getlist("accept")]
            removed = [Reference.model_validate_json(chosen) for chosen in request.POST.getlist("remove")]
        if form.is_bound:
            added.append(form.reference)
        if not added and not removed:
            raise Refusal("Tick the references that you accept.")
        services.change_references(actor=actor_of(request), ruleset=ruleset, add=added, remove=removed)
        messages.success(request, "Saved the references.")

    def draft(self, request: HttpRequest, ruleset: Ruleset) -> HttpResponse:
        with reporting(request):
            request_draft(actor=actor_of(request), ruleset=ruleset)
        return redirect(url_of(ruleset))

    def forget(self, request: HttpRequest, ruleset: Ruleset) -> HttpResponse:
        self._save_table(request, ruleset, request.POST.get("table", ""), None)
        return redirect(url_of(ruleset))

    def versions(self, request: HttpRequest, ruleset: Ruleset) -> HttpResponse:
        form = VersionsForm(ruleset, request.GET.dict())
        page = page_of(request, differences(ruleset, **form.cleaned_data) if form.is_valid() else [], 200)
        return self.render(
            request, "admin/rules/ruleset/versions.html", title="Versions", ruleset=ruleset, form=form, page=page
        )

    def trial(self, request: HttpRequest) -> JsonResponse:
        require(request.user, Permission.EDIT_SETUP)
        form, column = request.POST, request.POST.get("column", "")
        others = {name.removeprefix("other:"): str(form[name]) for name in form if name.startswith("other:")}
        return JsonResponse(asdict(try_rule(editor.rule_from(form, column), column, form.get("value", ""), others)))

    def import_file(self, request: HttpRequest) -> HttpResponse:
        require(request.user, Permission.EDIT_SETUP)
        form, shown = ImportForm(request.POST or None, request.FILES or None), {}
        if form.is_valid():
            given = form.cleaned_data
            try:
                with validating():
                    spec = ImportSpec(
                        name=given["name"], product=given["product"], source=given["source"] and given["source"].name
                    )
                ruleset, untranslated = import_ruleset(
                    actor=actor_of(request), spec=spec, content=given["file"].read(LARGEST_UPLOAD + 1)
                )
                shown = {
                    "ruleset": ruleset,
                    "untranslated": untranslated,
                    "rules": sum(map(len, ruleset.tables.values())),
                }
            except Refusal as refusal:
                form.add_error(None, str(refusal))
        return self.render(request, "admin/rules/ruleset/import.html", title="Import rules", form=form, **shown)
