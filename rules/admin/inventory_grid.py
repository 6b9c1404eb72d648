"""Filters a source's columns, and builds the rows of its inventory page."""

import json
from dataclasses import dataclass
from typing import Any

from django import forms
from django.template.defaultfilters import pluralize

from connections.models import Connection
from connections.names import Place
from masking.info_types import InfoType
from rules.discovery import accepting
from rules.discovery.decision import Review
from rules.models import Ruleset
from rules.wording import outline_of

INFO_TYPE_CHOICES = sorted(((found.value, found.label) for found in InfoType), key=lambda pair: pair[1].lower())
_SHOWN = {
    "": "All columns",
    "sensitive": "Sensitive",
    "unsure": "Sensitive, but unsure",
    "plain": "Nothing found",
    "links": "Likely foreign keys",
    "changed": "Changed since the scan before",
    "corrected": "Corrected",
    "unruled": "Without a rule",
}
_UNSURE = 0.7
_GROUPS: list[Review | None] = [None, *Review]


class GridFilter(forms.Form):
    q = forms.CharField(label="Table or column", required=False, widget=forms.SearchInput)
    show = forms.ChoiceField(choices=_SHOWN, required=False)
    group = forms.ChoiceField(
        choices={"": "All groups"} | {one.value: one.title_text for one in Review}, required=False
    )
    holds = forms.ChoiceField(choices=[("", "Anything"), *INFO_TYPE_CHOICES], required=False)
    ruleset = forms.ModelChoiceField(
        Ruleset.objects.all(), to_field_name="name", required=False, label="Beside the ruleset", empty_label="None"
    )
    mask_keys = forms.BooleanField(required=False)


@dataclass
class Grid:
    source: Connection
    form: GridFilter

    def __post_init__(self) -> None:
        self.form.is_valid()
        self.ruleset: Ruleset | None = self.form.cleaned_data.get("ruleset")
        masks_keys = self.form.cleaned_data.get("mask_keys", False)
        self.advice = accepting.advice_for(self.source, self.ruleset, masks_keys=masks_keys)
        self.reviews = {place: self.advice.review(place) for place in self.advice.columns}

    @property
    def hides_plain_columns(self) -> bool:
        """Return whether columns without findings may be hidden. A user who filters sees all that match."""
        return not any(self.form.cleaned_data.get(name) for name in ("q", "show", "group", "holds"))

    def places(self) -> list[Place]:
        advice = self.advice
        given = self.form.cleaned_data
        changes = (advice.scan and advice.scan.changes) or ()
        found = advice.findings.items()
        chosen = {
            "sensitive": lambda: filter(advice.info_type, advice.columns),
            "unsure": lambda: (p for p, f in found if (f.confidence or 1) < _UNSURE and p not in advice.corrections),
            "plain": lambda: (place for place in advice.columns if not advice.info_type(place)),
            "links": lambda: (place for place, finding in found if finding.likely_references(place)),
            "changed": lambda: (Place(change["table"], change["column"] or "") for change in changes),
            "corrected": lambda: advice.corrections,
            "unruled": advice.undecided,
        }
        wanted = set(chosen[given["show"]]()) if given.get("show") else set(advice.columns)
        matching = [
            place
            for place in advice.columns
            if (place in wanted or Place(place.table, "") in wanted) and self._passes_filters(place)
        ]
        return sorted(matching, key=lambda place: _GROUPS.index(self.reviews[place]))

    def _passes_filters(self, place: Place) -> bool:
        given = self.form.cleaned_data
        if given.get("q", "").lower() not in str(place).lower():
            return False
        if given.get("group") not in (None, "", self.reviews[place]):
            return False
        finding = self.advice.findings.get(place)
        inside = finding.inside if finding else ()
        return given.get("holds") in (None, "", self.advice.info_type(place), *inside)

    def row(self, place: Place) -> dict[str, Any]:
        advice = self.advice
        table, column = advice.columns[place]
        rule = advice.resolution.matched.rules.get(place)
        suggestion = advice.suggestion(place)
        rows = advice.catalogue.row_estimates.get(table.name)
        size = f"about {rows:,} row{pluralize(rows)}" if rows else ""
        remark = advice.catalogue.remarks.get(table.name)
        return {
            "about_table": "; ".join(filter(None, [size, remark])),
            "value": json.dumps(place),
            "place": place,
            "column": column,
            "notes": table.notes_on(column),
            "finding": advice.findings.get(place),
            "is_corrected": place in advice.corrections,
            "holds": advice.info_type(place),
            "follows": advice.follows(place),
            "review": self.reviews[place],
            "is_withheld": advice.is_withheld(place),
            "emptied_as": advice.emptied.get(place.table),
            "suggestion": outline_of(suggestion) if suggestion else None,
            "rule": outline_of(rule.as_written()) if rule else None,
            "has_no_rows": place.table in advice.resolution.matched.empty,
        }
