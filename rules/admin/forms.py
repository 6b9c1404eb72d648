"""Defines the forms that import a ruleset, add a reference and compare versions."""

from collections.abc import Iterable
from itertools import zip_longest
from typing import Any

from django import forms
from django.http import QueryDict

from connections.catalogue import Catalogue
from connections.models import Connection, Side
from governance.errors import Refusal, validating
from rules.models import Ruleset
from rules.references import Reference


class ImportForm(forms.Form):
    product = forms.ChoiceField(
        label="Kind of file", choices={"delphix": "Delphix inventory CSV", "goldengate": "GoldenGate parameter file"}
    )
    file = forms.FileField()
    name = forms.CharField(label="Name of the new ruleset")
    source = forms.ModelChoiceField(
        Connection.objects.filter(role=Side.SOURCE),
        required=False,
        help_text="The database or folder that the file is about. You can also choose it later, on the ruleset's page.",
    )


class _RepeatedField(forms.Field):
    """Collects the values of all controls that share its name, in the page's order."""

    widget = forms.MultipleHiddenInput


class ReferenceForm(forms.Form):
    """Adds a reference. With an inventory, tables are chosen from a list, and a script lists their columns."""

    table = forms.CharField()
    parent = forms.CharField(label="Parent table")
    when = forms.CharField(label="Only when", required=False, widget=forms.TextInput({"placeholder": "type = 'User'"}))
    columns = _RepeatedField(required=False)
    parent_columns = _RepeatedField(required=False)
    reference: Reference

    def __init__(self, catalogue: Catalogue | None, posted: QueryDict | None) -> None:
        super().__init__(posted)
        tables = catalogue.tables if catalogue else ()
        self.columns_by_table = {table.name: [column.name for column in table.columns] for table in tables}
        if tables:
            choices = [("", "Choose"), *((table.name, table.name) for table in tables)]
            for name in ("table", "parent"):
                self.fields[name].widget = forms.Select(choices=choices)

    @property
    def pairs(self) -> list[tuple[str, str]]:
        """Return each typed column with the parent's column that it refers to, or else one empty pair."""
        typed = zip_longest(self["columns"].value() or (), self["parent_columns"].value() or (), fillvalue="")
        return [pair for pair in typed if any(pair)] or [("", "")]

    def clean(self) -> None:
        if self.errors:
            return
        given: dict[str, Any] = self.cleaned_data | {"when": self.cleaned_data["when"] or None}
        given["columns"], given["parent_columns"] = zip(*self.pairs, strict=True)
        if not all(map(all, self.pairs)):
            raise forms.ValidationError("Choose both a column and the parent column that it refers to.")
        self._check_columns(given["table"], given["columns"])
        self._check_columns(given["parent"], given["parent_columns"])
        try:
            with validating():
                self.reference = Reference.model_validate(given)
        except Refusal as refusal:
            raise forms.ValidationError(list(refusal.problems)) from None

    def _check_columns(self, table: str, names: Iterable[str]) -> None:
        known = self.columns_by_table.get(table)
        for name in names:
            if known and name not in known:
                raise forms.ValidationError(f"{table} has no column {name}.")


class VersionsForm(forms.Form):
    """Chooses two versions to compare. By default they are the latest version and the one before it."""

    before = forms.TypedChoiceField(coerce=int)
    after = forms.TypedChoiceField(coerce=int, label="Now")

    def __init__(self, ruleset: Ruleset, given: dict[str, Any]) -> None:
        versions = list(ruleset.versions.defer("changes", "references").reverse())
        latest = versions[0].number if versions else 0
        self._latest = latest
        super().__init__({"before": max(latest - 1, 0), "after": latest} | given)
        choices = [(v.number, f"{v}, by {v.author}, {v.saved_at:%Y-%m-%d %H:%M} UTC") for v in versions]
        for field in self.fields.values():
            field.choices = [*choices, (0, "No rules")]  # type: ignore[attr-defined]

    @property
    def earlier(self) -> int | None:
        """Return the version chosen as `before`, if it is one that can be restored."""
        number: int = self.cleaned_data["before"] if self.is_valid() else 0
        return number if 0 < number < self._latest else None
