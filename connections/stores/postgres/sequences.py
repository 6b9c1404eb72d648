"""Sets each sequence of the copy so that it gives only unused numbers."""

from collections import defaultdict
from typing import Any

from psycopg import sql

from connections.stores.postgres.server import Session, value_of

# The whole-number columns that own a sequence, or take their default from one.
_COLUMNS = """
WITH link (sequence, relation, number) AS (
    SELECT objid, refobjid, refobjsubid FROM pg_depend
    WHERE classid = 'pg_class'::regclass AND refclassid = classid AND deptype IN ('a', 'i')
    UNION
    SELECT d.refobjid, a.adrelid, a.adnum FROM pg_depend d JOIN pg_attrdef a ON a.oid = d.objid
    WHERE d.classid = 'pg_attrdef'::regclass AND d.refclassid = 'pg_class'::regclass
)
SELECT sn.nspname AS sequence_schema, s.relname AS sequence,
    n.nspname AS schema, c.relname AS relation, a.attname AS name
FROM link JOIN pg_class s ON s.oid = link.sequence AND s.relkind = 'S' JOIN pg_namespace sn ON sn.oid = s.relnamespace
JOIN pg_class c ON c.oid = link.relation AND c.relkind IN ('r', 'p') JOIN pg_namespace n ON n.oid = c.relnamespace
JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum = link.number
JOIN pg_type t ON t.oid = a.atttypid AND t.typcategory = 'N'
"""


def position_sequences(source: Session, target: Session, sequences: list[Any]) -> list[str]:
    """Return the names of those that have no number left. All are new, so a rollback undoes `setval`."""
    columns, exhausted = defaultdict(list), []
    for row in target.execute(_COLUMNS):
        columns[row.sequence_schema, row.sequence].append(row)
    for sequence in sequences:
        identifier = sql.Identifier(sequence.schema, sequence.name)
        [(position, is_used)] = source.execute(sql.SQL("SELECT last_value, is_called FROM {}").format(identifier))
        furthest, limit = (max, sequence.highest) if sequence.step > 0 else (min, sequence.lowest)
        for column in columns[sequence.schema, sequence.name]:
            query = sql.SQL("SELECT {}({}) FROM {} WHERE {} BETWEEN {} AND {}").format(
                sql.SQL(furthest.__name__),
                name := sql.Identifier(column.name),
                sql.Identifier(column.schema, column.relation),
                name,
                sequence.lowest,
                sequence.highest,
            )
            if (taken := value_of(target, query)) is not None and furthest(taken, position) == taken:
                position, is_used = int(taken), True
        target.execute("SELECT setval(%s::regclass, %s, %s)", [identifier.as_string(), position, is_used])
        if is_used and abs(limit - position) < abs(sequence.step):
            exhausted.append(f"{sequence.schema}.{sequence.name}")
    return exhausted
