"""Reads tables, columns and keys from the system catalogues."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from psycopg import sql

from connections.catalogue import Column, ForeignKey, Table, UniqueKey
from connections.stores.sql.postgres.catalogue.objects import USER_SCHEMA
from connections.stores.sql.postgres.server import PostgresSession
from masking.columns import ColumnKind, ColumnType

_RELATIONS = f"""
SELECT c.oid, n.nspname AS schema, c.relname AS name, c.relkind::text AS kind, greatest(c.reltuples, 0) AS rows,
    coalesce(pg_partition_root(c.oid)::oid, c.oid) AS root, row_security_active(c.oid) AS hides_rows,
    has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT') AS is_readable,
    c.relpersistence = 'u' AND pg_is_in_recovery() AS is_absent
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE (c.relkind IN ('r', 'p') OR c.relkind = 'f' AND c.relispartition) AND {USER_SCHEMA}
  AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = c.tableoid AND objid = c.oid AND deptype = 'e')
ORDER BY c.relispartition, n.nspname, c.relname
"""

_COLUMNS = """
WITH RECURSIVE base (oid, type, typmod, not_null, arrays) AS (
    SELECT oid, oid, -1, false, 0 FROM pg_type
    UNION ALL
    SELECT b.oid, CASE WHEN t.typtype = 'd' THEN t.typbasetype ELSE t.typelem END, greatest(b.typmod, t.typtypmod),
        b.not_null OR t.typnotnull AND b.arrays = 0, b.arrays + (t.typtype <> 'd')::int
    FROM base b JOIN pg_type t ON t.oid = b.type AND (t.typtype = 'd' OR t.typoutput = 'array_out'::regproc)
)
SELECT a.attrelid AS relation, a.attnum AS number, a.attname AS name, format_type(a.atttypid, a.atttypmod) AS type,
    t.typname AS base, t.typcategory::text AS category, greatest(a.atttypmod, b.typmod) AS typmod, b.arrays,
    a.attnotnull OR b.not_null AS not_null, CASE WHEN a.attgenerated <> '' THEN d.adbin::text END AS generation,
    CASE WHEN a.attinhcount > 0 THEN ARRAY(
        SELECT i.inhparent FROM pg_inherits i JOIN pg_attribute p ON p.attrelid = i.inhparent AND p.attname = a.attname
        WHERE i.inhrelid = a.attrelid ORDER BY i.inhseqno) END AS parents
FROM pg_attribute a JOIN base b ON b.oid = a.atttypid
JOIN pg_type t ON t.oid = b.type AND t.typtype <> 'd' AND t.typoutput <> 'array_out'::regproc
LEFT JOIN pg_attrdef d ON d.adrelid = a.attrelid AND d.adnum = a.attnum
WHERE a.attrelid = ANY (%s::oid[]) AND a.attnum > 0 AND NOT a.attisdropped ORDER BY 1, 2
"""

_UNIQUE_KEYS = """
SELECT indrelid AS relation, (indkey::int2[])[0:indnkeyatts - 1] AS numbers, indexprs::text AS expressions,
    indisprimary AS is_primary, indpred IS NOT NULL AS is_partial,
    pg_get_indexdef(indexrelid) NOT LIKE '%% NULLS NOT DISTINCT%%' AS nulls_distinct
