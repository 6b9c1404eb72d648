"""Applies the guard against stale saves to Django's forms."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any

from django import forms
from django.db import models
from django.http import HttpRequest, QueryDict
from django.utils.text import Truncator

from governance.edits import State
from governance.web.stale import FINGERPRINT, Stale, fingerprint_of, refuse_if_stale


def _plain(field: forms.BoundField, value: Any) -> str | None:
    """Return a field's value as text that is the same whether it was drawn or posted."""
    if field.widget_type == "checkbox":
        return "on" if value else None
    return None if value is None else str(value).replace("\r\n", "\n").strip(" \n") or None


def _posted(field: forms.BoundField, request: HttpRequest) -> Any:
    return field.field.widget.value_from_datadict(request.POST, request.FILES, field.html_name)


def _in_words(field: forms.BoundField, value: object) -> str:
    if field.widget_type == "checkbox":
        return "ticked" if value else "not ticked"
    if value is None:
        return "empty"
    labels = {str(choice): label for choice, label in getattr(field.field, "choices", ())}
    return f"“{Truncator(labels.get(str(value), value)).chars(300)}”"


def _put(data: QueryDict, name: str, value: str | None) -> None:
    data.pop(name, None)
    if value is not None:
        data[name] = value


class _Control(ABC):
    """A control presents a part of a form as entries, which two people can change independently."""

    @abstractmethod
    def stored(self) -> State: ...

    @abstractmethod
    def typed(self, request: HttpRequest) -> State: ...

    @abstractmethod
    def describe(self, name: str, value: Any) -> str: ...

    @abstractmethod
    def put(self, data: QueryDict, name: str, value: Any) -> None:
        """Make the posted data hold this entry."""


class _Field(_Control):
    def __init__(self, field: forms.BoundField) -> None:
        self.field = field

    def stored(self) -> State:
        return {self.field.html_name: _plain(self.field, self.field.value())}

    def typed(self, request: HttpRequest) -> State:
        return {self.field.html_name: _plain(self.field, _posted(self.field, request))}

    def describe(self, name: str, value: Any) -> str:
        return f"{self.field.label} is now {_in_words(self.field, value)}."

    def put(self, data: QueryDict, name: str, value: Any) -> None:
        _put(data, name, value)


class _Unshown(_Field):
    """A password or an upload is drawn empty, and overwrites nothing unless it is filled in."""

    def __init__(self, field: forms.BoundField, value: object) -> None:
        super().__init__(field)
        self.value = value

    def stored(self) -> State:
        return {self.field.html_name: self.value}

    def typed(self, request: HttpRequest) -> State:
        return {self.field.html_name: "(typed)" if _posted(self.field, request) else self.value}

    def describe(self, name: str, value: Any) -> str:
        return f"{self.field.label} was replaced."


class _Choices(_Field):
    """Each choice is an entry, so that one person's tick does not undo another's."""

    def _entries(self, chosen: Iterable[object] | None) -> State:
        return {f"{self.field.html_name}:{choice}": True for choice in chosen or ()}

    def stored(self) -> State:
        return self._entries(self.field.value())

    def typed(self, request: HttpRequest) -> State:
        return self._entries(_posted(self.field, request))

    def describe(self, name: str, value: Any) -> str:
        choice = _in_words(self.field, name.partition(":")[2])
        return f"{self.field.label}: {choice} was {'added' if value else 'removed'}."

    def put(self, data: QueryDict, name: str, value: Any) -> None:
        field, _, choice = name.partition(":")
        others = [other for other in data.getlist(field) if other != choice]
        data.setlist(field, [*others, choice] if value else others)


class _Rows(_Control):
    """A formset is one entry, since its rows have no names and move up when one is removed."""

    def __init__(self, formset: forms.BaseFormSet[Any], title: str) -> None:
        self.formset = formset
        self.title = title

    def _entry(self, formset: forms.BaseFormSet[Any]) -> State:
        rows = [{field.name: value for field in form if (value := _plain(field, field.value()))} for form in formset]
        return {str(formset.prefix): [row for row in rows if row] or None}

    def stored(self) -> State:
        return self._entry(self.formset)

    def typed(self, request: HttpRequest) -> State:
        return self._entry(type(self.formset)(request.POST, prefix=self.formset.prefix))

    def describe(self, name: str, value: Any) -> str:
        form = self.formset.empty_form
        rows = [
            ", ".join(f"{form[field].label} {_in_words(form[field], cell)}" for field, cell in row.items())
            for row in value or ()
        ]
        return f"{self.title} are now: {'; '.join(rows) or 'none'}."

    def put(self, data: QueryDict, name: str, value: Any) -> None:
        for form in (self.formset.management_form, *self.formset):
            for field in form:
                drawn = field.value()
                keeps_spaces = isinstance(drawn, str)
                _put(data, field.html_name, drawn if keeps_spaces else _plain(field, drawn))


def _control_of(field: forms.BoundField, unshown: State) -> _Control:
    if field.name in unshown:
        return _Unshown(field, unshown[field.name])
    return _Choices(field) if getattr(field.field.widget, "allow_multiple_selected", False) else _Field(field)


class FormGuard:
    """This guards a page against stale saves.

    It takes unbound forms, drawn from what is stored. `unshown` has what lies behind fields that are drawn empty.
    """

    def __init__(
        self,
        form: forms.BaseForm,
        *,
        formsets: dict[str, forms.BaseFormSet[Any]] | None = None,
        unshown: State | None = None,
    ) -> None:
        self._controls = [_control_of(field, unshown or {}) for field in form if not field.field.disabled]
        self._controls += [_Rows(formset, title) for title, formset in (formsets or {}).items()]

    def _stored(self) -> State:
        return {name: value for control in self._controls for name, value in control.stored().items()}

    @property
    def fingerprint(self) -> str:
        return fingerprint_of(self._stored())

    def refuse_if_stale(self, request: HttpRequest, subject: models.Model) -> None:
        """Call this inside `audited()`. After a refusal, `request.POST` has what to draw the form from."""
        typed: State = {}
        controls: dict[str, _Control] = {}
        for control in self._controls:
            entries = control.typed(request)
            typed |= entries
            controls |= dict.fromkeys(control.stored() | entries, control)
        try:
            refuse_if_stale(
                request.POST,
                subject=subject,
                stored=self._stored(),
                typed=typed,
                describe=lambda name, value: controls[name].describe(name, value),
            )
        except Stale as stale:
            data = request.POST.copy()
            data[FINGERPRINT] = stale.fingerprint
            for name, control in controls.items():
                if stale.merged.get(name) != typed.get(name):
                    control.put(data, name, stale.merged.get(name))
            request.POST = data  # type: ignore[assignment]
            raise
