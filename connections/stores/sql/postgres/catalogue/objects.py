"""A database's named objects, and what depends on what."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from connections.stores.sql.postgres.server import PostgresSession

Node = tuple[int, int]
"""The OIDs of a system catalogue and of a row in it."""

PG_CLASS = 1259
USER_SCHEMA = "n.nspname !~ '^pg_' AND n.nspname <> 'information_schema'"
_FIRST_USER_OID = 16384

# Everything that stands on its own: not a partition, not part of another object or of an extension.
_OBJECTS = f"""
WITH candidate (catalogue, id) AS (
    SELECT d.classid, d.objid FROM pg_depend d JOIN pg_namespace n ON n.oid = d.refobjid
    WHERE d.refclassid = 'pg_namespace'::regclass AND d.deptype = 'n' AND {USER_SCHEMA}
      AND d.classid <> 'pg_statistic_ext'::regclass
    UNION SELECT n.tableoid, n.oid FROM pg_namespace n WHERE {USER_SCHEMA}
    UNION SELECT tableoid, oid FROM pg_extension WHERE extname <> 'plpgsql'
    UNION SELECT tableoid, oid FROM pg_cast WHERE oid >= {_FIRST_USER_OID}
    UNION SELECT t.tableoid, t.oid FROM pg_trigger t JOIN pg_class c ON c.oid = t.tgrelid
        WHERE NOT t.tgisinternal AND NOT c.relispartition AND c.relpersistence <> 't'
    EXCEPT SELECT classid, objid FROM pg_depend
        WHERE deptype IN ('i', 'e') AND (classid, objid) <> (refclassid, refobjid)
    EXCEPT SELECT tableoid, oid FROM pg_class WHERE relispartition
)
SELECT catalogue, id, o.type, o.identity, coalesce(o.schema, '') AS schema
FROM candidate, pg_identify_object(catalogue, id, 0) o WHERE o.identity IS NOT NULL
ORDER BY o.type COLLATE "C", o.identity COLLATE "C"
"""


@dataclass(frozen=True)
class NamedObject:
    node: Node
    kind: str
    name: str
    """The server has quoted and qualified this name, so it is safe in a statement."""
    namespace: str


def named_objects(session: PostgresSession) -> list[NamedObject]:
    return [
        NamedObject((row.catalogue, row.id), row.type, row.identity, row.schema) for row in session.execute(_OBJECTS)
    ]


def describe_nodes(session: PostgresSession, nodes: Iterable[Node]) -> list[str]:
    query = """SELECT DISTINCT o.type || ' ' || o.identity
        FROM unnest(%s::oid[], %s::oid[]) n (catalogue, id), pg_identify_object(catalogue, id, 0) o ORDER BY 1"""
    listed = list(nodes)
    return [row[0] for row in session.execute(query, [[node[0] for node in listed], [node[1] for node in listed]])]


class Dependencies:
    def __init__(self, session: PostgresSession) -> None:
        self._parts: dict[Node, set[Node]] = defaultdict(set)
        self._users: dict[Node, set[Node]] = defaultdict(set)
        self._needs: dict[Node, set[Node]] = defaultdict(set)
        self._whole: dict[Node, Node] = {}
        query = "SELECT classid, objid, refclassid, refobjid, deptype::text FROM pg_depend WHERE objid >= %s"
        for catalogue, oid, needed_catalogue, needed_oid, how in session.execute(query, [_FIRST_USER_OID]):
            node = (catalogue, oid)
            needed = (needed_catalogue, needed_oid)
            if node != needed:
                (self._users if how == "n" else self._parts)[needed].add(node)
                self._needs[node].add(needed)
                if how == "i":
                    self._whole[node] = needed

    def with_parts(self, nodes: Iterable[Node]) -> set[Node]:
        """Return what a plain DROP of these objects would remove."""
        found = set()
        waiting = list(nodes)
        while waiting:
            node = waiting.pop()
            if node not in found:
                found.add(node)
                waiting += self._parts[node]
        return found

    def with_needs(self, nodes: Iterable[Node], but_not: set[Node]) -> set[Node]:
        """Return these objects with their parts, and all that they cannot exist without."""
        found = set()
        waiting = list(nodes)
        while waiting:
            node = waiting.pop()
            if node not in found and node not in but_not:
                found.add(node)
                waiting += self._parts[node] | self._needs[node]
        return found

    def outside_users(self, nodes: Iterable[Node]) -> set[Node]:
        """Return what would stop a plain DROP of these objects."""
        inside = self.with_parts(nodes)
        return {self._whole.get(user, user) for node in inside for user in self._users[node]} - inside

    def with_users(self, nodes: Iterable[Node]) -> set[Node]:
        """Return these objects, and everything that cannot exist without them."""
        found = self.with_parts(nodes)
        while users := self.outside_users(found):
            found = self.with_parts(found | users)
        return found
