"""Copies the large objects that the copy's `oid` columns refer to, and no others."""

from collections.abc import Iterable, Iterator
from itertools import count

from psycopg import sql

from connections.names import Place
from connections.stores.reading import BATCH_BYTES
from connections.stores.sql.postgres.catalogue.tables import Relation
from connections.stores.sql.postgres.server import PostgresSession, value_of
from governance.errors import Refusal

_FORBIDDEN = """
SELECT oid FROM pg_largeobject_metadata
WHERE NOT current_setting('is_superuser')::bool AND NOT current_setting('lo_compat_privileges')::bool AND NOT EXISTS (
    SELECT FROM aclexplode(coalesce(lomacl, acldefault('L', lomowner)))
    WHERE privilege_type = 'SELECT' AND CASE grantee WHEN 0 THEN true ELSE pg_has_role(grantee, 'USAGE') END)
"""


def unreadable_columns(session: PostgresSession, relations: Iterable[Relation]) -> dict[str, dict[str, str]]:
    """Return by table the `oid` columns that refer to a large object which the user may not read, and why."""
    query = sql.SQL("SELECT EXISTS ({0}) AND EXISTS (SELECT FROM {1} t WHERE t.{2}::oid IN ({0}))")
    found: dict[str, dict[str, str]] = {}
    for relation in relations:
        for column in (name for name, base_type in relation.base_types.items() if base_type == "oid"):
            if value_of(session, query.format(sql.SQL(_FORBIDDEN), relation.own_rows, sql.Identifier(column))):
                found.setdefault(relation.name, {})[column] = (
                    f"{Place(relation.name, column)} refers to large objects that the source's user may not read. "
                    "Give it SELECT on each, which pg_read_all_data does not, or nullify the column."
                )
    return found


def referenced(session: PostgresSession, relations: Iterable[Relation]) -> set[int]:
    query = sql.SQL("SELECT DISTINCT {0}::oid FROM {1} WHERE {0} IS NOT NULL")
    return {
        row[0]
        for relation in relations
        for column, base_type in relation.base_types.items()
        if base_type == "oid"
        for row in session.execute(query.format(sql.Identifier(column), relation.own_rows))
    }


def existing(session: PostgresSession, oids: Iterable[int]) -> list[int]:
    query = "SELECT oid FROM pg_largeobject_metadata WHERE oid = ANY (%s::oid[]) ORDER BY 1"
    return [row[0] for row in session.execute(query, [list(oids)])]


def content_of(session: PostgresSession, oid: int) -> Iterator[tuple[int, bytes]]:
    """Yield a large object in pieces, each with its offset."""
    for offset in count(0, BATCH_BYTES):
        if not (data := value_of(session, "SELECT lo_get(%s::oid, %s, %s)", [oid, offset, BATCH_BYTES])):
            return
        yield offset, data


def copy_large_objects(
    source: PostgresSession, target: PostgresSession, wanted: set[int], replaceable: set[int]
) -> None:
    oids = existing(source, wanted)
    for oid in existing(target, oids):
        if oid not in replaceable:
            raise Refusal(
                f"The target has its own large object {oid}, whose number the copy needs. Use an empty database."
            )
        target.execute("SELECT lo_unlink(%s::oid)", [oid])
    for oid in oids:
        target.execute("SELECT lo_create(%s::oid)", [oid])
        for offset, data in content_of(source, oid):
            target.execute("SELECT lo_put(%s::oid, %s, %b)", [oid, offset, data])
