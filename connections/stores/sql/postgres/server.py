"""How to reach a server, from this process and from PostgreSQL's own programs."""

import os
import re
import shutil
import ssl
import subprocess
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, Self

import certifi
import psycopg
from psycopg import sql
from psycopg.conninfo import make_conninfo
from psycopg.rows import namedtuple_row

from connections.stores.address import AddressField
from connections.stores.sql.address import LOCK_WAIT_SECONDS, ServerAddress
from connections.stores.sql.postgres.errors import explain_connection_error
from governance.errors import Refusal

PostgresSession = psycopg.Connection[Any]

LABEL = "PostgreSQL"
DIALECT_NAME = "postgresql"
EXAMPLE = "postgresql://user@host/database"
OLDEST_VERSION = 13
# A clone has its origin's identifier. A comment is the one mark that a managed server's administrator can give it.
CLONE_MARKER = """(SELECT substring(shobj_description(oid, 'pg_database') FROM '(?n)^maskgov clone: .+')
    FROM pg_database WHERE datname = current_database())"""
IDENTITY = f"""
SELECT 'postgresql:' || system_identifier || '/' || md5(concat(current_database(), {CLONE_MARKER})) || '/'
FROM pg_control_system()
"""
_OPTIONS = ["sslmode", "sslrootcert", "channel_binding", "connect_timeout", "target_session_attrs"]
TLS_MODES = ("verify-full", "verify-ca", "require", "prefer", "disable")
_NO_FILE = "/nonexistent"
_OWN_ROOTS = Path(os.path.expanduser("~/.postgresql/root.crt"))  # noqa: PTH111 (a user may have no home)
_STARTED_FOR_US = """
SELECT source = 'client' AND setting = 'maskgov' FROM pg_catalog.pg_settings WHERE name = 'application_name'
"""
# Both ends use these, so that text written by one means the same to the other.
_SETTINGS = {
    "search_path": "",
    "DateStyle": "ISO, YMD",
    "IntervalStyle": "postgres",
    "TimeZone": "UTC",
    "extra_float_digits": "3",
    "bytea_output": "hex",
    "lc_monetary": "C",
    "xmloption": "content",
    "array_nulls": "on",
    "standard_conforming_strings": "on",
    "quote_all_identifiers": "off",
    "row_security": "off",
    "synchronize_seqscans": "off",
    "check_function_bodies": "off",
    "client_min_messages": "error",
    "jit": "off",
    "statement_timeout": "0",
    "transaction_timeout": "0",
    "idle_in_transaction_session_timeout": "0",
    "lock_timeout": f"{LOCK_WAIT_SECONDS}s",
}


class PostgresServer(ServerAddress):
    @classmethod
    def from_url(cls, url: str, password: str = "") -> Self:
        return cls.read(
            url, password, example=EXAMPLE, port=5432, settings=[AddressField(name, "") for name in _OPTIONS]
        )

    @property
    def conninfo(self) -> str:
        """The connection string has no password, and never lends out the operator's password file or certificate."""
        fixed = {"passfile": _NO_FILE, "sslcert": _NO_FILE, "gssencmode": "disable", "keepalives_idle": "30"}
        fixed |= {"client_encoding": "UTF8", "application_name": "maskgov", "connect_timeout": "10"}
        options = fixed | self.options | self._tls()
        return make_conninfo(host=self.host, port=self.port, user=self.user, dbname=self.database, **options)

    def _tls(self) -> dict[str, str]:
        """Return the TLS options that the address leaves open. They stay out of its URL, which plans hold."""
        mode = self.options.get("sslmode", "verify-full" if self.is_verified_by_default else "prefer")
        authority = self.options.get("sslrootcert")
        if authority == "system" and mode != "verify-full":
            raise Refusal("Anyone can get a certificate that sslrootcert=system trusts. Set sslmode to verify-full.")
        # Without sslrootcert, an operator's root.crt counts as it does in libpq.
        is_left_open = not authority and mode == "verify-full" and not _OWN_ROOTS.exists()
        if authority == "system" or is_left_open:
            # Older psqls do not know `system`, and psycopg's own OpenSSL looks for it in the wrong folder.
            return {"sslmode": mode, "sslrootcert": ssl.get_default_verify_paths().cafile or certifi.where()}
        return {"sslmode": mode}

    @property
    def environment(self) -> dict[str, str]:
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(("PG", "MASKGOV_"))}
        options = "-c standard_conforming_strings=on -c TimeZone=UTC -c lc_monetary=C"
        return inherited | {"PGPASSWORD": self.password, "PGOPTIONS": options, "LC_ALL": "C"}

    def explain_log_in(self, said: str) -> Refusal:
        return explain_connection_error(said, self.location, self.user, self.database)

    def replicate(self) -> PostgresSession:
        session = self.connect(read_only=True, replication="database")
        session.execute("SET wal_sender_timeout = '10min'")  # a large change keeps the listener from answering
        return session

    def connect(self, *, read_only: bool, replication: str | None = None) -> PostgresSession:
        try:
            session = psycopg.connect(
                self.conninfo,
                password=self.password,
                replication=replication,
                autocommit=True,
                prepare_threshold=None,
                row_factory=namedtuple_row,
            )
        except psycopg.Error as error:
            raise self.explain_log_in(str(error)) from None
        try:
            self._check(session)
            session.execute(settings(major_version(session), read_only=read_only))
        except BaseException:
            session.close()
            raise
        return session

    def _check(self, session: PostgresSession) -> None:
        if _is_pooled(session):
            raise Refusal(
                f"{self.location} is a connection pooler, such as PgBouncer. The settings that maskgov and pg_dump "
                "make would stay on its connections, and break other applications. Give PostgreSQL's own host and port."
            )
        if major_version(session) < OLDEST_VERSION:
            raise Refusal(
                f"{self.location} is older than PostgreSQL {OLDEST_VERSION}, the oldest that maskgov can use."
            )


