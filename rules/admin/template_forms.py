"""Defines the forms that edit an inspection template. They only gather text, which the template then checks."""

import re
from dataclasses import dataclass
from typing import Any

from django import forms
from django.http import QueryDict

from governance.errors import Refusal
from governance.web.forms import LinesField, ListField
from governance.web.stale import FINGERPRINT
from governance.web.stale_forms import FormGuard
from masking.detector import Likelihood
from masking.detectors import IN_TEXT
from rules.models import InspectionTemplate

_LIKELIHOODS = {level.name: level.name.replace("_", " ").capitalize() for level in Likelihood}


def _text(label: str, example: str = "", *, strip: bool = True) -> forms.CharField:
    return forms.CharField(label=label, required=False, strip=strip, widget=forms.TextInput({"placeholder": example}))


def _types(label: str = "For", example: str = "all info types") -> ListField:
    return ListField(
        label=label, required=False, widget=forms.TextInput({"placeholder": example, "list": "info-types"})
    )


def _choice(label: str, unset: str, choices: dict[str, str]) -> forms.ChoiceField:
    return forms.ChoiceField(label=label, choices={"": unset, **choices}, required=False)


def _words() -> LinesField:
    return LinesField(label="Or words, one a line", required=False, widget=forms.Textarea({"rows": 1}))


class CustomForm(forms.Form):
    name = _text("Name", "BADGE")
    pattern = _text("Pattern", "B-[0-9]{5}", strip=False)
    words = _words()
    groups = ListField(label="Only these groups", required=False)
    likelihood = _choice("Likelihood", "Very likely", {k: v for k, v in _LIKELIHOODS.items() if k != "VERY_LIKELY"})
    only_for_exclusions = forms.BooleanField(required=False)


class HotWordForm(forms.Form):
    pattern = _text("Pattern", "(?i)badge", strip=False)
    info_types = _types()
    before = _text("Characters before", "0")
    after = _text("Characters after", "0")
    likelihood = _choice("Becomes", "", _LIKELIHOODS)
    shift = _text("Or rises by", "-4 to 4")


class ExclusionForm(forms.Form):
    info_types = _types()
    pattern = _text("Pattern", ".*@ourshop.example", strip=False)
    words = _words()
    inside = _types("Or inside", "")
    near = _text("Or near a pattern", strip=False)
    before = _text("Characters before", "0")
    after = _text("Characters after", "0")
    match = _choice("Match", "Whole", {"partial": "Any part", "inverse": "None of it"})


class ReplacementForm(forms.Form):
    info_types = _types()
    replace = _choice(
        "With", "A character", {"info_type": "Its info type", "nothing": "Nothing", "fake": "A fake", "text": "A text"}
    )
    char = _text("Character", "#", strip=False)
    count = _text("How many", "all; -4 leaves four")
    skip = _text("Leave these", strip=False)
    text = _text("Text", strip=False)
    reverse = forms.BooleanField(label="Count from the end", required=False)

    def clean(self) -> None:
        """Choose replacement by text if the user filled in Text and nothing about characters."""
        given = self.cleaned_data
        if given.get("text") and not any(map(given.get, ("replace", "char", "count", "skip", "reverse"))):
            given["replace"] = "text"


class MinimumLikelihoodForm(forms.Form):
    info_type = _text("Info type")
    likelihood = _choice("At least", "", _LIKELIHOODS)


class MainForm(forms.Form):
    name = _text("Name")
    description = _text("Description")
    info_types = forms.MultipleChoiceField(
        choices={name: name for name in IN_TEXT},
        required=False,
        widget=forms.CheckboxSelectMultiple({"class": "info-types"}),
        help_text="With none ticked and no custom type, it looks for all the usual ones.",
    )
    min_likelihood = forms.ChoiceField(label="Minimum likelihood", choices=_LIKELIHOODS, initial="POSSIBLE")
    use_model = forms.BooleanField(
        label="Use the model for names and places, if the server has one", required=False, initial=True
    )


@dataclass(frozen=True)
class _Part:
    form: type[forms.Form]
    title: str
    about: str


_PARTS = {
    "custom": _Part(CustomForm, "Custom types", "Your own codes, by a pattern or a list of words."),
    "hot_words": _Part(HotWordForm, "Hot words", "Words nearby that make a finding more or less likely."),
    "exclusions": _Part(ExclusionForm, "Exclusions", "Findings that are left as they are."),
    "replacements": _Part(ReplacementForm, "Replacements", "How findings are replaced, unless the rule says."),
    "min_likelihoods": _Part(MinimumLikelihoodForm, "Other minimums", "For single info types."),
}


class TemplateEditor:
    def __init__(self, template: InspectionTemplate | None, given: QueryDict | None) -> None:
        saved = template.as_policy() if template else {}
        minimums = saved.get("min_likelihoods", {}).items()
        saved["min_likelihoods"] = [{"info_type": name, "likelihood": low} for name, low in minimums]
        self.main = MainForm(given, initial=saved)
        self.main.fields["name"].disabled = bool(template)
        self.sets = {
            name: forms.formset_factory(part.form, max_num=100, absolute_max=101)(
                # A posted row that equals its initial one would count as empty.
                given,
                prefix=name,
                initial=None if given else saved.get(name),
            )
            for name, part in _PARTS.items()
        }

    @property
    def guard(self) -> FormGuard:
        return FormGuard(self.main, formsets={part.title: formset for part, formset in self.parts})

    @property
    def fingerprint(self) -> str | None:
        return self.main.data.get(FINGERPRINT) if self.main.is_bound else self.guard.fingerprint

    @property
    def parts(self) -> list[tuple[_Part, Any]]:
        return [(_PARTS[name], formset) for name, formset in self.sets.items()]

    def entry(self) -> dict[str, Any]:
        """Return the template as a policy would write it, without the rows that were emptied."""
        if not all([self.main.is_valid(), *(formset.is_valid() for formset in self.sets.values())]):
            raise Refusal("Some fields are not valid.")
        entry = dict(self.main.cleaned_data)
        for name, formset in self.sets.items():
            rows = ({field: value for field, value in form.cleaned_data.items() if value} for form in formset)
            entry[name] = [row for row in rows if row]
        entry["min_likelihoods"] = {row.get("info_type", ""): row.get("likelihood") for row in entry["min_likelihoods"]}
        return entry

    @staticmethod
    def reword_location(problem: str) -> str:
        """Return a template's problem with the page's words for where it is."""
        location = rf"^({'|'.join(_PARTS)})\.(\d+)\.?"
        reworded = re.sub(location, lambda at: f"{_PARTS[at[1]].title}, row {int(at[2]) + 1} ", problem)
        return reworded.replace(" :", ":", 1)


class TemplateImportForm(forms.Form):
    file = forms.FileField(help_text="An inspection or a de-identification template, as JSON.")
    name = forms.CharField(
        help_text="Of a new template, or of one to change. Import both kinds under one name to join them."
    )
