"""Keeps the labels of a followed target's enums like those of its source."""

from collections.abc import Collection, Iterator
from typing import Any

from psycopg import sql

from connections.stores.sql.postgres.errors import explaining
from connections.stores.sql.postgres.server import PostgresSession

# With the tables that hold each: directly, or inside domains, arrays, ranges and composite types.
_ENUMS = """
WITH RECURSIVE holder (enum, type) AS (
    SELECT DISTINCT enumtypid, enumtypid FROM pg_enum
    UNION
    SELECT h.enum, CASE d.classid WHEN 'pg_type'::regclass THEN d.objid ELSE c.reltype END
    FROM holder h JOIN pg_depend d ON d.refclassid = 'pg_type'::regclass AND d.refobjid = h.type
    LEFT JOIN pg_class c ON d.classid = 'pg_class'::regclass AND c.oid = d.objid
)
SELECT enumtypid::regtype::text AS name, array_agg(enumlabel::text ORDER BY enumsortorder) AS labels,
    array_agg(oid ORDER BY enumsortorder) AS oids,
    array_agg(oid || ':' || left(md5(enumlabel), 16) ORDER BY oid) AS marks,
    ARRAY(
        SELECT n.nspname || '.' || c.relname FROM holder h JOIN pg_class c ON c.reltype = h.type
        JOIN pg_namespace n ON n.oid = c.relnamespace
        WHERE h.enum = enumtypid AND c.relkind IN ('r', 'p') AND NOT c.relispartition) AS tables
FROM pg_enum GROUP BY enumtypid ORDER BY enumtypid
"""


def read_enums(session: PostgresSession) -> list[Any]:
    return session.execute(_ENUMS).fetchall()


def align_labels(
    source: PostgresSession, target: PostgresSession, followed: Collection[str], recopied: Collection[str]
) -> None:
    """Add and rename labels, and commit at once, since no transaction may use a label that it added itself.

    `recopied` has the tables that are about to be copied again, if their types are the copy's own.
    """
    present = {enum.name: enum.labels for enum in read_enums(target)}
    for enum in read_enums(source):
        tables = [table for table in enum.tables if table in followed]
        if not tables or present.get(enum.name, enum.labels) == enum.labels:
            continue
        labels = present[enum.name]
        may_rename = all(table in recopied for table in tables) and len(labels) <= len(enum.labels)
        renamed = _oldest(enum, len(labels)) if may_rename else labels
        with explaining(f"Giving the target's type {enum.name} the source's labels"), target.transaction():
            for change in (*_renamings(labels, renamed), *_additions(renamed, enum.labels)):
                target.execute(f"ALTER TYPE {enum.name} {change}".encode())


def _oldest(enum: Any, count: int) -> list[str]:
    """Labels are never dropped or reordered, so these are the ones that the target has, under today's names."""
    known = set(sorted(enum.oids)[:count])
    return [label for oid, label in zip(enum.oids, enum.labels, strict=True) if oid in known]


def _renamings(before: list[str], after: list[str]) -> Iterator[str]:
    """Each label goes through a temporary name, since two may have been swapped."""
    changed = [(old, new) for old, new in zip(before, after, strict=True) if old != new]
    for number, (old, _) in enumerate(changed):
        yield f"RENAME VALUE {sql.quote(old)} TO 'maskgov {number}'"
    for number, (_, new) in enumerate(changed):
        yield f"RENAME VALUE 'maskgov {number}' TO {sql.quote(new)}"


def _additions(present: list[str], wanted: list[str]) -> Iterator[str]:
    place = f"BEFORE {sql.quote(present[0])}"
    for label in wanted:
        if label not in present:
            yield f"ADD VALUE {sql.quote(label)} {place}"
        place = f"AFTER {sql.quote(label)}"
