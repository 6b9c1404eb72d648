from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from typing import Any

from django import forms
from django.db.models import Q, QuerySet
from django.utils import timezone

from governance.models import AuditEvent


class DateInput(forms.DateInput):
    input_type = "date"


def start_of(day: date) -> datetime:
    return datetime.combine(day, time.min, timezone.get_current_timezone())


class TrailFilter(forms.Form):
    since = forms.DateField(label="From", required=False, widget=DateInput)
    until = forms.DateField(label="To", required=False, widget=DateInput)
    user = forms.CharField(required=False, widget=forms.TextInput({"list": "users"}))
    action = forms.CharField(required=False, widget=forms.TextInput({"list": "actions"}))
    subject = forms.CharField(required=False)
    text = forms.CharField(label="Containing", required=False)

    def events(self) -> QuerySet[AuditEvent]:
        if not self.is_valid():
            return AuditEvent.objects.none()
        conditions: dict[str, Callable[[Any], Q]] = {
            "since": lambda day: Q(at__gte=start_of(day)),
            "until": lambda day: Q(at__lt=start_of(min(day, date(9000, 1, 1)) + timedelta(days=1))),
            "user": lambda name: Q(actor=name),
            "action": lambda action: Q(action=action) | Q(action__startswith=f"{action}."),
            "subject": lambda subject: Q(subject=subject) | Q(subject__endswith=f":{subject}"),
            "text": lambda text: Q(details_json__icontains=text) | Q(subject__icontains=text),
        }
        return AuditEvent.objects.filter(
            *(conditions[name](value) for name, value in self.cleaned_data.items() if value)
        )
