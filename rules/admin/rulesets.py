"""Provides the admin pages for rulesets: their tables, references, versions and imports."""

from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from typing import Any
from urllib.parse import urlencode

from django.contrib import admin, messages
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import redirect
from django.urls import URLPattern

from connections.catalogue import Catalogue, selection
from connections.models import Inventory
from connections.names import Names
from connections.services import check_connection
from connections.tables import LARGEST_UPLOAD
from governance.audit.chain import audited
from governance.errors import NotFound, Refusal, refuse_if, validating
from governance.models import User
from governance.roles import Permission, require
from governance.web.pages import ServiceAdmin, page_of, reporting, url_of
from governance.web.shortcuts import actor_of
from governance.web.stale import FINGERPRINT, Stale, fingerprint_of, refuse_if_stale
from masking.known.selection import SCANNED
from rules.admin.confirming import confirmed_in, confirming
from rules.admin.controls import BlankControls, reword_location, rule_from
from rules.admin.editor import TableRules, describe_entry, rows_of
from rules.admin.forms import ImportForm, ReferenceForm, VersionsForm
from rules.admin.trial import try_rule
from rules.discovery.accepting import advice_for
from rules.discovery.services import request_draft, source_of
from rules.importers.service import ImportSpec, import_ruleset
from rules.models import InspectionTemplate, Ruleset, Scan
from rules.references import Reference
from rules.resolution.resolver import Resolution
from rules.rule import EMPTY, WrittenTable
from rules.rulesets import services
from rules.rulesets.confirmation import Unconfirmed
from rules.rulesets.lookups import missing_for
from rules.rulesets.spec import RulesetSpec
from rules.rulesets.versions import differences
from rules.spelling import TableNames
from rules.wording import outline_of


def _inventory_for(ruleset: Ruleset) -> Inventory | None:
    source = ruleset.shown_source
    return Inventory.objects.filter(connection=source).first() if source else None


def _catalogue_for(ruleset: Ruleset) -> Catalogue | None:
    inventory = _inventory_for(ruleset)
    return inventory.catalogue if inventory else None


def _rules_in_words(written: WrittenTable) -> str:
    if written == EMPTY:
        return "Copied without its rows"
    return "; ".join(f"{column}: {outline_of(rule).head}" for column, rule in written.items())


def _resolve(catalogue: Catalogue, ruleset: Ruleset) -> Resolution:
    return Resolution(catalogue, ruleset.written, selection([]), references=ruleset.written_references)


def _proposed(ruleset: Ruleset) -> list[Reference]:
    source = ruleset.shown_source
    return advice_for(source, ruleset).proposed_references() if source else []


def _conflicts(ruleset: Ruleset, resolution: Resolution, table: str) -> list[str]:
    written = ruleset.tables.get(resolution.matched.written_names.get(table, table), {})
    return [*resolution.conflicts(table), *missing_for(ruleset, {table: written})]


def _table_url(ruleset: Ruleset, table: str) -> str:
    return f"{url_of(ruleset, 'table')}?{urlencode({'name': table})}"


def _confirm_and_change(
    request: HttpRequest, change: Callable[[], HttpResponse], *, back: str, button: str
) -> HttpResponse:
    """Make a change once it is confirmed. If it is refused, show why and redirect to `back`."""
    with reporting(request):
        return confirming(request, change, back=back, button=button)
    return redirect(back)


