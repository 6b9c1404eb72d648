"""Finds the dictionaries, templates and storage connections that rules look up by name."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from django.db import models

from connections.models import Connection
from connections.names import Place
from masking.step import MaskingStep
from masking.techniques.redact import RedactOptions
from masking.techniques.substitute import BUILT_IN, SubstituteOptions
from rules.models import Dictionary, InspectionTemplate, Ruleset
from rules.rule import EMPTY, Rule, WrittenTable


@dataclass(frozen=True)
class Lookup:
    place: Place
    model: type[models.Model]
    name: str


def lookups_in(tables: Mapping[str, WrittenTable]) -> Iterator[Lookup]:
    for table, rules in tables.items():
        if rules == EMPTY:
            continue
        for column, rule in rules.items():
            steps = Rule.parse(rule).walk() if isinstance(rule, dict) else ()
            yield from (Lookup(Place(table, column), *named) for step in steps for named in _named_by(step))


def _named_by(step: MaskingStep) -> Iterator[tuple[type[models.Model], str]]:
    options = step.settings
    if isinstance(options, RedactOptions) and options.template:
        yield InspectionTemplate, options.template
    if isinstance(options, SubstituteOptions) and options.dictionary not in BUILT_IN:
        yield Dictionary, options.dictionary
    if isinstance(options, SubstituteOptions) and options.storage:
        yield Connection, options.storage


def missing_in(tables: Mapping[str, WrittenTable], *, has_dictionary_connection: bool) -> Iterator[str]:
    """Yield a problem for each template or dictionary that the rules name but that does not exist.

    Any table of a job's dictionary connection serves as a dictionary. Storage connections are not checked, because a
    job may name another.
    """
    dictionaries = Dictionary.objects.values_list("name", flat=True)
    templates = InspectionTemplate.objects.values_list("name", flat=True)
    for found in lookups_in(tables):
        if found.model is InspectionTemplate and found.name not in templates:
            yield f"{found.place}: There is no template {found.name}. Add it, or correct the name."
        if found.model is Dictionary and not has_dictionary_connection and found.name not in dictionaries:
            yield f"{found.place}: There is no dictionary {found.name}. Add it, or use one of {', '.join(BUILT_IN)}."


def missing_for(ruleset: Ruleset, tables: Mapping[str, WrittenTable]) -> list[str]:
    """Return the problems of `missing_in` for some of a ruleset's rules, or for rules that it is about to get."""
    if not any(lookups_in(tables)):
        return []
    has_connection = bool(ruleset.pk) and ruleset.jobs.exclude(dictionary_connection="").exists()
    return list(missing_in(tables, has_dictionary_connection=has_connection))
