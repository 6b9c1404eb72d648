"""Compares a copy with what the target holds: what is in the way, and what `replace` may drop."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import psycopg
from psycopg import sql

from connections.catalogue import Catalogue
from connections.stores.findings import Findings
from connections.stores.loading import Load
from connections.stores.sql.connection import BOOKMARKS
from connections.stores.sql.postgres.catalogue.objects import (
    PG_CLASS,
    Dependencies,
    NamedObject,
    describe_nodes,
    named_objects,
)
from connections.stores.sql.postgres.errors import explaining
from connections.stores.sql.postgres.server import PostgresSession, is_allowed, value_of
from governance.errors import Refusal, listing

# Others may share these, or they go with their table, so they are never dropped by name.
_SHARED_KINDS = {"schema", "extension", "role", "trigger"}
ROUTINES = ("function", "procedure", "aggregate")
# A run attaches every partition in the transaction that creates their parent.
_TABLES = """
SELECT n.nspname || '.' || c.relname AS name, coalesce(pg_partition_root(c.oid)::oid, c.oid) AS root,
    coalesce(NOT i.xmin = t.xmin, false) AS was_added
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
LEFT JOIN pg_inherits i ON i.inhrelid = c.oid AND c.relispartition LEFT JOIN pg_type t ON t.typrelid = i.inhparent
WHERE c.relkind IN ('r', 'p', 'f') AND c.oid >= 16384
"""
_INSTALLABLE = """
SELECT quote_ident(v.name) FROM pg_available_extension_versions v
JOIN pg_available_extensions e ON e.name = v.name AND e.default_version = v.version
WHERE current_setting('is_superuser')::bool
   OR (v.trusted OR NOT v.superuser) AND has_database_privilege(current_database(), 'CREATE')
