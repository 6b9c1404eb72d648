"""Builds the tables beside the target's own, many at a time, and swaps them in at the end."""

import secrets
from collections.abc import Iterable
from contextlib import AbstractContextManager, ExitStack, suppress

import polars as pl
import psycopg

from connections.catalogue import Table
from connections.stores.loading import Loading
from connections.stores.sql.postgres.catalogue.extension_rows import (
    SPATIAL_SYSTEMS,
    keys_in,
    lacking,
    write_configuration,
)
from connections.stores.sql.postgres.catalogue.native_schema import PostgresSchema
from connections.stores.sql.postgres.catalogue.objects import PG_CLASS, Dependencies, named_objects
from connections.stores.sql.postgres.errors import explaining
from connections.stores.sql.postgres.reader import PIECE_BYTES
from connections.stores.sql.postgres.restore.preflight import ROUTINES, drop
from connections.stores.sql.postgres.restore.shadow_keys import KeyBuilder
from connections.stores.sql.postgres.restore.shadow_loader import ShadowLoader
from connections.stores.sql.postgres.restore.shadow_schema import Blueprint, blueprint_of
from connections.stores.sql.postgres.restore.writer import SchemaWriter
from connections.stores.sql.postgres.server import Server, Session, value_of
from connections.stores.sql.postgres.transaction import try_writer_lock
from connections.stores.writing import Loader
from governance.errors import Refusal

_PREFIX = "maskgov_shadow_"
# Subscribers would be sent the shadows, and rows that no check has passed.
_MAY_SHADOW = """
SELECT has_database_privilege(current_database(), 'CREATE')
    AND NOT EXISTS (SELECT FROM pg_publication WHERE puballtables)
"""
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
_PARTITIONS = """
SELECT 'table' AS kind, oid::regclass::text AS name, relnamespace::regnamespace::text AS namespace FROM pg_class
WHERE relispartition AND relkind IN ('r', 'p') AND starts_with(relnamespace::regnamespace::text, %s)
"""
_SHADOWS = (
    f"SELECT nspname FROM pg_namespace WHERE nspname ~ '^{_PREFIX}[0-9a-f]{{8}}(_[0-9]+)?$' AND pg_has_role(nspowner, "
    "'USAGE')"
)


def shadows_in(session: Session) -> list[str]:
    return [row[0] for row in session.execute(_SHADOWS)]


def drop_shadows(session: Session) -> None:
    """Those of any run that has ended. It does nothing while another run is writing."""
    with explaining("Removing the shadow tables"), session.transaction():
        if (schemas := shadows_in(session)) and try_writer_lock(session):
            session.execute(
                "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = ANY (%s) AND "
                "usename = user",
                [schemas],
            )
            drop(session, [found for found in named_objects(session) if found.namespace in schemas])
            session.execute(f"DROP SCHEMA {', '.join(schemas)}".encode())


