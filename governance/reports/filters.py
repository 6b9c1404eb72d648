"""The filters that every report has, on its page and in the API."""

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


class ReportFilter(forms.Form):
    since = forms.DateField(label="From", required=False, widget=DateInput)
    until = forms.DateField(label="To", required=False, widget=DateInput)
    source = forms.CharField(required=False, widget=forms.TextInput({"list": "sources"}))
    user = forms.CharField(required=False, widget=forms.TextInput({"list": "users"}))

    @property
    def given(self) -> dict[str, Any]:
        return {name: value for name, value in self.cleaned_data.items() if value}

    def period(self, field: str) -> Q:
        since = Q(**{f"{field}__gte": start_of(self.given["since"])}) if "since" in self.given else Q()
        return since & (Q(**{f"{field}__lt": end_of(self.given["until"])}) if "until" in self.given else Q())

    def equal(self, name: str, *fields: str) -> Q:
        """Any of the fields has the value that was given, if one was."""
        return Q(*((field, self.given[name]) for field in fields), _connector=Q.OR) if name in self.given else Q()

    def in_words(self) -> str:
        return "; ".join(f"{str(self[name].label).lower()} {value}" for name, value in self.given.items()) or "none"


def suggestions() -> dict[str, list[str]]:
    """What the filters' fields offer."""
    return {
        "users": list(User.objects.values_list("username", flat=True)),
        "actions": list(AuditEvent.objects.order_by("action").values_list("action", flat=True).distinct()),
        "sources": list(
            AuditEvent.objects.exclude(source="").order_by("source").values_list("source", flat=True).distinct()
        ),
    }
