"""The dialect of standard SQL, on a connection through SQLAlchemy. Each database overrides what differs."""

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import polars as pl
import sqlalchemy as sa

from connections.catalogue import Column
from connections.stores.loading import Load
from connections.stores.mapping import Present
from connections.stores.portable import Family, Portable
from connections.stores.sql.cells import bytes_of
from connections.stores.sql.definitions import Definition, words_of
from connections.stores.sql.dialect import Dialect
from connections.stores.sql.fetching import Fetching
from connections.stores.sql.merging import Merge
from connections.stores.sql.reflection import Reflection, read_tables
from connections.stores.sql.table_plan import InboundKey, TablePlan
from masking.columns import ColumnKind

_EVENTS = {
    Load.TRUNCATE: {"insert", "delete"},
    Load.APPEND: {"insert"},
    Load.UPSERT: {"insert", "update"},
    Load.UPDATE: {"update"},
}


class SqlSession(Reflection, Fetching, Dialect):
    insert_into: ClassVar[str] = "INSERT INTO"
    ending: ClassVar[str] = ""
    """What a statement such as MERGE must end in."""

    # Inspecting the target

    def present_tables(self) -> dict[str, Present]:
        names = self.users_tables()
        return read_tables(self, names, names)

    def new_column(self, like: Column, *, is_native: bool, is_keyed: bool) -> Column:
        spelling = like.type if is_native else self.types.type_for(like, is_keyed=is_keyed)
        return Column(name=like.name, type=spelling, **self.column_type(spelling).model_dump())

    def dependants(self, plan: TablePlan) -> list[str]:
        """These databases keep no list of what a view reads, so the words of its definition decide."""
        replaced = set(plan.replaced.values())
        going = {name.lower() for name in replaced}
        gone = {self.split(name)[1] for name in going}
        gone |= {one.name.lower() for one in plan.replaced_definitions if one.kind == "view"}
        children = [
            f"table {name}"
            for name, table in plan.present.items()
            if name.lower() not in going and any(key.parent in replaced for key in table.foreign_keys)
        ]
        views = [
            str(one)
            for one in plan.definitions
            if one.kind in ("view", "virtual table") and one not in plan.replaced_definitions
            if gone & (words_of(one.sql, qualified=bool(self.default_schema)) | {one.table.lower()})
        ]
        return children + views

    def inbound_keys(self, plan: TablePlan) -> Iterator[InboundKey]:
        loaded = {one.name for one in plan.existing}
        for name, table in plan.present.items():
            keys = [key for key in table.foreign_keys if key.parent in loaded]
            if name in loaded or not keys:
                continue
            following = self.following_updates(name) if plan.load.matches_rows else set()
            for key in keys:
                follows = frozenset(column.lower() for column in key.columns) in following
                yield InboundKey(name, key.parent, key.parent_columns, follows)

    def fired_triggers(self, plan: TablePlan) -> list[str]:
        loaded = {one.name.lower() for one in plan.existing}
        return sorted(
            f"{one.name} on {one.table}"
            for one in plan.definitions
            if one.kind == "trigger" and one.table.lower() in loaded
            if not one.sql or one.uses & _EVENTS[plan.load]
        )

    def stream_triggers(self) -> list[tuple[str, str]]:
        """No session of these databases can hold a trigger back."""
        return [(table, f"DROP TRIGGER {self.quote(name)};") for name, table in self.triggers()]

    # Creating and dropping

    def has_table(self, name: str) -> bool:
        return name in self.table_names()

    def drop_table(self, name: str) -> None:
        self.run(f"DROP TABLE {self.table(name)}")

    def creating(self, definition: Definition) -> list[str]:
        """Return the statements that create the object, and fill it if it is an index of rows."""
        return [definition.sql]

    def create(self, definition: Definition) -> None:
        for statement in self.creating(definition):
            self.run(statement)

    def drop(self, definition: Definition) -> None:
        self.run(f"DROP {definition.kind.split()[-1].upper()} IF EXISTS {self.table(definition.name)}")

    # Rows

    def encode(self, values: pl.Series, column: Column, originals: pl.Series | None = None) -> pl.Series:
        return values.replace({"t": "1", "f": "0"}) if column.kind == ColumnKind.BOOLEAN else values

    def parameters(self, cells: pl.Series, column: Column) -> list[Any]:
        """Return cells as the values that the driver takes."""
        return (bytes_of(cells) if Portable.of(column).family == Family.BINARY else cells).to_list()

    def insert(self, name: str, columns: Sequence[Column], batch: pl.DataFrame) -> None:
        keys = [f"maskgov_{key}" for key in batch.columns]
        values: dict[str, Any] = {c.name: sa.bindparam(key) for c, key in zip(columns, keys, strict=True)}
        statement = self.clause(name, list(values)).insert().values(values)
        rows = zip(*map(self.parameters, batch.iter_columns(), columns), strict=True)
        self.connection.execute(statement, [dict(zip(keys, row, strict=True)) for row in rows])

    def insert_atomically(self, name: str, columns: Sequence[Column], batch: pl.DataFrame) -> None:
        with self.transaction():
            self.insert(name, columns, batch)

    def insert_statement(self, name: str, columns: Sequence[str], query: str) -> str:
        return f"{self.insert_into} {self.table(name)} ({self.quote_all(columns)}) {query}"

    def look_up(self, name: str, wanted: Sequence[str], column: str, value: str) -> pl.DataFrame:
        table = self.clause(name, [*wanted, column]).c
        rows = self.connection.execute(sa.select(*(table[one] for one in wanted)).where(table[column] == value))
        return pl.DataFrame(list(map(tuple, rows)), schema=dict.fromkeys(wanted, pl.String), orient="row")

    def change(self, statement: str) -> None:
        """Run a statement that stores values, none of which may be cut."""
        self.run(statement)

    # Staged rows

    def create_stage(self, merge: Merge) -> None:
        self.run(f"CREATE TABLE {merge.stage} AS SELECT {merge.columns} FROM {merge.target} WHERE 1 = 0")

    def merge(self, merges: Sequence[Merge]) -> list[int]:
        inserted = []
        for merge in merges:
            if merge.changed:
                self.change(self.update_statement(merge, merge.changed))
            inserted.append(self._insert_counting(merge) if merge.inserts else 0)
        return inserted

    def _insert_counting(self, merge: Merge) -> int:
        """A driver's own count may include rows that a trigger dropped."""
        before = self.count(merge.target)
        self.insert_staged(merge)
        return self.count(merge.target) - before

    def insert_staged(self, merge: Merge) -> None:
        self.change(self.insert_statement(merge.mapped.name, merge.mapped.columns, merge.new_rows))

    def update_statement(self, merge: Merge, changed: Sequence[str]) -> str:
        assignments = ", ".join(f"{name} = s.{name}" for name in changed)
        matched = f"USING {merge.stage} s ON ({merge.matching}) WHEN MATCHED THEN UPDATE SET {assignments}"
        return f"MERGE INTO {merge.target} t {matched}{self.ending}"
