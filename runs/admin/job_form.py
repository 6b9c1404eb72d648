"""Defines the form on which a job is edited."""

from typing import Any, cast

from django import forms

from connections.models import Connection, Side
from governance.web.forms import LinesField, ListField, YamlField
from rules.keys.services import key_names
from runs.admin.subset_fields import SUBSET_FIELDS, suggested_names
from runs.models import Job

_ASKED = "Ask when the run is requested"


def _connection_field(role: Side, parameter: str, *, required: bool = True, **more: Any) -> forms.ChoiceField:
    def choices() -> list[tuple[str, str]]:
        names = Connection.objects.filter(role=role).values_list("name", flat=True)
        return [("", "---------"), *((name, name) for name in names), (parameter, f"{_ASKED} ({parameter})")]

    return forms.ChoiceField(choices=choices, required=required, **more)


def _offer_saved(field: forms.ChoiceField, saved: str) -> None:
    """Add the saved value to the choices, because a select that lacked it would replace it with its first."""
    *named, parameter = cast("list[tuple[str, str]]", field.choices)
    if saved.startswith("$"):
        field.choices = [*named, (saved, f"{_ASKED} ({saved})")]
    elif (saved, saved) not in named and saved:
        field.choices = [*named, (saved, f"{saved} (no such connection)"), parameter]


class JobForm(forms.ModelForm[Job]):
    source_name = _connection_field(Side.SOURCE, "$source", label="Source")
    target_name = _connection_field(Side.TARGET, "$target", label="Target")
    dictionary_connection = _connection_field(
        Side.SOURCE,
        "$dictionaries",
        required=False,
        help_text="A source on which dictionaries are read, in place of their own.",
    )
    storage_connection = _connection_field(
        Side.STORAGE,
        "$storage",
        required=False,
        help_text="For unique substitution, in place of the one that a rule names.",
    )
    key = forms.ChoiceField(
        label="Masking key",
        choices=lambda: [(name, name) for name in key_names()],
        help_text="Copies can be joined only if they were made with the same key.",
    )
    recipients = ListField(
        label="Users who may pull it",
        required=False,
        help_text="Their user names, with commas between. Each needs the recipient role.",
    )
    tables = LinesField(
        widget=forms.Textarea({"rows": 2}),
        required=False,
        help_text="Empty for all. Otherwise one name or pattern a line, such as sales.*, or $table to ask each time.",
    )
    mask_rule_name = forms.CharField(
        label="Mask rule parameter",
        required=False,
        help_text="A name such as $extra. Whoever requests a run can then choose columns and their techniques.",
    )
    mask_rule_description = forms.CharField(label="What to tell them", required=False)
    mask_rule_techniques = ListField(
        label="Techniques that they may choose", required=False, help_text="With commas between. Empty for all."
    )
    target_tables = YamlField(help_text="One a line, as public.customer: client. Either side may be a $parameter.")
    column_map = YamlField(
        help_text="As public.customer: {email: mail, notes: null}. A column mapped to null is left out."
    )
    match_on = YamlField(help_text="For upsert and update, as public.customer: [email]. By default, the primary key.")

    follow = YamlField(
        label="Follow changes",
        may_be_none=True,
        help_text="To keep the copy current, write true, or settings such as publication: maskgov. "
        "Leave it empty for a single copy.",
    )
    subset_start = SUBSET_FIELDS["subset_start"]
    subset_filter = SUBSET_FIELDS["subset_filter"]
    subset_exclude = SUBSET_FIELDS["subset_exclude"]
    subset_cut = SUBSET_FIELDS["subset_cut"]
    subset_whole = SUBSET_FIELDS["subset_whole"]
    subset_needed = SUBSET_FIELDS["subset_needed"]
    delphix = YamlField(
        label="Delphix engine",
        rows=14,
        help_text="Empty if maskgov masks. Otherwise the parameters of Data Factory's template, one a line, as "
        "MaskingEngineIP: 10.0.0.4, and share and container: the storage connections that lead to them.",
    )

    class Meta:
        widgets = {
            "purpose": forms.Textarea({"rows": 2}),
            "after_load": forms.Textarea({"rows": 3, "spellcheck": "false"}),
        }

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        saved = self.instance.as_policy() if self.instance.pk else {"source": self.initial.get("source_name")}
        self.initial = {**self.initial, **{f"{side}_name": saved.get(side) for side in ("source", "target")}}
        if rules := self.instance.mask_rule_parameter:
            self.initial |= {
                "mask_rule_name": str(rules),
                "mask_rule_description": rules.description,
                "mask_rule_techniques": rules.techniques,
            }
        for name in self.fields.keys() & {"source_name", "target_name", "dictionary_connection", "storage_connection"}:
            _offer_saved(cast("forms.ChoiceField", self.fields[name]), self.initial.get(name) or "")
        self._fill_subset()

    def _fill_subset(self) -> None:
        subset = self.instance.written_subset
        tables, columns = suggested_names(self.instance)
        for name, field in SUBSET_FIELDS.items():
            self.initial = {**self.initial, name: field.text_of(subset)}
            if name in self.fields:
                self.fields[name].widget.suggestions = columns if field.setting == "cut" else tables

    def clean(self) -> dict[str, Any] | None:
        given = self.cleaned_data
        if not given.get("mask_rule_name") and (
            given.get("mask_rule_description") or given.get("mask_rule_techniques")
        ):
            self.add_error("mask_rule_name", "Name the parameter, or empty the two fields below.")
        return super().clean()
