"""Lists and drops what a PostgreSQL database holds, and keeps its mark.

The mark is a line of the database's comment. No migration tool sees that, and a plain pg_dump leaves it behind.
"""

from typing import Any

import psycopg
from psycopg import sql

from maskgov.client.pull.destinations.base import Contents, Mark

Session = psycopg.Connection[Any]

_PREFIX = "maskgov pull: "
_FIRST_USER_OID = 16384
_CATALOGUES = [
    "pg_event_trigger",  # first, or it would fire as the others are dropped
    "pg_publication",
    "pg_class WHERE relkind IN ('r', 'p', 'v', 'm', 'S', 'f')",
    *(f"pg_{name}" for name in ("proc", "type", "operator", "opfamily", "cast", "collation", "conversion")),
    *(f"pg_ts_{name}" for name in ("config", "dict", "parser", "template")),
    *(f"pg_{name}" for name in ("foreign_server", "foreign_data_wrapper", "language", "am")),
]
_EVERYTHING = " UNION ALL ".join(f"SELECT {rank}, tableoid, oid FROM {name}" for rank, name in enumerate(_CATALOGUES))
# An extension's members and another object's parts are left out, and so is what is temporary.
_OBJECTS = f"""
SELECT replace(type, '-', ' '), identity, CASE WHEN type = 'table' THEN id END
FROM ({_EVERYTHING}) AS found (rank, catalogue, id), pg_identify_object(catalogue, id, 0)
WHERE id >= {_FIRST_USER_OID} AND coalesce(schema, '') !~ '^pg_temp' AND NOT EXISTS (
    SELECT FROM pg_depend WHERE (classid, objid, objsubid) = (catalogue, id, 0) AND deptype IN ('e', 'i'))
ORDER BY rank, id
"""
_EXTENSIONS = "SELECT 'EXTENSION ' || quote_ident(extname) FROM pg_extension WHERE pg_has_role(extowner, 'USAGE')"
_SCHEMAS = """
SELECT 'SCHEMA ' || quote_ident(nspname) FROM pg_namespace n
WHERE nspname !~ '^(pg_.*|public|information_schema)$' AND pg_has_role(nspowner, 'USAGE')
    AND NOT EXISTS (SELECT FROM pg_extension WHERE extnamespace = n.oid)
    AND NOT EXISTS (SELECT FROM pg_depend WHERE (classid, objid, deptype) = (n.tableoid, n.oid, 'e'))
"""
_CONTAINERS = """SELECT 'EXTENSION ' || quote_ident(extname) FROM pg_extension
UNION ALL SELECT 'SCHEMA ' || quote_ident(nspname) FROM pg_namespace WHERE nspname !~ '^(pg_|information_schema$)'"""
_DATABASE = """
SELECT concat_ws('/', system_identifier, oid, datname), coalesce(shobj_description(oid, 'pg_database'), '')
FROM pg_database, pg_control_system() WHERE datname = current_database()
"""
_OBSTACLE = """
SELECT format('You do not own the database, so pull cannot mark it as its own. Have a superuser run: '
    'ALTER DATABASE %I OWNER TO %I', datname, current_user)
FROM pg_database WHERE datname = current_database() AND NOT pg_has_role(datdba, 'USAGE')
"""


def value(session: Session, query: str) -> Any:
    row = session.execute(query).fetchone()
    return row[0] if row else None


def contents(session: Session) -> Contents:
    objects = session.execute(_OBJECTS).fetchall()
    names = [f"the {kind} {name}" for kind, name, _ in objects]
    if value(session, "SELECT EXISTS (SELECT FROM pg_largeobject_metadata)"):
        names.append("large objects")
    place, comment = session.execute(_DATABASE).fetchall()[0]
    mark = Mark.read(comment.rpartition(_PREFIX)[2].partition("\n")[0], place)
    if mark and not any(table and mark.tables_made[0] <= table <= mark.tables_made[1] for _, _, table in objects):
        mark = None
    return Contents(mark, names, value(session, _OBSTACLE) or "")


def containers(session: Session) -> list[str]:
    """Return the schemas and extensions. A database that has nothing else is empty."""
    return [name for (name,) in session.execute(_CONTAINERS)]


def drop_all(session: Session, kept: list[str]) -> None:
    _drop(
        session, [f"{kind} IF EXISTS {name}" for kind, name, _ in session.execute(_OBJECTS) if kind == "event trigger"]
    )
    for query in (_EXTENSIONS, _SCHEMAS):
        added = [name for (name,) in session.execute(query) if name not in kept]
        _drop(session, [name.replace(" ", " IF EXISTS ", 1) for name in added])
    _drop(session, [f"{kind} IF EXISTS {name}" for kind, name, _ in session.execute(_OBJECTS)])
    session.execute("SELECT count(lo_unlink(oid)) FROM pg_largeobject_metadata")


def _drop(session: Session, objects: list[str]) -> None:
    session.execute("".join(f"DROP {name} CASCADE;" for name in objects).encode())


def write_mark(session: Session, mark: Mark | None) -> None:
    """Put the mark in the place of any earlier one, and keep the rest of the comment."""
    place, comment = session.execute(_DATABASE).fetchall()[0]
    lines = [line for line in comment.splitlines() if not line.startswith(_PREFIX)]
    if mark:
        tables = [table for _, _, table in session.execute(_OBJECTS) if table]
        bound = {"place": place, "tables_made": (min(tables, default=0), max(tables, default=0))}
        lines.append(_PREFIX + mark.model_copy(update=bound).model_dump_json())
    name = sql.Identifier(value(session, "SELECT current_database()"))
    session.execute(sql.SQL("COMMENT ON DATABASE {} IS {}").format(name, "\n".join(lines)))
