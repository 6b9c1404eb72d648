from typing import Any

from django import forms

from connections.models import Connection, Side
from rules.models import Ruleset


class ImportForm(forms.Form):
    product = forms.ChoiceField(
        label="Kind of file", choices={"delphix": "Delphix inventory CSV", "goldengate": "GoldenGate parameter file"}
    )
    file = forms.FileField()
    name = forms.CharField(label="Name of the new ruleset")
    source = forms.ModelChoiceField(
        Connection.objects.filter(role=Side.SOURCE),
        required=False,
        help_text="The database or folder that the file is about. Without it, names stay as the file spells them.",
    )


class VersionsForm(forms.Form):
    """The latest change, unless two versions are chosen."""

    before = forms.TypedChoiceField(coerce=int)
    after = forms.TypedChoiceField(coerce=int, label="Now")

    def __init__(self, ruleset: Ruleset, given: dict[str, Any]) -> None:
        versions = list(ruleset.versions.defer("changes").reverse())
        latest = versions[0].number if versions else 0
        super().__init__({"before": max(latest - 1, 0), "after": latest} | given)
        choices = [(v.number, f"{v}, by {v.author}, {v.saved_at:%Y-%m-%d %H:%M} UTC") for v in versions]
        for field in self.fields.values():
            field.choices = [*choices, (0, "No rules")]  # type: ignore[attr-defined]