@admin.register(Ruleset)
class RulesetAdmin(ServiceAdmin[Ruleset]):
    view_permission = Permission.VIEW_SETUP
    change_permission = Permission.EDIT_SETUP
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
            self.route("<int:pk>/reread/", self.reread, methods="POST"),
            self.route("<int:pk>/move/", self.move, methods="POST"),
            self.route("<int:pk>/versions/", self.versions),
            self.route("<int:pk>/restore/", self.restore, methods="POST"),
            self.route("trial/", self.trial, methods="POST"),
            self.route("import/", self.import_file, methods="GET POST"),
        ]
        return own + super().get_urls()

    def save(self, actor: User, values: dict[str, Any]) -> Ruleset:
        spec = RulesetSpec(name=values["name"], source=values["source"].name if values["source"] else None)
        return services.save_ruleset(actor=actor, spec=spec)[0]

    def delete(self, actor: User, instance: Ruleset) -> None:
        services.delete_ruleset(actor=actor, ruleset=instance)

    def panel(self, request: HttpRequest, instance: Ruleset) -> dict[str, Any]:
        source = instance.shown_source
        inventory = _inventory_for(instance)
        shown = {
            "source": source,
            "inventory": inventory,
            "scan": Scan.objects.defer("document").filter(source=source).first() if source else None,
        }
        if not inventory:
            return shown | {"written": [(name, _rules_in_words(rules)) for name, rules in instance.written.items()]}
        resolution = _resolve(inventory.catalogue, instance)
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
        names = TableNames(treated.name for treated in resolution.tables)
        gone = sorted(set(instance.tables) - set(resolution.matched.written_names.values()))
        return shown | {
            "tables": tables,
            "unfinished": unfinished,
            "gone": [(name, names.candidates(name)) for name in gone],
        }

    def table(self, request: HttpRequest, ruleset: Ruleset) -> HttpResponse:
        name = request.GET.get("name", "")
        catalogue = _catalogue_for(ruleset)
        if not catalogue or name not in (table.name for table in catalogue.tables):
            raise NotFound("The inventory has no such table. Press Read the source again, on the ruleset's page.")
        resolution = _resolve(catalogue, ruleset)
        written_name = resolution.matched.written_names.get(name, name)
        treated = next(treated for treated in resolution.tables if treated.name == name)
        names = Names((column.name for column in treated.table.columns), ignore_case=catalogue.ignores_case)
        edited = TableRules.stored(ruleset, written_name, names)
        shown: dict[str, Any] = {
            "problems": _conflicts(ruleset, resolution, name),
            FINGERPRINT: fingerprint_of(edited.state),
        }
        if request.method == "POST":
            require(request.user, Permission.EDIT_SETUP)
            edited = TableRules.posted(request.POST)
            shown = {FINGERPRINT: request.POST.get(FINGERPRINT)}
            try:
                with audited():
                    ruleset.refresh_from_db()
                    stored = TableRules.stored(ruleset, written_name, names)
                    refuse_if_stale(
                        request.POST, subject=ruleset, stored=stored.state, typed=edited.state, describe=describe_entry
                    )
                    ruleset = self._save_table(request, ruleset, written_name, edited.written)
                return self._redirect_after_save(request, ruleset, _resolve(catalogue, ruleset), name)
            except Stale as stale:
                edited = TableRules.of_state(stale.merged)
                shown = {"problems": stale.problems, FINGERPRINT: stale.fingerprint}
            except Unconfirmed as unconfirmed:
                shown["unconfirmed"] = unconfirmed
            except Refusal as refusal:
                shown["problems"] = ["Nothing was saved.", *map(reword_location, refusal.problems)]
        rows = rows_of(treated, edited.rules, resolution, forbids_keeping=ruleset.import_forbids_keeping)
        return self.render(
            request,
            "admin/rules/ruleset/table.html",
            title=name,
            ruleset=ruleset,
            templates=InspectionTemplate.objects.values_list("name", flat=True),
            rows=list(rows),
            is_empty=edited.is_empty,
            blank=BlankControls(),
            info_types=[(found.value, found.label) for found in SCANNED],
            can_edit=self.has_change_permission(request),
            **shown,
        )

    def _save_table(self, request: HttpRequest, ruleset: Ruleset, name: str, written: object) -> Ruleset:
        return services.change_table(
            actor=actor_of(request), ruleset=ruleset, table=name, written=written, confirmed=confirmed_in(request)
        )

    def _redirect_after_save(
        self, request: HttpRequest, ruleset: Ruleset, resolution: Resolution, name: str
    ) -> HttpResponse:
        """Redirect after a save: back to a table with conflicts, else to the next unfinished one or the ruleset."""
        messages.success(request, f"Saved the rules of {name}.")
        if resolution.conflicts(name):
            return redirect(_table_url(ruleset, name))
        later = [t.name for t in resolution.tables if t.name > name and resolution.undecided(t.name)]
        wants_next = "next" in request.POST or ("confirmed" in request.POST and "next_if_confirmed" in request.POST)
        return redirect(_table_url(ruleset, min(later)) if later and wants_next else url_of(ruleset))

    def references(self, request: HttpRequest, ruleset: Ruleset) -> HttpResponse:
        catalogue = _catalogue_for(ruleset)
        form = ReferenceForm(catalogue, request.POST if "add" in request.POST else None)
        if request.method == "POST":
            require(request.user, Permission.EDIT_SETUP)
            if not form.is_bound or form.is_valid():
                change = partial(self._change_references, request, ruleset, form)
                return _confirm_and_change(
                    request, change, back=url_of(ruleset, "references"), button="Remove the reference"
                )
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

    def _change_references(self, request: HttpRequest, ruleset: Ruleset, form: ReferenceForm) -> HttpResponse:
        with validating():
            added = [Reference.model_validate_json(chosen) for chosen in request.POST.getlist("accept")]
            removed = [Reference.model_validate_json(chosen) for chosen in request.POST.getlist("remove")]
        if form.is_bound:
            added.append(form.reference)
        if not added and not removed:
            raise Refusal("Tick the references that you accept.")
        services.change_references(
            actor=actor_of(request), ruleset=ruleset, add=added, remove=removed, confirmed=confirmed_in(request)
        )
        messages.success(request, "Saved the references.")
        return redirect(url_of(ruleset, "references"))

    def draft(self, request: HttpRequest, ruleset: Ruleset) -> HttpResponse:
        with reporting(request):
            request_draft(actor=actor_of(request), ruleset=ruleset)
        return redirect(url_of(ruleset))

    def reread(self, request: HttpRequest, ruleset: Ruleset) -> HttpResponse:
        require(request.user, Permission.EDIT_SETUP)
        with reporting(request):
            messages.success(request, check_connection(actor=actor_of(request), connection=source_of(ruleset)))
        return redirect(url_of(ruleset))

    def forget(self, request: HttpRequest, ruleset: Ruleset) -> HttpResponse:
        name = request.POST.get("table", "")

        def forget() -> HttpResponse:
            self._save_table(request, ruleset, name, None)
            messages.success(request, f"Removed the rules of {name}.")
            return redirect(url_of(ruleset))

        return _confirm_and_change(request, forget, back=url_of(ruleset), button="Remove these rules")

    def move(self, request: HttpRequest, ruleset: Ruleset) -> HttpResponse:
        require(request.user, Permission.EDIT_SETUP)
        catalogue = _catalogue_for(ruleset)
        tables = {table.name: table for table in catalogue.tables} if catalogue else {}
        pairs = zip(request.POST.getlist("from"), request.POST.getlist("to"), strict=False)
        typed = {old: new for old, new in pairs if new}

        def move() -> HttpResponse:
            refuse_if(f"The source has no table {new}." for new in typed.values() if new not in tables)
            moves = {old: tables[new] for old, new in typed.items()}
            services.move_rules(actor=actor_of(request), ruleset=ruleset, moves=moves, confirmed=confirmed_in(request))
            messages.success(request, "Moved the rules to the source's tables.")
            return redirect(url_of(ruleset))

        return _confirm_and_change(request, move, back=url_of(ruleset), button="Replace these rules")

    def restore(self, request: HttpRequest, ruleset: Ruleset) -> HttpResponse:
        require(request.user, Permission.EDIT_SETUP)

        def restore() -> HttpResponse:
            form = VersionsForm(ruleset, {"before": request.POST.get("version")})
            if not form.is_valid():
                raise Refusal("Choose one of the versions.")
            number = form.cleaned_data["before"]
            services.restore_version(
                actor=actor_of(request), ruleset=ruleset, number=number, confirmed=confirmed_in(request)
            )
            messages.success(request, f"{ruleset} now has the rules and references of version {number}.")
            return redirect(url_of(ruleset))

        return _confirm_and_change(request, restore, back=url_of(ruleset, "versions"), button="Restore")

    def versions(self, request: HttpRequest, ruleset: Ruleset) -> HttpResponse:
        form = VersionsForm(ruleset, request.GET.dict())
        page = page_of(request, differences(ruleset, **form.cleaned_data) if form.is_valid() else [], 200)
        return self.render(
            request, "admin/rules/ruleset/versions.html", title="Versions", ruleset=ruleset, form=form, page=page
        )

    def trial(self, request: HttpRequest) -> JsonResponse:
        require(request.user, Permission.EDIT_SETUP)
        form = request.POST
        column = request.POST.get("column", "")
        others = {name.removeprefix("other:"): str(form[name]) for name in form if name.startswith("other:")}
        return JsonResponse(asdict(try_rule(rule_from(form, column), column, form.get("value", ""), others)))

    def import_file(self, request: HttpRequest) -> HttpResponse:
        require(request.user, Permission.EDIT_SETUP)
        form = ImportForm(request.POST or None, request.FILES or None)
        shown = {}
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
