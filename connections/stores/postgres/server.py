"""How to reach a server, from this process and from PostgreSQL's own programs."""

import os
import re
import shutil
import subprocess
from functools import cache
from pathlib import Path
from typing import Any, Self

import psycopg
from psycopg import sql
from psycopg.conninfo import make_conninfo
from psycopg.rows import namedtuple_row

from connections.stores.address import LOCK_WAIT_SECONDS, ServerAddress
from connections.stores.base import Setting
from connections.stores.postgres.errors import explain_connection_error
from governance.errors import Refusal

Session = psycopg.Connection[Any]

LABEL = "PostgreSQL"
EXAMPLE = "postgresql://user@host/database"
OLDEST_VERSION = 13
IDENTITY = "SELECT 'postgresql:' || system_identifier || '/' || md5(current_database()) || '/' FROM pg_control_system()"
_OPTIONS = ["sslmode", "sslrootcert", "channel_binding", "connect_timeout", "target_session_attrs"]
TLS_MODES = ("verify-full", "verify-ca", "require", "prefer", "disable")
_NO_FILE = "/nonexistent"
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


class Server(ServerAddress):
    @classmethod
    def from_url(cls, url: str, password: str = "") -> Self:
        return cls.read(url, password, example=EXAMPLE, port=5432, settings=[Setting(name, "") for name in _OPTIONS])

    @property
    def conninfo(self) -> str:
        """Without the password. The operator's own password file and certificate are never lent out."""
        fixed = {"passfile": _NO_FILE, "sslcert": _NO_FILE, "gssencmode": "disable", "keepalives_idle": "30"}
        fixed |= {"client_encoding": "UTF8", "application_name": "maskgov", "connect_timeout": "10"}
        return make_conninfo(
            host=self.host, port=self.port, user=self.user, dbname=self.database, **fixed | self.options
        )

    @property
    def environment(self) -> dict[str, str]:
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(("PG", "MASKGOV_"))}
        options = "-c standard_conforming_strings=on -c TimeZone=UTC -c lc_monetary=C"
        return inherited | {"PGPASSWORD": self.password, "PGOPTIONS": options, "LC_ALL": "C"}

    def replicate(self) -> Session:
        session = self.connect(read_only=True, replication="database")
        session.execute("SET wal_sender_timeout = '10min'")  # a large change keeps the listener from answering
        return session

    def connect(self, *, read_only: bool, replication: str | None = None) -> Session:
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
            raise explain_connection_error(error, self.location, self.user, self.database) from None
        if major_version(session) < OLDEST_VERSION:
            session.close()
            raise Refusal(
                f"{self.location} is older than PostgreSQL {OLDEST_VERSION}, the oldest that maskgov can use."
            )
        session.execute(settings(major_version(session), read_only=read_only))
        return session


def major_version(session: Session) -> int:
    return session.info.server_version // 10000


def settings(version: int, *, read_only: bool) -> sql.Composed:
    wanted = _SETTINGS | ({"default_transaction_read_only": "on"} if read_only else {})
    if version < 17:
        del wanted["transaction_timeout"]
    return sql.Composed(
        [sql.SQL("SET {} = {};\n").format(sql.Identifier(name), value) for name, value in wanted.items()]
    )


def value_of(session: Session, query: Any, parameters: Any = None) -> Any:
    return session.execute(query, parameters).fetchall()[0][0]


def programs_for(server_version: int) -> Path:
    """The folder of the oldest pg_dump that can read the server: its output suits the most targets."""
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
