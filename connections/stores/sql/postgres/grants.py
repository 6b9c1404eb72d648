"""Carries the target's grants over from replaced objects to the new ones of the same names."""

from collections.abc import Iterable
from typing import Any

from connections.stores.sql.postgres.catalogue.objects import Node
from connections.stores.sql.postgres.server import PostgresSession

_GRANTS = """
WITH acl (catalogue, id, object, part, entries) AS (
    SELECT tableoid, oid, CASE relkind WHEN 'S' THEN 'SEQUENCE ' ELSE 'TABLE ' END, '',
        coalesce(relacl, acldefault(CASE relkind WHEN 'S' THEN 's' ELSE 'r' END::"char", relowner))
    FROM pg_class WHERE oid >= 16384 AND relkind IN ('r', 'p', 'v', 'm', 'S')
    UNION ALL SELECT 'pg_class'::regclass, attrelid, 'TABLE ', format('(%I)', attname), coalesce(attacl, '{}')
    FROM pg_attribute WHERE attrelid >= 16384 AND attnum > 0 AND NOT attisdropped
    UNION ALL SELECT tableoid, oid, 'ROUTINE ', '', coalesce(proacl, acldefault('f', proowner))
    FROM pg_proc WHERE oid >= 16384
    UNION ALL SELECT tableoid, oid, 'TYPE ', '', coalesce(typacl, acldefault('T', typowner))
    FROM pg_type WHERE oid >= 16384 AND typtype IN ('d', 'e', 'r')
)
SELECT catalogue, id, object || (pg_identify_object(catalogue, id, 0)).identity AS object, part,
    ARRAY(
        SELECT ARRAY[privilege_type, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
            is_grantable::text]
        FROM aclexplode(CASE WHEN cardinality(entries) > 0 THEN entries END)
        WHERE grantee <> (SELECT oid FROM pg_roles WHERE rolname = current_user)) AS given
FROM acl
"""


class Grants:
    def __init__(self, session: PostgresSession, replaced: Iterable[Node]) -> None:
        nodes = set(replaced)
        self._session = session
        self._before = {(r.object, r.part): _given(r) for r in self._read(bool(nodes)) if (r.catalogue, r.id) in nodes}

    def _read(self, is_wanted: bool) -> list[Any]:
        return self._session.execute(_GRANTS).fetchall() if is_wanted else []

    def restore(self) -> None:
        """Give each new object exactly its predecessor's grants, revoking what default privileges have added."""
        # Revoking on a table also revokes on its columns, so those come second.
        for row in sorted(self._read(bool(self._before)), key=lambda row: bool(row.part)):
            before = self._before.get((row.object, row.part))
            if before is None:
                continue
            for privilege, grantee, _ in sorted(_given(row) - before):
                self._session.execute(f"REVOKE {privilege} {row.part} ON {row.object} FROM {grantee}".encode())
            for privilege, grantee, may_grant in sorted(before - _given(row)):
                option = " WITH GRANT OPTION" if may_grant == "true" else ""
                self._session.execute(f"GRANT {privilege} {row.part} ON {row.object} TO {grantee}{option}".encode())


def _given(row: Any) -> set[tuple[str, ...]]:
    return set(map(tuple, row.given))
