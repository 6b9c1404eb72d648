import ssl
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from typing import Any, cast

import pymysql

from connections.stores.address import AddressField
from connections.stores.capabilities import (
    ChangeSource,
    ChangeTarget,
)
from connections.stores.cdc.changes import Feed, Sink
from connections.stores.errors import TargetBusy
from connections.stores.findings import Findings
from connections.stores.loading import Follow, Loading
from connections.stores.sql.address import CONNECT_SECONDS, ServerAddress, server_settings
from connections.stores.sql.errors import ConnectFailure
from connections.stores.sql.mysql.feed import MysqlFeed
from connections.stores.sql.mysql.session import MysqlSession
from connections.stores.sql.mysql.sink import MysqlSink
from connections.stores.sql.mysql.writer import MysqlWriter
from connections.stores.sql.protection import Protection
from connections.stores.sql.server_session import ServerSession
from connections.stores.sql.store import ServerStore
from governance.errors import Problems, refuse_if

_TLS_MODES = ("verify-full", "verify-ca", "require", "prefer", "disable")
_TO_FOLLOW = ("ALTER", "CREATE TEMPORARY TABLES", "TRIGGER")
_CONNECT_FAILURES = {
    r"^\((1045|1698|1820|1862|4151|3118|2059)": ConnectFailure.LOGIN,
    r"^\((1129|1130)": ConnectFailure.NOT_ADMITTED,
    r"^\(1044": ConnectFailure.PRIVILEGE,
    r"^\(1049": ConnectFailure.DATABASE,
    r"^\((1040|1203|1226)": ConnectFailure.CROWDED,
    r"EOF occurred": ConnectFailure.UNREACHABLE,
    r"^\((2026|3159)|SSL": ConnectFailure.TLS,
    r"Errno -[0-9]|nodename": ConnectFailure.HOST,
}


def _sslmode(server: ServerAddress) -> str:
    return server.options.get("sslmode", "verify-full" if server.is_verified_by_default else "prefer")


def _tls(server: ServerAddress) -> dict[str, Any]:
    mode = _sslmode(server)
    if mode in ("prefer", "disable"):
        return {"ssl_disabled": mode == "disable"}
    context = server.tls_context()
    context.check_hostname = mode == "verify-full"
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # which MySQL's own certificates fail
    context.verify_mode = ssl.CERT_NONE if mode == "require" else ssl.CERT_REQUIRED
    return {"ssl": context}


def _connect(server: ServerAddress) -> Any:
    try:
        driver = pymysql.connect(
            host=server.host,
            port=server.port,
            user=server.user,
            password=server.password.encode(),
            database=server.database,
            charset="utf8mb4",
            autocommit=True,
            local_infile=False,
            program_name="maskgov",
            connect_timeout=CONNECT_SECONDS,
            read_timeout=CONNECT_SECONDS,
            **_tls(server),
        )
    except (pymysql.Error, OSError, ValueError) as error:
        raise server.refusal(error, _CONNECT_FAILURES) from None
    driver._read_timeout = None  # type: ignore[attr-defined]  # it was for the greeting, and has no setter
    return driver


class MysqlStore(ServerStore, ChangeSource, ChangeTarget):
    schemes = ("mysql", "mariadb")
    label = MysqlSession.label
    example = "mysql://user@host/database"
    experimental = "Experimental on MySQL: maskgov has had only brief tests there, on version 9.6."
    port = 3306
    writer = MysqlWriter
    settings = (
        *server_settings(port),
        AddressField(
            "sslmode",
            "TLS",
            "verify-full, which checks the certificate and its name, unless the host is this machine.",
            choices=_TLS_MODES,
        ),
        AddressField("sslrootcert", "Certificate authority", "A file where maskgov runs, or system."),
    )

    def log_in(self, server: ServerAddress) -> MysqlSession:
        return MysqlSession(partial(_connect, server))

    def protection(self, server: ServerAddress, session: ServerSession) -> Protection:
        return Protection.of(_sslmode(server), is_encrypted=isinstance(session.driver._sock, ssl.SSLSocket))

    def is_experimental(self, session: ServerSession) -> bool:
        return not cast(MysqlSession, session).is_mariadb

    def _session(self) -> MysqlSession:
        return cast(MysqlSession, self.connect(as_target=False))

    def feed(self, follow: Follow, name: str) -> Feed:
        return MysqlFeed(self._session)

    def assess_following(self, loading: Loading) -> Findings:
        with closing(self._session()) as session, session.explaining("Inspecting the target"):
            if not (lacking := [name for name in _TO_FOLLOW if not session.holds(name)]):
                return Findings()
            database = session.quote(session.value("SELECT DATABASE()"))
            grant = f"GRANT {', '.join(lacking)} ON {database}.* TO {session.account()};"
            return Findings(Problems([f"The target's user may not do all that a stream needs. Run: {grant}"]))

    @contextmanager
    def sink(self, loading: Loading, name: str) -> Iterator[Sink]:
        refuse_if(self.assess_following(loading).problems)
        with closing(self._session()) as session:
            with session.explaining("Preparing the target"):
                if not session.lock(name[-16:]):
                    raise TargetBusy
                # Or rows that it only looks at would be locked against other jobs and the target's own users.
                if session.value("SELECT @@binlog_format") != "STATEMENT":
                    session.run("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED")
                sink = MysqlSink(session, loading, name)
            yield sink
