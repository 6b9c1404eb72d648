"""A job with a value for each of its parameters."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from glob import escape
from typing import Any, TypeVar

from pydantic import TypeAdapter

from connections.catalogue import Catalogue
from connections.models import Connection, Side
from connections.names import Names
from connections.services import Name, named_connection
from connections.stores.loading import Follow, Load, Loading
from governance.errors import Problems, collecting, listing, refuse_if, validating
from rules.references import Reference
from rules.rule import EMPTY, Rule, WrittenTable
from rules.rulesets.lookups import missing_in
from rules.rulesets.services import checked_table
from runs.handover.data_factory import settings_of
from runs.handover.settings import Settings
from runs.models import Job, Work
from runs.models.jobs import ParameterKind, parameter_in

Tables = dict[str, WrittenTable]
Value = TypeVar("Value")
_SIDES = {ParameterKind.SOURCE: Side.SOURCE, ParameterKind.TARGET: Side.TARGET, ParameterKind.STORAGE: Side.STORAGE}


def checked_values(work: Work, given: Mapping[str, Any], *, are_all: bool = True) -> dict[str, Any]:
    """In their one spelling, so that equal requests get one digest."""
    kinds, values = work.parameters, {}
    given = {name.lstrip("$"): value for name, value in given.items()}
    has = f"It has {listing(kinds, 20)}." if kinds else "It has none."
    what = work._meta.verbose_name
    problems = Problems(f"The {what} has no parameter named {name[:100]}. {has}" for name in given if name not in kinds)
    for name, kind in kinds.items():
        if name not in given and not are_all:
            continue
        if given.get(name) in (None, "", []):
            problems.append(
                f"The parameter {name} is missing. Give {kind.label}{', or {}' * (kind == kind.MASK_RULES)}."
            )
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
    if kind == ParameterKind.TABLES and isinstance(value, list):
        names = sorted(set(TypeAdapter(list[Name]).validate_python(value)))
        return names if names[1:] else names[0]
    name = TypeAdapter(Name).validate_python(value[0] if isinstance(value, list) and len(value) == 1 else value)
    return named_connection(name.strip(), _SIDES[kind]).name if kind in _SIDES else name


def _checked_rules(work: Work, written: dict[str, Any]) -> Tables:
    problems = Problems()
    tables = {name: rules for name, given in written.items() if (rules := checked_table(name, given, problems))}
    allowed = work.mask_rules.techniques if isinstance(work, Job) else []
    for table, rules in tables.items() if allowed else ():
        for column, rule in () if rules == EMPTY else rules.items():
            if others := sorted({step.technique for step in Rule.parse(rule).walk()} - set(allowed)):
                problems.append(
                    f"{table}.{column}: this job does not allow {listing(others)}. Use {listing(allowed, 40)}."
                )
    if isinstance(work, Job):
        problems += missing_in(tables, has_dictionary_connection=bool(work.dictionary_connection))
    refuse_if(problems)
    return tables


def overlay_rules(base: Mapping[str, WrittenTable], extra: Mapping[str, WrittenTable], *, ignore_case: bool) -> Tables:
    """Column by column."""
    tables, names = dict(base), Names(base, ignore_case=ignore_case)
    for written, rules in extra.items():
        under = tables.get(name := names.find(written) or written, {})
        if rules == EMPTY or under == EMPTY:
            tables[name] = rules
        else:
            columns = Names(under, ignore_case=ignore_case)
            tables[name] = under | {columns.find(column) or column: rule for column, rule in rules.items()}
    return tables


@dataclass(frozen=True)
class BoundJob:
    job: Job
    values: dict[str, Any]
    """It may lack some while a form is being filled in."""
    fetched: dict[str, str] = field(default_factory=dict)
    """The tables that QueryToFetchTables returned, each with its file."""

    def _given(self, written: str) -> Any:
        return self.values.get(name, "") if (name := parameter_in(written)) else written

    @property
    def source(self) -> Connection:
        return self.job.source or named_connection(self._given(self.job.source_parameter), Side.SOURCE)

    @property
    def target(self) -> Connection:
        return self.job.target or named_connection(self._given(self.job.target_parameter), Side.TARGET)

    @property
    def dictionary_connection(self) -> str:
        return str(self._given(self.job.dictionary_connection))

    @property
    def storage_connection(self) -> str:
        return str(self._given(self.job.storage_connection))

    @property
    def delphix(self) -> Settings | None:
        given = {name: self._given(value) for name, value in self.job.delphix.items()}
        return settings_of(given) if given else None

    @property
    def tables(self) -> list[str]:
        if self.fetched:
            return list(map(escape, self.fetched))
        given = map(self._given, self.job.tables)
        return [name for value in given for name in ([value] if isinstance(value, str) else value)]

    @property
    def mask_rules(self) -> Tables:
        parameter = self.job.mask_rule_parameter
        return dict(self.values.get(parameter.name, {})) if parameter else {}

    def rules(self, catalogue: Catalogue) -> Tables:
        base = self.job.ruleset.written if self.job.ruleset else {}
        return overlay_rules(base, self.mask_rules, ignore_case=catalogue.ignores_case)

    @property
    def references(self) -> list[Reference]:
        return self.job.ruleset.written_references if self.job.ruleset else []

    def loading(self, catalogue: Catalogue, empty_tables: Iterable[str], problems: list[str]) -> Loading:
        job, tables = self.job, {table.name: table for table in catalogue.tables}
        names = Names(tables, ignore_case=catalogue.ignores_case)

        def by_table(field: str, written: Mapping[str, Value]) -> dict[str, Value]:
            given = {self._given(table): value for table, value in written.items()}
            # A job whose tables are chosen with each request may map more than any one run copies.
            if not any(map(parameter_in, job.tables)):
                problems.extend(
                    f"{field} names {name}, which the job does not copy. Correct it."
                    for name in given
                    if not names.find(name)
                )
            return {found: value for name, value in given.items() if (found := names.find(name))}

        def column_of(field: str, table: str, written: str) -> str:
            found = Names((c.name for c in tables[table].stored_columns), ignore_case=catalogue.ignores_case).find(
                written
            )
            problems.extend([] if found else [f"{field} names {table}.{written}, which the source lacks. Correct it."])
            return found or written

        match_on = job.match_on if isinstance(job.match_on, dict) else dict.fromkeys(tables, job.match_on)
        delphix = self.delphix
        if "." in (schema := self._given(job.target_schema) or (delphix.TargetSchemaName if delphix else "")):
            problems.append("The target's schema may not have a dot in its name.")
        return Loading(
            load=Load(job.load),
            target_schema=schema,
            target_tables={
                table: self._given(name) for table, name in by_table("target_tables", job.target_tables).items()
            },
            column_map={
                table: {column_of("column_map", table, column): to for column, to in columns.items()}
                for table, columns in by_table("column_map", job.column_map).items()
            },
            match_on={
                table: tuple(column_of("match_on", table, column) for column in columns)
                for table, columns in by_table("match_on", match_on).items()
            },
            after_load=job.after_load,
            follow=None if job.follow is None else Follow(**job.follow),
            empty_tables=frozenset(empty_tables),
        )
