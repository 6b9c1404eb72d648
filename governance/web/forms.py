"""Provides form fields whose value is a list or a mapping."""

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
    """This field takes a mapping, typed as in a policy. With `may_be_none`, an empty field is None rather than {}."""

    def __init__(self, *, rows: int = 2, may_be_none: bool = False, **options: Any) -> None:
        super().__init__(required=False, widget=forms.Textarea({"rows": rows, "spellcheck": "false"}), **options)
        self._may_be_none = may_be_none

    def prepare_value(self, value: Any) -> Any:
        if isinstance(value, dict | list):
            return (
                yaml.safe_dump(value, allow_unicode=True, sort_keys=False).strip() if value or self._may_be_none else ""
            )
        return value

    def clean(self, value: Any) -> Any:
        try:
            document = read_document(super().clean(value).encode(), as_yaml=True)
        except Refusal as refusal:
            raise forms.ValidationError(refusal.problems) from None
        return document if self._may_be_none else document or {}
