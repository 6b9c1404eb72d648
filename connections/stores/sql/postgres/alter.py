"""The statements that alter a followed target's tables and partitions."""

from collections.abc import Iterator

from connections.stores.sql.alter import Alteration
from connections.stores.sql.postgres.quoting import quote, quoted_table
from connections.stores.sql.postgres.server import PostgresSession

_PARTITIONS = """
SELECT t.relid::text AS name, t.parentrelid::text AS parent, pg_get_expr(c.relpartbound, c.oid) AS bound,
    coalesce(' PARTITION BY ' || pg_get_partkeydef(c.oid), '') AS key
FROM pg_partition_tree(to_regclass(%s)) t JOIN pg_class c ON c.oid = t.relid WHERE t.level > 0 ORDER BY t.level
"""
_UNIQUE = """
SELECT format(CASE WHEN k.oid IS NULL THEN 'DROP INDEX %%2$s' ELSE 'ALTER TABLE %%1$s DROP CONSTRAINT %%3$I' END,
    indrelid::regclass, indexrelid::regclass, conname) AS dropping,
    ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = indrelid AND attnum = ANY (indkey)) AS columns
FROM pg_index LEFT JOIN pg_constraint k ON conindid = indexrelid AND contype IN ('p', 'u')
WHERE indrelid = %s::regclass AND indisunique
"""


def altering(session: PostgresSession, change: Alteration) -> Iterator[str]:
    """Yield the statements for a table that is empty. Altering its parent may have added or dropped its columns."""
    table = quoted_table(change.one.name)
    if change.lost_keys:
        indexes = session.execute(_UNIQUE, [table]).fetchall()
        yield from (index.dropping for index in indexes if set(index.columns) in change.lost_keys)
    yield from (f"ALTER TABLE {table} {clause}" for clause in _clauses(change))


def _clauses(change: Alteration) -> Iterator[str]:
    kinds = {column.name: column.kind for column in change.present.columns}
    yield from (f"DROP IF EXISTS {quote(name)}" for name in sorted(change.dropped))
    yield from (f"ADD IF NOT EXISTS {quote(column.name)} {column.type}" for column in change.added)
    for column in change.retyped:
        if kinds[column.name] != column.kind:
            yield f"ALTER {quote(column.name)} DROP DEFAULT"
        yield f"ALTER {quote(column.name)} TYPE {column.type} USING NULL"
    yield from (f"ALTER {quote(column.name)} DROP NOT NULL" for column in change.loosened)
    yield from (f"ADD {key}" for key in change.new_keys)


def repartitioning(source: PostgresSession, target: PostgresSession, table: str, *, may_drop: bool) -> Iterator[str]:
    """Yield the statements that give the target's table the source's partitions."""
    wanted = source.execute(_PARTITIONS, [quoted_table(table)]).fetchall()
    present = target.execute(_PARTITIONS, [quoted_table(table)]).fetchall()
    dropped = [partition for partition in present if may_drop and partition not in wanted]
    yield from (f"DROP TABLE IF EXISTS {partition.name}" for partition in dropped)
    names = {partition.name for partition in present if partition not in dropped}
    yield from (
        f"CREATE TABLE {p.name} PARTITION OF {p.parent} {p.bound}{p.key}" for p in wanted if p.name not in names
    )