FROM pg_index WHERE indisunique AND indisvalid AND indrelid = ANY (%s::oid[])
"""

_FOREIGN_KEYS = """
SELECT conrelid AS relation, conkey AS numbers, confrelid AS parent, confkey AS parent_numbers
FROM pg_constraint WHERE contype = 'f' AND conparentid = 0
"""

_KINDS = {
    **dict.fromkeys(["int2", "int4", "int8"], ColumnKind.INTEGER),
    **dict.fromkeys(["date", "timestamp", "timestamptz"], ColumnKind.DATE),
    **dict.fromkeys(["xml", "tsvector", "tsquery", "hstore", "ltree"], ColumnKind.DOCUMENT),
    **dict.fromkeys(["json", "jsonb"], ColumnKind.JSON),
    **dict.fromkeys(["float4", "float8"], ColumnKind.FLOAT),
    "bool": ColumnKind.BOOLEAN,
    "inet": ColumnKind.IP_ADDRESS,
    "numeric": ColumnKind.DECIMAL,
    "uuid": ColumnKind.UUID,
}
_KINDS_BY_CATEGORY = {"S": ColumnKind.TEXT, "A": ColumnKind.DOCUMENT, "C": ColumnKind.DOCUMENT}


@dataclass
class Relation:
    """A table with its partitions, which are ruled and loaded through it."""

    members: list[Any]
    base_types: dict[str, str] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return f"{self.members[0].schema}.{self.members[0].name}"

    @property
    def identifier(self) -> sql.Identifier:
        return sql.Identifier(self.members[0].schema, self.members[0].name)

    @property
    def is_partitioned(self) -> bool:
        return bool(self.members[0].kind == "p")

    @property
    def own_rows(self) -> sql.Composable:
        """The table for a FROM clause, without the rows of tables that inherit from it."""
        return self.identifier if self.is_partitioned else sql.SQL("ONLY {}").format(self.identifier)


def read_relations(session: PostgresSession) -> list[Relation]:
    members = defaultdict(list)
    for row in session.execute(_RELATIONS):
        members[row.root].append(row)
    return [Relation(rows) for root, rows in members.items() if rows[0].oid == root]


def _type_of(row: Any) -> ColumnType:
    if row.arrays > 1:
        return ColumnType(kind=ColumnKind.DOCUMENT)
    sizes: dict[str, Any] = {}
    if row.base in ("varchar", "bpchar") and row.typmod > 4:
        sizes = {"max_length": row.typmod - 4}
    elif row.base == "numeric" and row.typmod > 4:
        precision = (row.typmod - 4) >> 16
        scale = (((row.typmod - 4) & 0x7FF) ^ 1024) - 1024
        sizes = {"scale": scale, "limit": 10.0 ** min(precision - scale, 300)}
    elif row.base in ("int2", "int4", "int8"):
        sizes = {"scale": 0, "limit": 2.0 ** (8 * int(row.base[-1]) - 1)}
    kind = _KINDS.get(row.base) or _KINDS_BY_CATEGORY.get(row.category, ColumnKind.OTHER)
    return ColumnType(kind=kind, is_array=bool(row.arrays), **sizes)


def read_tables(session: PostgresSession, relations: list[Relation]) -> list[Table]:
    """Read the relations' columns and keys, and note each column's base type on its relation."""
    owner = {member.oid: relation for relation in relations for member in relation.members}
    rows = session.execute(_COLUMNS, [list(owner)]).fetchall()
    names = {(row.relation, row.number): row.name for row in rows}

    def named(oid: int, numbers: list[int], expression: str | None = None) -> tuple[str, ...]:
        read = [*numbers, *map(int, re.findall(r":varattno (\d+)", expression or ""))]
        return tuple(names[oid, number] for number in dict.fromkeys(read) if number > 0)

    columns = defaultdict(list)
    unique_keys = defaultdict(set)
    foreign_keys = defaultdict(set)
    not_null = {(owner[row.relation].name, row.name) for row in rows if row.not_null}
    for row in rows:
        relation = owner[row.relation]
        if relation.members[0].oid == row.relation:
            relation.base_types[row.name] = row.base + "[]" * row.arrays
            column = Column(
                name=row.name,
                type=row.type,
                **_type_of(row).model_dump(),
                nullable=(relation.name, row.name) not in not_null,
                generated_from=named(row.relation, [], row.generation) if row.generation else None,
                inherited_from=tuple(owner[parent].name for parent in row.parents or () if parent in owner),
            )
            columns[relation.name].append(column)
    for row in session.execute(_UNIQUE_KEYS, [list(owner)]):
        key = UniqueKey(
            columns=named(row.relation, row.numbers, row.expressions),
            primary=row.is_primary,
            nulls_distinct=row.nulls_distinct,
            partial=row.is_partial,
        )
        unique_keys[owner[row.relation].name].add(key)
    for row in session.execute(_FOREIGN_KEYS):
        if row.relation in owner and row.parent in owner:
            reference = ForeignKey(
                columns=named(row.relation, row.numbers),
                parent=owner[row.parent].name,
                parent_columns=named(row.parent, row.parent_numbers),
            )
            foreign_keys[owner[row.relation].name].add(reference)
    return [
        Table(
            name=relation.name,
            columns=tuple(columns[relation.name]),
            unique_keys=tuple(sorted(unique_keys[relation.name], key=repr)),
            foreign_keys=tuple(sorted(foreign_keys[relation.name], key=repr)),
        )
        for relation in relations
    ]
