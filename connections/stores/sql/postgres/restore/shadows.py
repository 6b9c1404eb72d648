"""Decides whether a copy is built in shadow tables, makes them, and removes those that were left behind."""

import secrets
from contextlib import ExitStack, suppress
from dataclasses import dataclass

import psycopg

from connections.stores.sql.postgres.catalogue.extension_rows import (
    SPATIAL_SYSTEMS,
    keys_in,
    lacking,
)
from connections.stores.sql.postgres.catalogue.objects import Dependencies, named_objects
from connections.stores.sql.postgres.errors import explaining
from connections.stores.sql.postgres.reader import PIECE_BYTES
from connections.stores.sql.postgres.restore.preflight import ROUTINES, Preflight, drop
from connections.stores.sql.postgres.restore.shadow_loader import ShadowLoader
from connections.stores.sql.postgres.restore.shadow_schema import ShadowSchema, shadow_schema_of
from connections.stores.sql.postgres.restore.steps import Restore
from connections.stores.sql.postgres.server import PostgresServer, PostgresSession, value_of
from connections.stores.sql.postgres.transaction import try_writer_lock
from governance.errors import Refusal

_PREFIX = "maskgov_shadow_"
# Subscribers would be sent the shadows, and rows that no check has passed.
_MAY_SHADOW = """
SELECT has_database_privilege(current_database(), 'CREATE')
    AND NOT EXISTS (SELECT FROM pg_publication WHERE puballtables)
"""
_ROOM_FOR_LOCKS = "SELECT current_setting('max_locks_per_transaction')::int * current_setting('max_connections')::int"
_DEFAULT_GRANTS = """
SELECT format('ALTER DEFAULT PRIVILEGES IN SCHEMA %%s GRANT %%s ON %%s TO %%s%%s', %(shadow)s::text, privilege_type,
    CASE defaclobjtype WHEN 'r' THEN 'TABLES' WHEN 'S' THEN 'SEQUENCES' WHEN 'f' THEN 'FUNCTIONS' ELSE 'TYPES' END,
    CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
    CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END)
FROM pg_default_acl, aclexplode(defaclacl)
WHERE defaclnamespace = to_regnamespace(%(schema)s) AND pg_get_userbyid(defaclrole) = current_user
UNION ALL
SELECT format('REVOKE ALL ON SCHEMA %%s FROM %%s', nspname,
    CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END)
FROM pg_namespace, aclexplode(nspacl) WHERE nspname = %(shadow)s AND grantee <> nspowner
"""
# Autovacuum would read half-loaded tables in vain, and hold their indexes up. A sort with little memory gets no
# helpers unless its table asks for them.
_WHILE_LOADING = {"autovacuum_enabled": "off", "parallel_workers": "8"}
_UNSET = """
SELECT (pg_identify_object(tableoid, oid, 0)).identity, option FROM pg_class, unnest(%s::text[]) option
WHERE relkind = 'r' AND coalesce(pg_partition_root(oid), oid) = ANY (%s::regclass[])
  AND strpos(coalesce(reloptions::text, ''), option) = 0
"""
_SHADOWS = (
    f"SELECT nspname FROM pg_namespace WHERE nspname ~ '^{_PREFIX}[0-9a-f]{{8}}(_[0-9]+)?$' AND pg_has_role(nspowner, "
    "'USAGE')"
)


@dataclass(frozen=True)
class Shadow:
    """Empty tables, in schemas that nobody uses."""

    name: str
    shadow_schema: ShadowSchema
    loader: ShadowLoader
    borrowed_options: list[tuple[str, str]]
    """The tables and their storage options that are set only while loading."""


class _StillBound(Exception):
    """Something in the shadow refers to what it is to replace."""


def planned_method(session: PostgresSession, preflight: Preflight) -> str:
    """Say for a plan how the copy will be built. Only a run sees the source's size and its definitions' text."""
    if not value_of(session, _MAY_SHADOW):
        return (
            "The copy is built in place, in one transaction. Shadow tables need the CREATE privilege on the database, "
            "and no publication of all tables."
        )
    is_small = f"it has {PIECE_BYTES // 2**20} MB or less and the target can lock all of it at once, or if "
    small = "" if preflight.replaced else is_small
    return (
        "The copy is built in shadow tables, and swapped in by one transaction. It is built in place, in one "
        f"transaction, if {small}its tables need a definition that works only under its real name."
    )