class ShadowWriter(SchemaWriter):
    """Where shadows cannot serve, or would gain nothing, it is a plain `SchemaWriter`."""

    def __init__(
        self, server: Server, session: Session, source: PostgresSchema, loading: Loading, stack: ExitStack
    ) -> None:
        self._server, self._stack = server, stack
        self._blueprint: Blueprint | None = None
        super().__init__(session, source, loading)

    def _prepare(self) -> None:
        name, size = _PREFIX + secrets.token_hex(4), sum(self._source.sizes.values())
        is_worth_it = (self._clearance.replaced or size > PIECE_BYTES) and value_of(self._session, _MAY_SHADOW)
        # Checks and indexes may need coordinate systems, which shadows would not see before the commit.
        missing = lacking(self._session, keys_in(self._source.configuration))
        if not is_worth_it or any(table.name == SPATIAL_SYSTEMS for table in missing):
            return super()._prepare()
        kept = {routine.partition("(")[0] for kind, routine in self._clearance.skipped if kind in ROUTINES}
        if not (blueprint := blueprint_of(self._source, self._entries, name, kept)):
            return super()._prepare()
        spelt = {quoted: schema for schema, quoted in self._source.quoted_schemas.items()}
        join_token = {
            "name": name,
            "schemas": {spelt[real]: shadow for real, shadow in blueprint.respell.schemas.items()},
        }
        self._stack.callback(self._clear_up)
        self._shadow = ShadowLoader(self._server, self._source, join_token, self._stack)
        try:
            with self._shadow.sessions.one() as session, session.transaction():
                self._cast_shadow(session, name, blueprint)
        except (psycopg.ProgrammingError, _StillBound):
            return super()._prepare()
        self._blueprint, self.join_token = blueprint, join_token
        sizes = {table.name: self._source.sizes[table.name] for table in self._source.survey.catalogue.tables}
        self._keys = KeyBuilder(self._shadow, blueprint, sizes, self._is_interrupted, self._stack)
        return None

    def _cast_shadow(self, session: Session, name: str, blueprint: Blueprint) -> None:
        session.execute(f"CREATE SCHEMA {name}; CREATE TABLE {name}.chunks (number int UNIQUE)".encode())
        for schema, shadow in blueprint.respell.schemas.items():
            session.execute(f"CREATE SCHEMA {shadow}".encode())
            for [statement] in session.execute(_DEFAULT_GRANTS, {"schema": schema, "shadow": shadow}).fetchall():
                session.execute(statement.encode())
        session.execute("".join(blueprint.respell(entry.sql) for entry in blueprint.tables).encode())
        large = [
            self._shadow.table(name).as_string() for name, size in self._source.sizes.items() if size > PIECE_BYTES
        ]
        self._lent = session.execute(_UNSET, [list(_WHILE_LOADING), large]).fetchall()
        for table, option in self._lent:
            session.execute(f"ALTER TABLE {table} SET ({option} = {_WHILE_LOADING[option]})".encode())
        if self._clearance.replaced and Dependencies(session).outside_users(o.node for o in self._clearance.replaced):
            raise _StillBound

    def _clear_up(self) -> None:
        """If the target cannot be reached now, the sweeper or the next run does it."""
        with suppress(psycopg.Error):
            self._session.execute("ROLLBACK")
        with suppress(Refusal, psycopg.Error), self._server.connect(read_only=False) as session:
            drop_shadows(session)

    def chunk(self, number: int | None) -> AbstractContextManager[Loader]:
        return self._shadow.chunk(number) if self._blueprint else super().chunk(number)

    def load(self, table: Table, batches: Iterable[pl.DataFrame]) -> int:
        return self._shadow.load(table, batches) if self._blueprint else super().load(table, batches)

    def loaded(self, table: Table) -> None:
        if self._blueprint:
            self._keys.start(table.name)

    def complete(self) -> str | None:
        if not self._blueprint:
            return super().complete()
        self._keys.finish()
        return None

    def swap(self) -> str | None:
        if not (blueprint := self._blueprint) or not self.join_token:
            return None
        session, name = self._session, self.join_token["name"]
        self._shadow.sessions.close()
        with explaining("Swapping the new tables in"):
            session.execute("SET LOCAL search_path = ''")
            self._assess()
            moving = [found for found in named_objects(session) if found.namespace.startswith(f"{name}_")]
            moving += session.execute(_PARTITIONS, [f"{name}_"]).fetchall()
            self._clear(before_dropping=self._lock_old_tables)
            self._create(entry for entry in blueprint.rest if entry.kind == "SCHEMA")
            real = {shadow: schema for schema, shadow in blueprint.respell.schemas.items()}
            statements = [f"ALTER TABLE {table} RESET ({option})" for table, option in self._lent]
            statements += [f"ALTER {found.kind} {found.name} SET SCHEMA {real[found.namespace]}" for found in moving]
            session.execute(
                ";".join([*statements, f"DROP TABLE {name}.chunks", f"DROP SCHEMA {', '.join([name, *real])}"]).encode()
            )
        self._create(entry for entry in blueprint.rest if entry.kind != "SCHEMA" and not entry.after_rows)
        write_configuration(session, self._source.configuration)
        return self._finish([entry for entry in blueprint.rest if entry.after_rows])

    def _lock_old_tables(self) -> None:
        old = [o.name for o in self._clearance.replaced if o.node[0] == PG_CLASS and o.kind in ("table", "view")]
        self._lock_readers_out(old)

    def interrupt(self) -> None:
        super().interrupt()
        if self._blueprint:
            self._shadow.sessions.interrupt()


class _StillBound(Exception):
    """Something in the shadow refers to what it is to replace."""
