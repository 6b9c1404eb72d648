"""Reads tables, columns and keys through SQLAlchemy."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

import sqlalchemy as sa

from connections.catalogue import Column, ForeignKey, Table, UniqueKey
from connections.names import Names
from connections.stores.mapping import Present
from connections.stores.sql.definitions import words_of

if TYPE_CHECKING:
    from connections.stores.sql.session import Session


class Declared(NamedTuple):
    name: str
    type: str
    nullable: bool
    has_default: bool = False
    generation: str | None = None
    """SQL that names the columns from which it is computed."""


def table_names(session: "Session") -> list[str]:
    inspector = sa.inspect(session.connection)
    if not session.default_schema:
        return sorted(inspector.get_table_names(session.owner))
    schemas = (name for name in inspector.get_schema_names() if name.lower() not in ("sys", "information_schema"))
    return sorted(f"{schema}.{name}" for schema in schemas for name in inspector.get_table_names(schema))


def columns(session: "Session", inspector: sa.Inspector, name: str) -> list[Declared]:
    schema, own = session.split(name)
    return [
        Declared(
            str(found["name"]),
            session.spelling(found),
            found["nullable"],
            found["default"] is not None or "identity" in found,
            found["computed"]["sqltext"] if "computed" in found else None,
        )
        for found in inspector.get_columns(own, schema)
    ]


def unique_keys(session: "Session", inspector: sa.Inspector, name: str) -> list[UniqueKey]:
    schema, own = session.split(name)
    primary = tuple(inspector.get_pk_constraint(own, schema)["constrained_columns"])
    keys = [UniqueKey(columns=primary, primary=True)] if primary else []
    for index in inspector.get_indexes(own, schema):
        if index["unique"]:
            names, options = index["column_names"], index.get("dialect_options", {})
            is_partial = None in names or any(key.endswith("_where") and options[key] is not None for key in options)
            keys.append(UniqueKey(columns=tuple(filter(None, names)), partial=is_partial))
    with suppress(NotImplementedError):
        keys += [UniqueKey(columns=tuple(k["column_names"])) for k in inspector.get_unique_constraints(own, schema)]
    return keys


def read_tables(session: "Session", names: Iterable[str], everything: Sequence[str]) -> dict[str, Present]:
    inspector, parents = sa.inspect(session.connection), Names(everything, ignore_case=True)

    def spelt(written: Iterable[str], table: str) -> tuple[str, ...]:
        """A key may name its columns in another letter case."""
        if table not in declared:
            declared[table] = session.columns(inspector, table)
        own = Names((found.name for found in declared[table]), ignore_case=True)
        return tuple(own.find(name) or name for name in written)

    def foreign_keys(name: str) -> Iterable[ForeignKey]:
        schema, own = session.split(name)
        for key in inspector.get_foreign_keys(own, schema):
            home, written = key["referred_schema"] or session.default_schema, key["referred_table"]
            written = f"{home}.{written}" if home and home != session.owner else written
            theirs = tuple(key["referred_columns"])
            if parent := parents.find(written):
                primary = (k.columns for k in session.unique_keys(inspector, parent) if k.primary)
                theirs = spelt(theirs, parent) or next(primary, ())
            if len(theirs) == len(ours := spelt(key["constrained_columns"], name)):
                yield ForeignKey(columns=ours, parent=parent or written, parent_columns=theirs)

    declared, tables = {name: session.columns(inspector, name) for name in names}, {}
    for name, found in list(declared.items()):
        table = Table(
            name=name,
            columns=tuple(_column(session, one, found) for one in found),
            unique_keys=tuple(sorted(set(session.unique_keys(inspector, name)), key=repr)),
            foreign_keys=tuple(sorted(set(foreign_keys(name)), key=repr)),
        )
        tables[name] = Present(table, frozenset(one.name for one in found if one.has_default))
    return tables


def _column(session: "Session", one: Declared, others: Sequence[Declared]) -> Column:
    read = words_of(one.generation or "") - {one.name.lower()}
    return Column(
        name=one.name,
        type=one.type,
        nullable=one.nullable,
        generated_from=None if one.generation is None else tuple(c.name for c in others if c.name.lower() in read),
        **session.column_type(one.type).model_dump(),
    )
