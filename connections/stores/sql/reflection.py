"""Reads tables, columns and keys through SQLAlchemy."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import sqlalchemy as sa

from connections.catalogue import Column, Counters, ForeignKey, Table, UniqueKey
from connections.names import Names
from connections.stores.mapping import Present
from connections.stores.sql.alchemy import AlchemyConnection
from connections.stores.sql.definitions import Definition, SchemaDefinitions, words_of
from connections.stores.sql.types import column_type
from masking.columns import ColumnType

FOLLOWING_ACTIONS = ("CASCADE", "SET NULL", "SET DEFAULT")


class DeclaredColumn(NamedTuple):
    """A column as its database describes it."""

    name: str
    type: str
    nullable: bool
    has_default: bool = False
    generation: str | None = None
    """SQL that names the columns from which it is computed."""


class Reflection(AlchemyConnection):
    """The part of a session that says what the database holds."""

    def table_names(self) -> list[str]:
        inspector = sa.inspect(self.connection)
        if not self.default_schema:
            return sorted(inspector.get_table_names(self.owner))
        schemas = (name for name in inspector.get_schema_names() if name.lower() not in ("sys", "information_schema"))
        return sorted(f"{schema}.{name}" for schema in schemas for name in inspector.get_table_names(schema))

    def users_tables(self) -> list[str]:
        return [name for name in self.table_names() if not self.is_maskgovs(name)]

    def columns(self, inspector: sa.Inspector, name: str) -> list[DeclaredColumn]:
        schema, own = self.split(name)
        return [
            DeclaredColumn(
                name=str(found["name"]),
                type=self.spelling(found),
                nullable=found["nullable"],
                has_default=found["default"] is not None or "identity" in found,
                generation=found["computed"]["sqltext"] if "computed" in found else None,
            )
            for found in inspector.get_columns(own, schema)
        ]

    def unique_keys(self, inspector: sa.Inspector, name: str) -> list[UniqueKey]:
        schema, own = self.split(name)
        primary = tuple(inspector.get_pk_constraint(own, schema)["constrained_columns"])
        keys = [UniqueKey(columns=primary, primary=True)] if primary else []
        for index in inspector.get_indexes(own, schema):
            if not index["unique"]:
                continue
            names = index["column_names"]
            options = index.get("dialect_options", {})
            is_partial = None in names or any(key.endswith("_where") and options[key] is not None for key in options)
            keys.append(UniqueKey(columns=tuple(filter(None, names)), partial=is_partial))
        with suppress(NotImplementedError):
            keys += [UniqueKey(columns=tuple(k["column_names"])) for k in inspector.get_unique_constraints(own, schema)]
        return keys

    def following_updates(self, name: str) -> set[frozenset[str]]:
        """Return the columns, in lower case, of each foreign key that changes the table when its parent's key does."""
        schema, own = self.split(name)
        return {
            frozenset(column.lower() for column in key["constrained_columns"])
            for key in sa.inspect(self.connection).get_foreign_keys(own, schema)
            if key.get("options", {}).get("onupdate", "").upper() in FOLLOWING_ACTIONS
        }

    def spelling(self, column: Any) -> str:
        """Return the type of a column that SQLAlchemy has reflected, as the database spells it."""
        is_known = not isinstance(column["type"], sa.types.NullType)
        return str(column["type"].compile(self.connection.dialect)) if is_known else "unknown"

    def column_type(self, spelling: str) -> ColumnType:
        return column_type(spelling)

    @abstractmethod
    def row_estimates(self, names: Sequence[str]) -> dict[str, int]: ...

    def counters(self, tables: Iterable[Table]) -> Counters:
        return {}

    def code_pages(self) -> dict[tuple[str, str], str]:
        """Return the Python codec of each column that cannot hold all of Unicode, by table and column."""
        return {}

    def schema(self, tables: Sequence[Table], left_out: Sequence[str]) -> SchemaDefinitions:
        return SchemaDefinitions()

    @abstractmethod
    def definitions(self) -> list[Definition]:
        """Read the views and triggers at least."""

    def triggers(self) -> Sequence[tuple[str, str]]:
        """Return each trigger's name and table."""
        return [(one.name, one.table) for one in self.definitions() if one.kind == "trigger"]


def read_tables(session: Reflection, names: Iterable[str], everything: Sequence[str]) -> dict[str, Present]:
    """Read the tables in `names`. Their foreign keys may refer to any table in `everything`."""
    inspector = sa.inspect(session.connection)
    parents = Names(everything, ignore_case=True)
    declared = {name: session.columns(inspector, name) for name in names}

    def spelt(written: Iterable[str], table: str) -> tuple[str, ...]:
        """A key may name its columns in another letter case."""
        if table not in declared:
            declared[table] = session.columns(inspector, table)
        own = Names((found.name for found in declared[table]), ignore_case=True)
        return tuple(own.find(name) or name for name in written)

    def foreign_keys(name: str) -> Iterator[ForeignKey]:
        schema, own = session.split(name)
        for key in inspector.get_foreign_keys(own, schema):
            home = key["referred_schema"] or session.default_schema
            written = key["referred_table"]
            if home and home != session.owner:
                written = f"{home}.{written}"
            theirs = tuple(key["referred_columns"])
            if parent := parents.find(written):
                primary = (k.columns for k in session.unique_keys(inspector, parent) if k.primary)
                theirs = spelt(theirs, parent) or next(primary, ())
            ours = spelt(key["constrained_columns"], name)
            if len(theirs) == len(ours):
                yield ForeignKey(columns=ours, parent=parent or written, parent_columns=theirs)

    tables = {}
    for name, found in list(declared.items()):
        table = Table(
            name=name,
            columns=tuple(_column(session, one, found) for one in found),
            unique_keys=tuple(sorted(set(session.unique_keys(inspector, name)), key=repr)),
            foreign_keys=tuple(sorted(set(foreign_keys(name)), key=repr)),
        )
        tables[name] = Present(table, frozenset(one.name for one in found if one.has_default))
    return tables


def _column(session: Reflection, one: DeclaredColumn, others: Sequence[DeclaredColumn]) -> Column:
    read = words_of(one.generation or "") - {one.name.lower()}
    return Column(
        name=one.name,
        type=one.type,
        nullable=one.nullable,
        generated_from=None if one.generation is None else tuple(c.name for c in others if c.name.lower() in read),
        **session.column_type(one.type).model_dump(),
    )
