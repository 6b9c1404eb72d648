"""Form fields whose value is a list."""

from typing import Any

from django import forms


class LinesField(forms.CharField):
    separator = "\n"

    def prepare_value(self, value: Any) -> Any:
        return self.separator.join(map(str, value)) if isinstance(value, list) else value

    def clean(self, value: Any) -> list[str]:
        parts = super().clean(self.prepare_value(value)).split(self.separator[0])
        return [part.strip() for part in parts if part.strip()]


class ListField(LinesField):
    separator = ", "
