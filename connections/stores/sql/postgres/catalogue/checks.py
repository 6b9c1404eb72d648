"""A table's CHECK constraints, its domains' and its partitions' bounds, and whether given rows would pass them."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import polars as pl
import psycopg
from psycopg import sql

from connections.catalogue import Table, TableCheck
from connections.stores.sql.postgres.catalogue.tables import Relation
from connections.stores.sql.postgres.server import PostgresSession

# One that is NOT VALID is added after the rows, so they need not pass it.
_CONSTRAINTS = """
SELECT k.conrelid AS relation, k.conname AS name, pg_get_expr(k.conbin, k.conrelid) AS condition,
    CASE WHEN c.relispartition THEN pg_get_partition_constraintdef(c.oid) END AS bound,
    ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = c.oid AND attnum = ANY (k.conkey) ORDER BY attnum)
        AS columns
FROM pg_constraint k JOIN pg_class c ON c.oid = k.conrelid
WHERE k.contype = 'c' AND k.convalidated AND c.oid = ANY (%s::oid[]) AND NOT (c.relispartition AND k.coninhcount > 0)
ORDER BY 2, 1
"""
_DOMAINS = """
WITH RECURSIVE checked (type, name) AS (
    SELECT contypid, conname FROM pg_constraint WHERE contype = 'c' AND contypid <> 0 AND convalidated
    UNION
    SELECT t.oid, c.name FROM checked c JOIN pg_type t ON c.type IN (t.typbasetype, t.typelem)
)
SELECT a.attrelid AS relation, a.attname AS column, min(c.name::text) AS name
FROM pg_attribute a JOIN checked c ON c.type = a.atttypid
WHERE a.attrelid = ANY (%s::oid[]) AND NOT a.attisdropped GROUP BY 1, 2 ORDER BY 1, 2
"""
_PARTITION_COLUMNS = r"""
SELECT pg_partition_root(partrelid)::oid AS relation, a.attname AS name FROM pg_partitioned_table
JOIN pg_attribute a ON a.attrelid = partrelid
    AND (a.attnum = ANY (partattrs) OR partexprs::text ~ (':varattno ' || a.attnum || ' '))
ORDER BY 2
"""
_BOUNDS = """
SELECT pg_partition_root(oid)::oid AS relation, coalesce(pg_get_partition_constraintdef(oid), 'true') AS bound
FROM pg_class WHERE relispartition AND relkind = 'r' AND oid = ANY (%s::oid[])
"""
_CHECK_VIOLATION = "23514"
# The condition itself failed on a value, as it would during a load. Two codes are about encodings instead.
_RAISED_BY_A_VALUE = re.compile(r"22(?!021|P05)|P0")


@dataclass(frozen=True)
class CheckExpression:
    check: TableCheck
    expression: str | None
    """A domain's check has no expression, since the cast to the column's type tests it."""


def read_conditions(session: PostgresSession, relations: Sequence[Relation]) -> dict[str, list[CheckExpression]]:
    owners = {member.oid: relation.name for relation in relations for member in relation.members}
    roots = [relation.members[0].oid for relation in relations]
    keys: dict[str, list[str]] = defaultdict(list)
    for row in session.execute(_PARTITION_COLUMNS):
        if row.relation in owners:
            keys[owners[row.relation]].append(row.name)

    found: dict[str, list[CheckExpression]] = defaultdict(list)

    def add(table: str, name: str, columns: Sequence[str], expression: str | None) -> None:
        check = TableCheck(name=name, columns=tuple(dict.fromkeys(columns)))
        found[table].append(CheckExpression(check, expression))

    for row in session.execute(_CONSTRAINTS, [list(owners)]):
        table = owners[row.relation]
        if row.bound:
            add(table, row.name, row.columns + keys[table], f"({row.bound}) IS NOT TRUE OR ({row.condition})")
        elif row.columns:
            add(table, row.name, row.columns, row.condition)
    for row in session.execute(_DOMAINS, [roots]):
        add(owners[row.relation], row.name, [row.column], None)
    bounds: dict[str, list[str]] = defaultdict(list)
    for row in session.execute(_BOUNDS, [list(owners)]):
        bounds[owners[row.relation]].append(f"({row.bound})")
    for table, alternatives in bounds.items():
        add(table, "partition bounds", keys[table], f"({' OR '.join(alternatives)}) IS TRUE")
    return dict(found)


def broken(
    session: PostgresSession, table: Table, conditions: Sequence[CheckExpression], rows: Mapping[str, pl.Series]
) -> Iterator[TableCheck]:
    for condition in conditions:
        if set(condition.check.columns) <= rows.keys() and _is_broken(session, table, condition, rows):
            yield condition.check


def _is_broken(
    session: PostgresSession, table: Table, condition: CheckExpression, rows: Mapping[str, pl.Series]
) -> bool:
    values = [rows[name].to_list() for name in condition.check.columns]
    try:
        # A savepoint, so that an error leaves the snapshot usable.
        with session.transaction(force_rollback=True), psycopg.RawCursor(session) as cursor:
            session.execute("SET LOCAL search_path TO DEFAULT")  # which the check's functions may expect
            [(count,)] = cursor.execute(_query(table, condition), values).fetchall()
    except psycopg.Error as error:
        if session.broken or not error.sqlstate:
            raise
        if error.sqlstate == _CHECK_VIOLATION:
            return condition.expression is None
        return bool(_RAISED_BY_A_VALUE.match(error.sqlstate))
    return condition.expression is not None and count > 0


def _query(table: Table, condition: CheckExpression) -> sql.Composed:
    types = {column.name: column.type for column in table.columns}
    names = condition.check.columns
    typed = sql.SQL(", ").join(
        sql.SQL("unnest(${}::text[])::{} AS {}").format(number, sql.SQL(types[name]), sql.Identifier(name))
        for number, name in enumerate(names, 1)
    )
    if condition.expression is None:
        return sql.SQL("SELECT count({}) FROM (SELECT {}) given").format(sql.Identifier(names[0]), typed)
    return sql.SQL("SELECT count(*) FROM (SELECT {}) given WHERE NOT ({})").format(typed, sql.SQL(condition.expression))
