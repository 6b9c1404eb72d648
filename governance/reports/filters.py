"""Provides the filters that every report has, on its page and in the API."""

from collections.abc import Callable, Mapping
from datetime import date, datetime, time, timedelta
from typing import Any

from django import forms
from django.db.models import Q
from django.utils import timezone

from governance.models import AuditEvent, User

_LAST_DAY = date(9000, 1, 1)


class DateInput(forms.DateInput):
    input_type = "date"


def start_of(day: date) -> datetime:
    return datetime.combine(day, time.min, timezone.get_current_timezone())


def end_of(day: date) -> datetime:
    return start_of(min(day, _LAST_DAY) + timedelta(days=1))


class Choice(forms.ChoiceField):
    """This filter has few values, and takes them in any letter case."""

    def __init__(self, choices: Mapping[str, Any]) -> None:
        super().__init__(required=False, choices={"": "Any", **choices})
        self._spellings = {value.casefold(): value for value in choices}

    def to_python(self, value: Any) -> Any:
        typed = super().to_python(value) or ""
        return self._spellings.get(typed.casefold(), typed)


class ReportFilter(forms.Form):
    since = forms.DateField(label="From", required=False, widget=DateInput)
    until = forms.DateField(label="To", required=False, widget=DateInput)
    source = forms.CharField(required=False, widget=forms.TextInput({"list": "sources"}))
    user = forms.CharField(required=False, widget=forms.TextInput({"list": "users"}))

    def clean(self) -> None:
        since = self.cleaned_data.get("since")
        until = self.cleaned_data.get("until")
        if since and until and since > until:
            raise forms.ValidationError("The period ends before it begins. Swap the two dates.")

    @property
    def given(self) -> dict[str, Any]:
        return {name: value for name, value in self.cleaned_data.items() if value}

    def period(self, field: str) -> Q:
        since = Q(**{f"{field}__gte": start_of(self.given["since"])}) if "since" in self.given else Q()
        return since & (Q(**{f"{field}__lt": end_of(self.given["until"])}) if "until" in self.given else Q())

    def equal(self, name: str, *fields: str) -> Q:
        """Match the rows where any of `fields` has the filter's value, in any letter case.

        An empty filter matches all.
        """
        if name not in self.given:
            return Q()
        # The database's own comparison would use no index, and SQLite's knows only ASCII.
        typed = self.given[name]
        spellings = [typed, *(known for known in _KNOWN[name]() if known.casefold() == typed.casefold())]
        return Q(*((f"{field}__in", spellings) for field in fields), _connector=Q.OR)

    def in_words(self) -> str:
        return "; ".join(f"{str(self[name].label).lower()} {value}" for name, value in self.given.items()) or "none"


def _in_the_trail(field: str) -> list[str]:
    return list(AuditEvent.objects.exclude(**{field: ""}).order_by(field).values_list(field, flat=True).distinct())


_KNOWN: dict[str, Callable[[], list[str]]] = {
    "user": lambda: list(User.objects.values_list("username", flat=True)),
    "action": lambda: _in_the_trail("action"),
    "source": lambda: _in_the_trail("source"),
}


def suggestions() -> dict[str, list[str]]:
    """Return the values that the filters' fields suggest."""
    return {f"{name}s": known() for name, known in _KNOWN.items()}