def _is_pooled(session: PostgresSession) -> bool:
    """A pooler makes up a process number. So do some proxies, but they start a process for each client."""
    if value_of(session, "SELECT pg_catalog.pg_backend_pid()") == session.info.backend_pid:
        return False
    return not value_of(session, _STARTED_FOR_US)


def major_version(session: PostgresSession) -> int:
    return session.info.server_version // 10000


def settings(version: int, *, read_only: bool) -> sql.Composed:
    wanted = _SETTINGS | ({"default_transaction_read_only": "on"} if read_only else {})
    if version < 17:
        del wanted["transaction_timeout"]
    return sql.Composed(
        [sql.SQL("SET {} = {};\n").format(sql.Identifier(name), value) for name, value in wanted.items()]
    )


def value_of(session: PostgresSession, query: Any, parameters: Any = None) -> Any:
    return session.execute(query, parameters).fetchall()[0][0]


def first_rows(session: PostgresSession, queries: Sequence[sql.Composable]) -> list[Any]:
    """Return each query's first row, in one round trip."""
    return [result.fetchone() for result in session.execute(sql.SQL(";").join(queries)).results()] if queries else []


def is_allowed(session: PostgresSession, statement: str) -> bool:
    """Try a statement and roll it back, since a managed server allows more than its catalogue admits."""
    try:
        with session.transaction(force_rollback=True):
            session.execute(statement.encode())
    except psycopg.Error as error:
        if session.broken or isinstance(error, psycopg.errors.LockNotAvailable):
            raise
        return False
    return True


def programs_for(server_version: int) -> Path:
    """Return the folder of the oldest pg_dump that can read the server, since its output suits the most targets."""
    on_path = shutil.which("pg_dump")
    if chosen := os.environ.get("MASKGOV_PG_BIN"):
        folders = [Path(chosen)]
    else:
        folders = [*Path("/usr/lib/postgresql").glob("*/bin"), *Path("/usr").glob("pgsql-*/bin")]
        folders += [Path(on_path).parent] if on_path else []
    complete = [
        folder for folder in folders if all((folder / name).exists() for name in ("pg_dump", "pg_restore", "psql"))
    ]
    versions = [(_version_of(folder / "pg_dump"), folder) for folder in complete]
    if usable := [found for found in versions if found[0] >= server_version]:
        return min(usable, key=lambda found: found[0])[1]
    have = (
        f"pg_dump here is version {max(versions)[0]}, older than the server"
        if versions
        else "pg_dump, pg_restore and psql were not found"
    )
    raise Refusal(
        f"{have}. Install the PostgreSQL {server_version} client programs, or set MASKGOV_PG_BIN to their folder."
    )


@cache
def _version_of(program: Path) -> int:
    said = subprocess.run([program, "--version"], capture_output=True, text=True, check=False).stdout
    return int(found[1]) if (found := re.search(r"\) (\d+)", said)) else 0
