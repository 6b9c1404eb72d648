"""Alters a followed target's tables to what their source has become."""

from collections.abc import Iterator, Mapping, Sequence

from connections.catalogue import Table
from connections.names import Names
from connections.stores.loading import Load, Loading
from connections.stores.mapping import Mapped
from connections.stores.reading import Reader
from connections.stores.sql.keys import unique_clauses
from connections.stores.sql.postgres.catalogue.tables import read_relations, read_tables
from connections.stores.sql.postgres.dialect import PostgresDialect
from connections.stores.sql.postgres.quoting import quote, quoted_table
from connections.stores.sql.postgres.reader import PostgresReader
from connections.stores.sql.postgres.server import Session
from connections.stores.sql.postgres.table_assessment import assess_tables, create_table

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


def reshape(
    session: Session, reader: Reader, loading: Loading, emptied: Sequence[Table], before: Mapping[str, Table]
) -> None:
    relations = {relation.name: relation for relation in read_relations(session)}
    present = {table.name: table for table in read_tables(session, list(relations.values()))}
    as_new = assess_tables(session, reader.catalogue, loading.model_copy(update={"load": Load.CREATE})).mapped
    for one in (one for one in as_new if one.source.name in before):
        _spell_as_there(one, before[one.source.name], present)
    # A parent's new columns reach its heirs, so it goes first.
    mapped = sorted(
        (one for one in as_new if one.source in emptied),
        key=lambda one: any(c.inherited_from for c in one.source.columns),
    )

    def run(statements: Iterator[str]) -> None:
        for statement in statements:
            session.execute(statement.encode())

    run(f"DELETE FROM {relations[one.name].own_rows.as_string()}" for one in mapped if one.name in present)
    for one in mapped:
        old = before.get(one.source.name)
        if one.name not in present:
            create_table(session, one, one.name)
        elif old:
            run(_altered(session, one, old, present[one.name], loading.column_map.get(old.name, {})))
        new_keys = tuple(key for key in one.source.unique_keys if not old or key not in old.unique_keys)
        keyed = Mapped(one.source.model_copy(update={"unique_keys": new_keys}), one.name, True, one.pairs)
        had = {frozenset(key.columns) for key in present[one.name].unique_keys} if one.name in present else set()
        if not {frozenset(keyed.renamed(key.columns) or ()) for key in new_keys} & had:
            run(
                f"ALTER TABLE {quoted_table(one.name)} ADD {key}"
                for key in unique_clauses(PostgresDialect(session), keyed)
            )
    if isinstance(reader, PostgresReader) and not loading.renames:
        for one in as_new:
            if one.name in relations and relations[one.name].is_partitioned:
                run(_repartitioned(reader.session, session, one.name, may_drop=one.source in emptied))


def _spell_as_there(one: Mapped, old: Table, present: Mapping[str, Table]) -> None:
    """What was loaded into a table that existed may have found it, and its columns, in another letter case."""
    if name := Names(present, ignore_case=True).find(one.name):
        one.name, theirs = name, Names((column.name for column in present[name].columns), ignore_case=True)
        for source in one.pairs.keys() & {column.name for column in old.columns}:
            column = one.pairs[source]
            one.pairs[source] = column.model_copy(update={"name": theirs.find(column.name) or column.name})


def _altered(
    session: Session, one: Mapped, old: Table, target: Table, renamed: Mapping[str, str | None]
) -> Iterator[str]:
    altering, has = f"ALTER TABLE {quoted_table(one.name)}", {column.name: column for column in target.columns}
    was = {column.name: column for column in old.columns}
    lost = [
        {renamed.get(name, name) for name in key.columns}
        for key in old.unique_keys
        if key not in one.source.unique_keys
    ]
    yield from (
        row.dropping
        for row in session.execute(_UNIQUE, [quoted_table(one.name)]).fetchall()
        if set(row.columns) in lost
    )
    gone = was.keys() - {column.name for column in one.source.columns}
    yield from (f"{altering} DROP IF EXISTS {quote(to)}" for name in sorted(gone) if (to := renamed.get(name, name)))
    for source in one.source.stored_columns:
        if not (column := one.pairs.get(source.name)):
            continue
        name, found = quote(column.name), has.get(column.name)
        if not found:
            yield f"{altering} ADD IF NOT EXISTS {name} {column.type}"
            continue
        if source.name in was and was[source.name].type != source.type and not found.inherited_from:
            if found.kind != column.kind:
                yield f"{altering} ALTER {name} DROP DEFAULT"
            yield f"{altering} ALTER {name} TYPE {column.type} USING NULL"
        if column.nullable and not found.nullable:
            yield f"{altering} ALTER {name} DROP NOT NULL"


def _repartitioned(source: Session, target: Session, table: str, *, may_drop: bool) -> Iterator[str]:
    wanted, present = (session.execute(_PARTITIONS, [quoted_table(table)]).fetchall() for session in (source, target))
    dropped = [partition for partition in present if may_drop and partition not in wanted]
    yield from (f"DROP TABLE IF EXISTS {partition.name}" for partition in dropped)
    names = {partition.name for partition in present if partition not in dropped}
    yield from (
        f"CREATE TABLE {p.name} PARTITION OF {p.parent} {p.bound}{p.key}" for p in wanted if p.name not in names
    )
