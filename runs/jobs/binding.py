"""Works out what a job's settings say of a source's tables, whether the job is stored or only written in a policy."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from connections.catalogue import Catalogue
from connections.names import Names
from connections.stores.loading import Follow, Load, Loading
from rules.rule import EMPTY, WrittenTable
from runs.placeholders import parameter_in

if TYPE_CHECKING:
    from runs.jobs.spec import JobSpec
    from runs.models import Job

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
class BoundSettings:
    """This gives a job's settings with the values of its parameters."""

    job: "Job | JobSpec"
    values: dict[str, Any]
    """Some values may be missing while a request form is being filled in."""

    def _given(self, written: str) -> Any:
        name = parameter_in(written)
        return self.values.get(name, "") if name else written

    @property
    def tables(self) -> list[str]:
        given = map(self._given, self.job.tables)
        return [name for value in given for name in ([value] if isinstance(value, str) else value)]

    @property
    def target_schema(self) -> str:
        return str(self._given(self.job.target_schema))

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
        schema = self.target_schema
        if "." in schema:
            problems.append("The target's schema may not have a dot in its name.")
        return Loading(
            job=job.name,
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
            follow=None if job.follow is None else Follow.model_validate(job.follow),
            empty_tables=frozenset(empty_tables),
        )
