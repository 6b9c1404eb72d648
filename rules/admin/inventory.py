"""Provides the inventory pages, on which users run discovery, correct findings and accept suggested rules."""

import json
from collections import Counter
from functools import partial

from django.contrib import admin, messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.defaultfilters import pluralize
from django.urls import URLPattern

from connections.admin import ConnectionAdmin
from connections.demands import NOT_SENSITIVE
from connections.models import Connection
from connections.names import Place
from governance.audit.chain import audited
from governance.edits import State
from governance.errors import Refusal, listing
from governance.roles import Permission, require
from governance.web.pages import page_of, reporting, url_of
from governance.web.shortcuts import actor_of
from governance.web.stale import FINGERPRINT, Stale, fingerprint_of, refuse_if_stale
from rules.admin.confirming import confirmed_in, confirming
from rules.admin.inventory_grid import INFO_TYPE_CHOICES, Grid, GridFilter
from rules.discovery import accepting, services
from rules.discovery.decision import Review
from rules.discovery.drafts import Advice
from rules.models import Ruleset, Scan


@admin.register(Connection)
class SourceAdmin(ConnectionAdmin):
    def get_urls(self) -> list[URLPattern]:
        return [
            self.route("<int:pk>/inventory/", self.inventory, methods="GET POST"),
            self.route("<int:pk>/discover/", self.discover, methods="POST"),
            self.route("<int:pk>/scan/", self.scan),
            *super().get_urls(),
        ]

    def discover(self, request: HttpRequest, source: Connection) -> HttpResponse:
        with reporting(request):
            services.request_scan(actor=actor_of(request), source=source)
        return redirect(url_of(source, "inventory"))

    def scan(self, request: HttpRequest, source: Connection) -> HttpResponse:
        return self.render(
            request, "parts/scan.html", scan=Scan.objects.defer("document").filter(source=source).first()
        )

    def inventory(self, request: HttpRequest, source: Connection) -> HttpResponse:
        if not source.source_name:
            return redirect(url_of(source))
        grid = Grid(source, GridFilter(request.GET))
        advice = grid.advice
        fingerprint = request.POST.get(FINGERPRINT) or fingerprint_of(_corrections(advice))
        refused: list[str] = []
        if request.method == "POST":
            require(request.user, Permission.EDIT_SETUP)
            try:
                return confirming(
                    request,
                    partial(self._act, request, grid),
                    back=request.get_full_path(),
                    button="Replace these rules",
                    instead=("only_missing", "Leave them, and write only the missing rules"),
                )
            except Stale as stale:
                refused = stale.problems
                fingerprint = stale.fingerprint
            except Refusal as refusal:
                refused = refusal.problems
        places = grid.places()
        counts = Counter(grid.reviews[place] for place in places)
        is_folded = grid.hides_plain_columns and counts[Review.PLAIN] < len(places)
        page = page_of(request, [p for p in places if not is_folded or grid.reviews[p] != Review.PLAIN], 100)
        return self.render(
            request,
            "admin/connections/connection/inventory.html",
            title=f"Inventory of {source}",
            connection=source,
            refused=refused,
            fingerprint=fingerprint,
            ticked=set(request.POST.getlist("place")),
            advice=advice,
            scan=advice.scan,
            problems=list(dict.fromkeys([*advice.catalogue.problems, *(advice.scan.problems if advice.scan else ())])),
            sensitive=sum(bool(advice.info_type(place)) for place in advice.columns),
            form=grid.form,
            ruleset=grid.ruleset,
            rulesets=Ruleset.objects.values_list("name", flat=True),
            page=page,
            rows=[grid.row(place) | {"count": counts[grid.reviews[place]]} for place in page],
            matching=len(places),
            groups=[(review, counts[review]) for review in Review if counts[review]]
            if grid.hides_plain_columns
            else [],
            folded=counts[Review.PLAIN] if is_folded else 0,
            plain=Review.PLAIN,
            info_types=[(NOT_SENSITIVE, "nothing sensitive"), *INFO_TYPE_CHOICES],
        )

    def _act(self, request: HttpRequest, grid: Grid) -> HttpResponse:
        given = request.POST
        if given.get("action") == "draft":
            return self._draft(request, grid)
        ticked = set(given.getlist("place"))
        places = grid.places() if given.get("every") else [p for p in grid.advice.columns if json.dumps(p) in ticked]
        if not places:
            raise Refusal("Tick some columns first.")
        query = request.GET.copy()
        if given.get("action") == "accept":
            query["ruleset"] = self._accept(request, grid, places).name
        else:
            self._correct(request, grid.source, places)
        return redirect(f"{request.path}?{query.urlencode()}")

    @audited()
    def _correct(self, request: HttpRequest, source: Connection, places: list[Place]) -> None:
        info_type = request.POST.get("info_type") or None
        source.refresh_from_db()
        stored = _corrections(Advice(source))
        typed = stored | dict.fromkeys(map(str, places), info_type)
        refuse_if_stale(request.POST, subject=source, stored=stored, typed=typed)
        accepting.correct(actor=actor_of(request), source=source, places=places, info_type=info_type)
        messages.success(request, f"Set the info type of {_columns(len(places))}.")

    def _draft(self, request: HttpRequest, grid: Grid) -> HttpResponse:
        ruleset = _write_suggestions(request, grid, None)
        if left := accepting.advice_for(grid.source, ruleset).undecided():
            messages.warning(request, f"Wrote the suggestions. There is none for {listing(map(str, left))}.")
        else:
            messages.success(request, "Each column that had no rule now has the suggested one. Review them here.")
        return redirect(url_of(ruleset))

    def _accept(self, request: HttpRequest, grid: Grid, places: list[Place]) -> Ruleset:
        existing = Ruleset.objects.filter(name=_ruleset_named(request, grid)).first()
        before = accepting.advice_for(grid.source, existing).resolution.matched
        if "only_missing" in request.POST:
            places = [place for place in places if place not in before.rules]
            if not places:
                raise Refusal("Nothing was written: each of these columns has a rule already.")
        ruleset = _write_suggestions(request, grid, places)
        after = accepting.advice_for(grid.source, ruleset).resolution.matched
        emptied = after.empty - before.empty
        written = sum(place.table in emptied or after.rules.get(place) != before.rules.get(place) for place in places)
        if written:
            messages.success(request, f"Wrote the suggestions for {_columns(written)} into {ruleset}.")
        else:
            messages.info(request, f"{ruleset} had these suggestions already.")
        return ruleset


def _corrections(advice: Advice) -> State:
    return {str(place): info_type or NOT_SENSITIVE for place, info_type in advice.corrections.items()}


def _ruleset_named(request: HttpRequest, grid: Grid) -> str:
    return request.POST.get("ruleset", "").strip() or grid.source.name


def _write_suggestions(request: HttpRequest, grid: Grid, places: list[Place] | None) -> Ruleset:
    return accepting.draft_rules(
        actor=actor_of(request),
        source=grid.source,
        ruleset=_ruleset_named(request, grid),
        places=places,
        masks_keys=grid.advice.masks_keys,
        confirmed=confirmed_in(request),
    )


def _columns(count: int) -> str:
    return f"{count:,} column{pluralize(count)}"
