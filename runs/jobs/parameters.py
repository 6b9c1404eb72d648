"""Binds a value to each of a job's parameters."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from glob import escape
from typing import Any, TypeVar

from connections.catalogue import Catalogue
from connections.models import Connection, Side
from connections.names import Names
from connections.services import named_connection
from connections.stores.loading import Follow, Load, Loading
from rules.references import Reference
from rules.rule import EMPTY, WrittenTable
from runs.handover.data_factory import settings_of
from runs.handover.settings import Settings
from runs.models import Job
from runs.models.jobs import parameter_in

Tables = dict[str, WrittenTable]
Value = TypeVar("Value")


def overlay_rules(base: Mapping[str, WrittenTable], extra: Mapping[str, WrittenTable], *, ignore_case: bool) -> Tables:
    """Return the rules of `base`, with those of `extra` replacing them column by column."""
    tables = dict(base)
    names = Names(base, ignore_case=ignore_case)
    for written, rules in extra.items():
        name = names.find(written) or written
        under = tables.get(name, {})
        if rules == EMPTY or under == EMPTY:
            tables[name] = rules
        else:
            columns = Names(under, ignore_case=ignore_case)
            tables[name] = under | {columns.find(column) or column: rule for column, rule in rules.items()}
    return tables


@dataclass(frozen=True)
class BoundJob:
    """A bound job has a value for each parameter. Its properties give the job's settings with those values."""

    job: Job
    values: dict[str, Any]
    """Some values may be missing while a request form is being filled in."""
    fetched: dict[str, str] = field(default_factory=dict)
    """QueryToFetchTables returned these tables, each of which has its file here."""

    def _given(self, written: str) -> Any:
        name = parameter_in(written)
        return self.values.get(name, "") if name else written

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
        job = self.job
        tables = {table.name: table for table in catalogue.tables}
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
            columns = Names(
                (column.name for column in tables[table].stored_columns), ignore_case=catalogue.ignores_case
            )
            found = columns.find(written)
            if not found:
                problems.append(f"{field} names {table}.{written}, which the source lacks. Correct it.")
            return found or written

        match_on = job.match_on if isinstance(job.match_on, dict) else dict.fromkeys(tables, job.match_on)
        delphix = self.delphix
        schema = self._given(job.target_schema) or (delphix.TargetSchemaName if delphix else "")
        if "." in schema:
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