def create_shadow(server: PostgresServer, restore: Restore, stack: ExitStack) -> Shadow | None:
    """Make the shadow tables. Return None where they cannot serve, or would gain nothing."""
    if not _is_worth_trying(restore):
        return None
    source = restore.source
    name = _PREFIX + secrets.token_hex(4)
    kept = {routine.partition("(")[0] for kind, routine in restore.preflight.skipped if kind in ROUTINES}
    shadow_schema = shadow_schema_of(source, restore.entries, name, kept)
    if not shadow_schema:
        return None
    unquoted = {quoted: schema for schema, quoted in source.quoted_schemas.items()}
    schemas = {unquoted[real]: shadow for real, shadow in shadow_schema.respell.schemas.items()}
    stack.callback(_clear_up, server, restore.session)
    loader = ShadowLoader(server, source, {"name": name, "schemas": schemas}, stack)
    large = [loader.table(table).as_string() for table, size in source.sizes.items() if size > PIECE_BYTES]
    replaced = [found.node for found in restore.preflight.replaced]
    try:
        with loader.sessions.one() as session, session.transaction():
            _create_tables(session, name, shadow_schema)
            borrowed_options = _set_loading_options(session, large)
            if replaced and Dependencies(session).outside_users(replaced):
                raise _StillBound
    except (psycopg.ProgrammingError, _StillBound):
        return None
    return Shadow(name, shadow_schema, loader, borrowed_options)


def _is_worth_trying(restore: Restore) -> bool:
    is_large = sum(restore.source.sizes.values()) > PIECE_BYTES
    if not (restore.preflight.replaced or is_large or _needs_many_locks(restore)) or not value_of(
        restore.session, _MAY_SHADOW
    ):
        return False
    # Checks and indexes may need coordinate systems, which shadows would not see before the commit.
    missing = lacking(restore.session, keys_in(restore.source.configuration))
    return not any(table.name == SPATIAL_SYSTEMS for table in missing)


def _needs_many_locks(restore: Restore) -> bool:
    """A copy in place locks all that it creates.

    A table counts with its TOAST table, that one's index, and its original, which may be on the same server.
    """
    locks = sum(4 if entry.kind == "TABLE" else 1 for entry in restore.entries)
    return bool(locks > value_of(restore.session, _ROOM_FOR_LOCKS))


def _create_tables(session: PostgresSession, name: str, shadow_schema: ShadowSchema) -> None:
    session.execute(f"CREATE SCHEMA {name}; CREATE TABLE {name}.chunks (number int UNIQUE)".encode())
    for schema, shadow in shadow_schema.respell.schemas.items():
        session.execute(f"CREATE SCHEMA {shadow}".encode())
        for [statement] in session.execute(_DEFAULT_GRANTS, {"schema": schema, "shadow": shadow}).fetchall():
            session.execute(statement.encode())
    session.execute("".join(shadow_schema.respell(entry.sql) for entry in shadow_schema.tables).encode())


def _set_loading_options(session: PostgresSession, tables: list[str]) -> list[tuple[str, str]]:
    unset = session.execute(_UNSET, [list(_WHILE_LOADING), tables]).fetchall()
    for table, option in unset:
        session.execute(f"ALTER TABLE {table} SET ({option} = {_WHILE_LOADING[option]})".encode())
    return unset


def _clear_up(server: PostgresServer, publishing: PostgresSession) -> None:
    """Drop the shadows. If the target cannot be reached now, the sweeper or the next run does it."""
    with suppress(psycopg.Error):
        publishing.execute("ROLLBACK")
    with suppress(Refusal, psycopg.Error), server.connect(read_only=False) as session:
        drop_shadows(session)


def shadows_in(session: PostgresSession) -> list[str]:
    return [row[0] for row in session.execute(_SHADOWS)]


def drop_shadows(session: PostgresSession) -> None:
    """Drop the shadows of any run that has ended. Do nothing while another run is writing."""
    with explaining("Removing the shadow tables"), session.transaction():
        if (schemas := shadows_in(session)) and try_writer_lock(session):
            session.execute(
                "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = ANY (%s) AND "
                "usename = user",
                [schemas],
            )
            drop(session, [found for found in named_objects(session) if found.namespace in schemas])
            session.execute(f"DROP SCHEMA {', '.join(schemas)}".encode())