"""


@dataclass
class Preflight:
    findings: Findings = field(default_factory=Findings)
    replaced: list[NamedObject] = field(default_factory=list)
    skipped: set[tuple[str, str]] = field(default_factory=set)
    """The kinds and names of the schemas, extensions and routines that are not to be created."""


def assess_target(session: PostgresSession, catalogue: Catalogue, load: Load) -> Preflight:
    preflight = Preflight()
    present = {(found.kind, found.name): found for found in named_objects(session)}
    problems = preflight.findings.problems
    preflight.findings.targets = {table.name: table.name for table in catalogue.tables}
    if own := [table.name for table in catalogue.tables if table.name.endswith(f".{BOOKMARKS}")]:
        problems.append(f"maskgov needs the name {listing(own)} for its streams. Leave that table out of the job.")
    wanted = [(found.kind, found.name) for found in catalogue.objects]
    existing = [present[key] for key in wanted if key in present and key[0] not in _SHARED_KINDS]
    if provided := _provided(session, catalogue, existing, load):
        existing = [found for found in existing if found not in provided]
        preflight.findings.warnings.append(
            f"The copy uses the target's own {listing(found.name for found in provided)}, and leaves that as it is."
        )
    names = listing(f"{found.kind} {found.name}" for found in sorted(existing, key=lambda found: found.kind != "table"))
    if existing and load == Load.CREATE:
        problems.append(f"The target already has {names}. Set the job's load to replace, or use an empty database.")
    elif existing:
        preflight.replaced = existing
        preflight.findings.warnings.append(
            f"The run replaces what the target has now: {names}. "
            "Their grants stay; their indexes, triggers and policies there go with them."
        )
        if users := Dependencies(session).outside_users(found.node for found in existing):
            preflight.findings.note_dependants(describe_nodes(session, users))
        query = (
            "SELECT oid::regclass::text FROM pg_class WHERE oid = ANY (%s::oid[]) AND NOT pg_has_role(relowner, "
            "'USAGE')"
        )
        if others := session.execute(
            query, [[found.node[1] for found in existing if found.node[0] == PG_CLASS]]
        ).fetchall():
            problems.append(
                f"{session.info.user} must own {listing(row[0] for row in others)} in the target to replace them."
            )
    problems += _partition_problems(
        session, catalogue, {found.node[1] for found in existing if found.node[0] == PG_CLASS}
    )
    relations = {name: kind for (kind, name), found in present.items() if found.node[0] == PG_CLASS}
    for kind, name in wanted:
        if kind in ("table", "view", "materialized view", "sequence") and relations.get(name, kind) != kind:
            problems.append(
                f"The target has a {relations[name]} where the copy has the {kind} {name}. Drop or rename it there."
            )
    preflight.skipped = {key for key in wanted if key in present and key[0] in ("schema", "extension")}
    preflight.skipped |= {(found.kind, found.name) for found in provided}
    _check_requirements(session, catalogue, preflight)
    return preflight


def _provided(
    session: PostgresSession, catalogue: Catalogue, existing: list[NamedObject], load: Load
) -> list[NamedObject]:
    """Return the routines that a platform gives every database, as Supabase does with auth.uid().

    They lie in schemas where the copy has no table. Those that an earlier run made belong to the user who loads.
    """
    with_tables = {found.namespace for found in catalogue.objects if found.kind == "table"}
    routines = [found for found in existing if found.kind in ROUTINES and found.namespace not in with_tables]
    if not routines or load == Load.CREATE:
        return routines
    query = "SELECT oid FROM pg_proc WHERE oid = ANY (%s::oid[]) AND pg_get_userbyid(proowner) <> current_user"
    others = {row.oid for row in session.execute(query, [[found.node[1] for found in routines]])}
    return [found for found in routines if found.node[1] in others]


def _partition_problems(session: PostgresSession, catalogue: Catalogue, replaced: set[int]) -> Iterator[str]:
    partitions = set(catalogue.partitions)
    for table in session.execute(_TABLES):
        if table.name in partitions and table.root not in replaced:
            yield f"The target has a table {table.name} where the copy has a partition. Drop or rename it there."
        elif table.root in replaced and table.was_added and table.name not in partitions:
            yield (
                f"Replacing would drop the partition {table.name}, which was added in the target. "
                "Detach or drop it there."
            )


def _check_requirements(session: PostgresSession, catalogue: Catalogue, preflight: Preflight) -> None:
    user = session.info.user
    findings = preflight.findings
    may_create = dict(
        session.execute("SELECT quote_ident(nspname), has_schema_privilege(oid, 'CREATE') FROM pg_namespace").fetchall()
    )
    created = [found for found in catalogue.objects if (found.kind, found.name) not in preflight.skipped]
    for schema in sorted({found.namespace for found in created if found.kind not in _SHARED_KINDS}):
        if not may_create.get(schema, True):
            findings.problems.append(
                f"{user} lacks the CREATE privilege in the target. Run: GRANT ALL ON SCHEMA {schema} TO {user}"
            )
    installable = {row[0] for row in session.execute(_INSTALLABLE)}
    roles = {row[0] for row in session.execute("SELECT rolname FROM pg_roles")}
    may_add_schemas = value_of(session, "SELECT has_database_privilege(current_database(), 'CREATE')")
    for found in created:
        if found.kind == "extension" and (found.name in installable or _may_install(session, found.name)):
            continue
        if found.kind == "schema" and not may_add_schemas:
            findings.problems.append(
                f"{user} lacks the privilege to create the schema {found.name} in the target. "
                f"Run: GRANT CREATE ON DATABASE {session.info.dbname} TO {user}"
            )
        elif found.kind == "role" and found.name not in roles:
            findings.problems.append(
                f"A row security policy names the role {found.name}. Create that role in the target."
            )
        elif found.kind == "extension" and found.optional:
            preflight.skipped.add((found.kind, found.name))
            findings.warnings.append(
                f"The extension {found.name} is not copied: no table or view needs it, and {user} cannot install it."
            )
        elif found.kind == "extension":
            findings.problems.append(
                f"{user} cannot install the extension {found.name} in the target. Have a superuser create it there."
            )


def _may_install(session: PostgresSession, extension: str) -> bool:
    return is_allowed(session, f"SET LOCAL search_path = public, pg_catalog; CREATE EXTENSION {extension} CASCADE")


def drop(session: PostgresSession, objects: list[NamedObject]) -> None:
    """Drop each kind together, in whichever order turns out to work. CASCADE would reach too far."""
    waiting = [
        [found for found in objects if found.kind == kind] for kind in dict.fromkeys(found.kind for found in objects)
    ]
    while waiting:
        stuck = [group for group in waiting if not _try_drop(session, group)]
        if len(stuck) == len(waiting):
            stuck = [[found for found in group if not _try_drop(session, [found])] for group in stuck]
            if stuck == waiting:
                names = listing(found.name for group in stuck for found in group)
                raise Refusal(
                    f"These depend on each other in the target and cannot be replaced: {names}. Drop them there first."
                )
        waiting = [group for group in stuck if group]


def _try_drop(session: PostgresSession, group: list[NamedObject]) -> bool:
    kind = group[0].kind
    names = (
        [", ".join(found.name for found in group)] if group[0].node[0] == PG_CLASS else [found.name for found in group]
    )
    with explaining(f"Replacing {kind} {listing((found.name for found in group), 3)}"):
        try:
            with session.transaction():
                for name in names:
                    session.execute(sql.SQL(f"DROP {kind} IF EXISTS {name}"))
        except psycopg.errors.DependentObjectsStillExist:
            return False
    return True
