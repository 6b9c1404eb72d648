"""Gives a table that was built under a temporary name, and its constraints, their final names."""

from itertools import count

from connections.stores.sql.postgres.quoting import LONGEST_NAME, quote, quoted_table
from connections.stores.sql.postgres.server import PostgresSession, value_of

_CONSTRAINTS = "SELECT conname FROM pg_constraint WHERE conrelid = %s::regclass ORDER BY oid"
_IS_TAKEN = """
SELECT EXISTS (SELECT FROM pg_class WHERE relname = %(name)s AND relnamespace = t.relnamespace)
    OR EXISTS (SELECT FROM pg_constraint WHERE conname = %(name)s AND conrelid = t.oid)
FROM pg_class t WHERE oid = %(table)s::regclass
"""


def rename_table(session: PostgresSession, temporary: str, final: str) -> None:
    old, new = (name.partition(".")[2] for name in (temporary, final))
    table = quoted_table(final)
    session.execute(f"ALTER TABLE {quoted_table(temporary)} RENAME TO {quote(new)}".encode())
    for [constraint] in session.execute(_CONSTRAINTS, [table]).fetchall():
        name = _free_name(session, table, new + constraint.removeprefix(old))
        session.execute(f"ALTER TABLE {table} RENAME CONSTRAINT {quote(constraint)} TO {quote(name)}".encode())


def _free_name(session: PostgresSession, table: str, wanted: str) -> str:
    endings = (str(number or "") for number in count())
    names = (wanted.encode()[: LONGEST_NAME - len(ending)].decode(errors="ignore") + ending for ending in endings)
    return next(name for name in names if not value_of(session, _IS_TAKEN, {"name": name, "table": table}))
