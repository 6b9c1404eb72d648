"""Checks the values that are given for the parameters of a job or a pipeline."""

import json
from collections.abc import Iterator, Mapping
from typing import Annotated, Any

from pydantic import Field, TypeAdapter

from connections.models import Side
from connections.names import Name
from connections.services import named_connection
from governance.errors import Problems, collecting, listing, refuse_if, validating
from masking.options import NO_NUL
from rules.rule import EMPTY, Rule
from rules.rulesets.lookups import missing_in
from rules.rulesets.spec import checked_table
from runs.jobs.binding import Tables
from runs.models import Job, Work
from runs.models.jobs import ParameterKind

_VALUE: TypeAdapter[str] = TypeAdapter(
    Annotated[str, Field(max_length=1000, pattern=NO_NUL, coerce_numbers_to_str=True)]
)
_SIDES = {ParameterKind.SOURCE: Side.SOURCE, ParameterKind.TARGET: Side.TARGET, ParameterKind.STORAGE: Side.STORAGE}


def checked_values(work: Work, given: Mapping[str, Any], *, are_all: bool = True) -> dict[str, Any]:
    """Check the values of a job's or pipeline's parameters.

    Each is returned in its canonical form, so that equal requests get one digest.
    """
    kinds = work.parameters
    values = {}
    given = {name.lstrip("$"): value for name, value in given.items()}
    has = f"It has {listing(kinds, 20)}." if kinds else "It has none."
    what = work._meta.verbose_name
    problems = Problems(f"The {what} has no parameter named {name[:100]}. {has}" for name in given if name not in kinds)
    for name, kind in kinds.items():
        if name not in given and not are_all:
            continue
        if given.get(name) in (None, "", []):
            or_empty = ", or {}" if kind == ParameterKind.MASK_RULES else ""
            problems.append(f"The parameter {name} is missing. Give {kind.label}{or_empty}.")
            continue
        with collecting(problems, f"Parameter {name}"), validating():
            values[name] = _checked(work, kind, given[name])
    refuse_if(problems)
    return values


def _checked(work: Work, kind: ParameterKind, value: Any) -> Any:
    if kind == ParameterKind.MASK_RULES:
        return _checked_rules(work, TypeAdapter(dict[Name, Any]).validate_python(value))
    if kind == ParameterKind.SETTING:  # checked with the others, when the plan is made
        return value.strip() if isinstance(value, str) else json.dumps(value, default=str)
    if kind == ParameterKind.VALUE:
        return _VALUE.validate_python(value).strip()
    if kind == ParameterKind.TABLES and isinstance(value, list):
        names = sorted(set(TypeAdapter(list[Name]).validate_python(value)))
        return names if len(names) > 1 else names[0]
    name = TypeAdapter(Name).validate_python(value[0] if isinstance(value, list) and len(value) == 1 else value)
    return named_connection(name.strip(), _SIDES[kind]).name if kind in _SIDES else name


def _checked_rules(work: Work, written: dict[str, Any]) -> Tables:
    problems = Problems()
    tables = {}
    for name, given in written.items():
        if rules := checked_table(name, given, problems):
            tables[name] = rules
    if isinstance(work, Job):
        problems += _forbidden_techniques(tables, work.mask_rules.techniques)
        problems += missing_in(tables, has_dictionary_connection=bool(work.dictionary_connection))
    refuse_if(problems)
    return tables


def _forbidden_techniques(tables: Tables, allowed: list[str]) -> Iterator[str]:
    if not allowed:  # a job that lists none allows all
        return
    for table, rules in tables.items():
        if rules == EMPTY:
            continue
        for column, rule in rules.items():
            if others := sorted({step.technique for step in Rule.parse(rule).walk()} - set(allowed)):
                yield f"{table}.{column}: this job does not allow {listing(others)}. Use {listing(allowed, 40)}."
