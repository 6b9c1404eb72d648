"""Form fields whose value is a list or a mapping."""

from typing import Any

import yaml
from django import forms

from governance.documents import read_document
from governance.errors import Refusal


class LinesField(forms.CharField):
    separator = "\n"

    def prepare_value(self, value: Any) -> Any:
        return self.separator.join(map(str, value)) if isinstance(value, list) else value

    def clean(self, value: Any) -> list[str]:
        parts = super().clean(self.prepare_value(value)).split(self.separator[0])
        return [part.strip() for part in parts if part.strip()]


class ListField(LinesField):
    separator = ", "


class YamlField(forms.CharField):
    """A mapping, typed as in a policy."""

    def __init__(self, *, rows: int = 2, **options: Any) -> None:
        super().__init__(required=False, widget=forms.Textarea({"rows": rows, "spellcheck": "false"}), **options)

    def prepare_value(self, value: Any) -> Any:
        if isinstance(value, dict | list):
            return yaml.safe_dump(value, allow_unicode=True, sort_keys=False).strip() if value else ""
        return value

    def clean(self, value: Any) -> Any:
        try:
            return read_document(super().clean(value).encode(), as_yaml=True) or {}
        except Refusal as refusal:
            raise forms.ValidationError(refusal.problems) from None
