"""Connects to MySQL or MariaDB as their own programs would, and lists what a database holds."""

import getpass
import hashlib
import os
from pathlib import Path
from typing import Any, NamedTuple, Self
from urllib.parse import parse_qsl, unquote, urlsplit

import pymysql
from pydantic import BaseModel, Field

from governance.errors import Refusal, listing
from maskgov.client.pull.destinations.base import LOCK_WAIT_SECONDS

HIDDEN = "_maskgov_pull"
"""All that pull keeps in a database for itself has a name that starts so."""
STAGED = f"{HIDDEN}_new_"
RETIRED = f"{HIDDEN}_old_"

_USUAL_SOCKETS = ("/run/mysqld/mysqld.sock", "/var/lib/mysql/mysql.sock", "/tmp/mysql.sock")  # noqa: S108
_OPTIONS = {"socket", "unix_socket", "ssl_ca", "charset", "encoding"}
_SETTINGS = f"SET sql_mode = '', foreign_key_checks = 0, time_zone = '+00:00', lock_wait_timeout = {LOCK_WAIT_SECONDS}"
_TABLES = """SELECT IF(table_type = 'VIEW', 'VIEW', 'TABLE'), table_name
FROM information_schema.tables WHERE table_schema = DATABASE() ORDER BY 1, 2"""
_PROGRAMS = [
    "SELECT routine_type, routine_name FROM information_schema.routines WHERE routine_schema = DATABASE() ORDER BY 1",
    "SELECT 'EVENT', event_name FROM information_schema.events WHERE event_schema = DATABASE()",
    """SELECT 'TRIGGER', trigger_name FROM information_schema.triggers WHERE trigger_schema = DATABASE()
    ORDER BY action_order""",
]


def quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


class Address(BaseModel, frozen=True):
    database: str
    host: str
    port: int
    socket: str | None
    user: str
    password: str = Field(repr=False)
    ssl_ca: str | None

    @classmethod
    def of(cls, url: str) -> Self:
        try:
            parts = urlsplit(url)
            port = parts.port or int(os.environ.get("MYSQL_TCP_PORT", 0))
        except ValueError:
            raise Refusal("The host or the port in the database's URL is not valid.") from None
        options = {name.replace("-", "_"): value for name, value in parse_qsl(parts.query)}
        if options.keys() - _OPTIONS:
            raise Refusal(f"The database's URL may have only these options: {listing(sorted(_OPTIONS))}.")
        if not (database := unquote(parts.path[1:])):
            raise Refusal("The URL names no database. Write it as mysql://HOST/NAME.")
        host = unquote(parts.hostname or "") or os.environ.get("MYSQL_HOST", "localhost")
        socket = options.get("socket") or options.get("unix_socket") or (host if host.startswith("/") else None)
        if not socket and host == "localhost" and not port:
            socket = os.environ.get("MYSQL_UNIX_PORT") or next(filter(lambda s: Path(s).exists(), _USUAL_SOCKETS), None)
        return cls(
            database=database,
            host=host,
            port=port or 3306,
            socket=socket,
            user=unquote(parts.username or "") or getpass.getuser(),
            password=unquote(parts.password or "") or os.environ.get("MYSQL_PWD", ""),
            ssl_ca=options.get("ssl_ca"),
        )


class Named(NamedTuple):
    kind: str
    name: str

    @property
    def is_hidden(self) -> bool:
        return self.name.startswith(HIDDEN)


class Session:
    def __init__(self, address: Address) -> None:
        tls: dict[str, Any] = {"ssl_verify_cert": True, "ssl_verify_identity": True} if address.ssl_ca else {}
        self.connection = pymysql.connect(
            host=address.host,
            port=address.port,
            unix_socket=address.socket,
            user=address.user,
            password=address.password.encode(),
            charset="utf8mb4",
            autocommit=True,
            ssl_ca=address.ssl_ca,
            **tls,
        )
        self.database = address.database
        self.reset()

    def close(self) -> None:
        self.connection.close()

    def reset(self) -> None:
        self.run(_SETTINGS)

    def run(self, statement: str | bytes, *values: object) -> list[Any]:
        with self.connection.cursor() as cursor:
            cursor.execute(statement, values or None)
            return list(cursor.fetchall())

    def lock(self, purpose: str) -> bool:
        """Take a lock that lasts as long as the session, and return whether that worked."""
        return bool(self.run("SELECT GET_LOCK(%s, %s)", self._lock_name(purpose), LOCK_WAIT_SECONDS)[0][0])

    def unlock(self, purpose: str) -> None:
        self.run("DO RELEASE_LOCK(%s)", self._lock_name(purpose))

    def _lock_name(self, purpose: str) -> str:
        return f"maskgov {purpose} {hashlib.sha256(self.database.lower().encode()).hexdigest()[:40]}"

    def tables(self, prefix: str = "") -> list[Named]:
        """Return the tables and the views."""
        return [Named(kind, name) for kind, name in self.run(_TABLES) if name.startswith(prefix)]

    def programs(self) -> list[Named]:
        """Return the routines, events and triggers, but not pull's marks."""
        found = [Named(*row) for query in _PROGRAMS for row in self.run(query)]
        return [program for program in found if not program.is_hidden]

    def drop(self, objects: list[Named]) -> None:
        """Drop the objects. All tables go in one statement, which locks them all before it drops any."""
        for kind, name in objects:
            if kind != "TABLE":
                self.run(f"DROP {kind} IF EXISTS {quoted(name)}")
        if tables := [quoted(name) for kind, name in objects if kind == "TABLE"]:
            self.run(f"DROP TABLE {', '.join(tables)}")
