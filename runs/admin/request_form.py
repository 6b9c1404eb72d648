"""Builds the form on which a job's run is requested, from the job's parameters. It keeps no state of its own."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from django import forms
from django.http import QueryDict

from connections.catalogue import Catalogue, Selection, selection
from connections.models import Connection
from connections.names import Place
from connections.opening import read_catalogue
from connections.services import identify
from governance.errors import Problems, collecting, refuse_if
from masking.step import spelt_out
from rules.admin import editor
from rules.admin.controls import rule_from
from rules.resolution.resolver import Resolution
from rules.resolution.suitability import techniques_for
from rules.rule import EMPTY
from runs.jobs.parameters import BoundJob
from runs.models import Job
from runs.models.jobs import ParameterKind
from runs.placeholders import parameter_in

_AS_SAVED = "rules_as_saved"
"""A page posts this if it could not draw the task's rules, as when the source was down."""


def _connections(role: str) -> list[tuple[str, str]]:
    return [(name, name) for name in Connection.objects.filter(role=role).values_list("name", flat=True)]


@dataclass(frozen=True)
class AddedField:
    """This is a column for which the requester is choosing a rule."""

    place: Place
    row: editor.Row

    @property
    def name(self) -> str:
        return str(self.place)


class JobRequestForm:
    def __init__(self, job: Job, posted: QueryDict | None, saved: dict[str, Any]) -> None:
        self.job = job
        self._posted = posted
        self._saved = saved
        self.problems = Problems()
        self._rules_name = job.mask_rules.name if job.mask_rule_parameter else ""
        self._values = {
            name: self._value(name, kind) for name, kind in job.parameters.items() if name != self._rules_name
        }

    def _value(self, name: str, kind: ParameterKind) -> Any:
        if self._posted is None:
            return self._saved.get(name, "")
        return (
            self._posted.getlist(f"value-{name}")
            if kind == ParameterKind.TABLES
            else self._posted.get(f"value-{name}", "")
        )

    @cached_property
    def _whole_source(self) -> Catalogue | None:
        has_source = self.job.source or self._values.get(parameter_in(self.job.source_parameter) or "")
        if not self.job.parameters or not has_source:
            return None
        with collecting(self.problems):
            source = BoundJob(self.job, self._values).source
            identify(source)
            return read_catalogue(source, selection([]))
        return None

    @cached_property
    def catalogue(self) -> Catalogue | None:
        """Return the catalogue of the chosen tables, or None until they are chosen."""
        bound = BoundJob(self.job, self._values)
        whole = self._whole_source
        if not whole or (self.job.tables and not any(bound.tables)):
            return None
        return whole.model_copy(update={"tables": tuple(t for t in whole.tables if t.name in selection(bound.tables))})

    @cached_property
    def form(self) -> forms.Form:
        form = forms.Form(prefix="value", initial=self._values)
        tables = [(table.name, table.name) for table in self._whole_source.tables] if self._whole_source else []
        for name, kind in self.job.parameters.items():
            label = name.replace("_", " ").capitalize()
            attributes = {"data-refresh": True}
            about: dict[str, Any] = {"label": label, "required": False, "help_text": f"{kind.label.capitalize()}."}
            if kind == ParameterKind.TABLES:
                given = self._values[name]
                form.initial[name] = [given] if isinstance(given, str) else given
                unlisted = self._unlisted(form.initial[name], tables)
                widget = forms.SelectMultiple(attributes | {"size": min(max(len(tables), 2), 6)})
                form.fields[name] = forms.MultipleChoiceField(choices=[*unlisted, *tables], widget=widget, **about)
            elif kind in (ParameterKind.NAME, ParameterKind.SETTING, ParameterKind.VALUE):
                form.fields[name] = forms.CharField(**about)
            elif kind != ParameterKind.MASK_RULES:
                listed = tables if kind == ParameterKind.TABLE else _connections(kind.value)
                choices = [("", "Choose"), *self._unlisted([self._values[name]], listed), *listed]
                form.fields[name] = forms.ChoiceField(choices=choices, widget=forms.Select(attributes), **about)
        return form

    def _unlisted(self, chosen: list[str], listed: list[tuple[str, str]]) -> list[tuple[str, str]]:
        """Return the chosen names that stay on offer although they are not listed.

        Saved names and patterns stay, and so does everything while the source is down. Another source's tables do not.
        """
        keeps_all = self._posted is None or self.problems
        names = (name for name in dict.fromkeys(chosen) if name and (name, name) not in listed)
        return [(name, name) for name in names if keeps_all or set(name) & set("*?[") or self._is_saved_source]

    @property
    def _is_saved_source(self) -> bool:
        name = parameter_in(self.job.source_parameter)
        return bool(self._saved) and (not name or self._values.get(name) == self._saved.get(name))

    @cached_property
    def _places(self) -> dict[str, Place]:
        tables = self.catalogue.tables if self.catalogue else ()
        return {str(place): place for t in tables for place in (Place(t.name, c.name) for c in t.stored_columns)}

    @cached_property
    def _base(self) -> Resolution | None:
        ruleset = self.job.ruleset.written if self.job.ruleset else {}
        references = self.job.ruleset.written_references if self.job.ruleset else []
        if not self.catalogue:
            return None
        return Resolution(self.catalogue, ruleset, Selection.only([]), references=references)

    @cached_property
    def _unruled(self) -> list[Place]:
        base = self._base
        return [Place(t.name, name) for t in base.tables for name in base.unruled(t.name)] if base else []

    @cached_property
    def _saved_rules(self) -> dict[Place, dict[str, Any]]:
        return {
            Place(table, column): spelt_out(rule)
            for table, rules in self._saved.get(self._rules_name, {}).items()
            for column, rule in ({} if rules == EMPTY else rules).items()
        }

    @cached_property
    def unlisted_rules(self) -> dict[Place, dict[str, Any]]:
        """Return the task's rules for columns that its source does not list. Saving leaves them as they are."""
        if not (self._whole_source and self._is_saved_source):
            return {}
        listed = {Place(table.name, c.name) for table in self._whole_source.tables for c in table.stored_columns}
        return {place: rule for place, rule in self._saved_rules.items() if place not in listed}

    @property
    def hidden_inputs(self) -> list[tuple[str, str]]:
        """Return hidden inputs for the rules that cannot be shown now, so that they come back with their table."""
        posted = self._posted
        if posted is None or _AS_SAVED in posted:
            return [(_AS_SAVED, "on")] if self._saved_rules and not self.catalogue else []
        inputs = []
        for key, values in posted.lists():
            name = key.partition(":")[2]
            if f"technique:{name}" in posted and name not in self._places:
                inputs += [(key, value) for value in values]
        return inputs

    @cached_property
    def _chosen(self) -> dict[Place, dict[str, Any]]:
        posted = self._posted
        if posted is None or _AS_SAVED in posted:
            return {place: rule for place, rule in self._saved_rules.items() if str(place) in self._places}
        names = [name.removeprefix("technique:") for name in posted if name.startswith("technique:")]
        if "add" in posted:
            names.append(posted.get("field", ""))
        elif "add_unruled" in posted:
            names += map(str, self._unruled)
        return {
            self._places[name]: rule_from(posted, name) if posted.get(f"technique:{name}") else {}
            for name in names
            if name in self._places and name != posted.get("remove")
        }

    @property
    def fields(self) -> list[AddedField]:
        tables = {table.name: table for table in self.catalogue.tables} if self.catalogue else {}
        allowed = self.job.mask_rules.techniques
        found = []
        for place, rule in self._chosen.items():
            if str(place) in self._places:
                column = next(column for column in tables[place.table].columns if column.name == place.column)
                techniques = [t for t in techniques_for(column) if t.name in (allowed or [t.name])]
                found.append(
                    AddedField(place, editor.Row(column, tables[place.table].notes_on(column), techniques, rule, ""))
                )
        return found

    @property
    def unruled(self) -> list[str]:
        return [str(place) for place in self._unruled if place not in self._chosen]

    @property
    def ruled(self) -> list[str]:
        unruled = set(self._unruled)
        return [name for name, place in self._places.items() if place not in self._chosen and place not in unruled]

    def values(self) -> dict[str, Any]:
        """Return the parameters' values, or refuse if a rule that was asked for would silently be left out."""
        if self._rules_name and not self.catalogue:
            refuse_if(self.problems)
        refuse_if(
            f"{place} has no technique. Choose one, or remove the field."
            for place, rule in self._chosen.items()
            if not rule
        )
        rules: dict[str, Any] = {
            t: EMPTY for t, saved in self._saved.get(self._rules_name, {}).items() if saved == EMPTY
        }
        for place, rule in (self.unlisted_rules | self._chosen).items():
            if rules.get(place.table) != EMPTY:
                rules.setdefault(place.table, {})[place.column] = rule
        return self._values | ({self._rules_name: rules} if self._rules_name else {})
