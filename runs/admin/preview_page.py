"""Serves the page that previews a table's masking."""

from typing import Any

from django import forms
from django.http import HttpRequest, HttpResponse
from django.template.response import TemplateResponse

from connections.models import Inventory
from governance.errors import Forbidden, Refusal, validating
from governance.roles import Permission, require
from governance.web.shortcuts import actor_of, find
from rules.models import Ruleset
from runs.models import Run
from runs.planning.preview import preview_rows
from runs.planning.preview_schema import Preview, PreviewSpec
from runs.review.highlights import leaks_in_words, left_in_words, segments_of


class PreviewForm(forms.Form):
    table = forms.CharField(label="Table or file")
    rows = forms.TypedChoiceField(choices=[(count, count) for count in (10, 25, 100)], coerce=int)

    def __init__(self, tables: list[str], *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if tables:
            self.fields["table"].widget = forms.Select(choices=[(name, name) for name in tables])


def preview_context(preview: Preview) -> dict[str, Any]:
    columns = [
        {
            "name": column.name,
            "technique": column.technique,
            "is_binary": column.is_binary,
            "cells": [(cell, *segments_of(cell)) for cell in column.cells],
        }
        for column in preview.columns
    ]
    rows = [
        list(zip(columns, cells, strict=True)) for cells in zip(*(column["cells"] for column in columns), strict=True)
    ]
    return {"preview": preview, "rows": rows, "left": left_in_words(preview), "leaks": leaks_in_words(preview)}


def preview_page(request: HttpRequest) -> HttpResponse:
    """Preview the run, or the source and ruleset, that the address names. Rows are read only on POST."""
    require(request.user, Permission.PREVIEW_ROWS)
    asked = {name: value for name in ("run", "source", "ruleset") if (value := request.GET.get(name))}
    with validating():
        spec = PreviewSpec.model_validate(asked | {"table": "any"})
    shown: dict[str, Any] = {"title": "Preview"}
    if spec.run is not None:
        run = find(Run.objects.exclude(job=None), pk=spec.run)
        shown["run"] = run
        tables = [table.name for table in run.plan.content.tables]
    else:
        ruleset = find(Ruleset.objects.all(), name=spec.ruleset)
        shown["ruleset"] = ruleset
        inventory = Inventory.objects.filter(connection__name=spec.source).first()
        tables = [table.name for table in inventory.catalogue.tables] if inventory else list(ruleset.written)
    form = PreviewForm(tables, request.POST or None, initial={"table": request.GET.get("table")})
    try:
        if form.is_valid():
            with validating():
                spec = PreviewSpec.model_validate(asked | form.cleaned_data)
            shown |= preview_context(preview_rows(actor=actor_of(request), spec=spec))
    except Forbidden:
        raise
    except Refusal as refusal:
        shown["problems"] = refusal.problems
    return TemplateResponse(request, "admin/runs/preview.html", {"form": form, "source": spec.source, **shown})
