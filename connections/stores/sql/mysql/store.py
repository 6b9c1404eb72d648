import ssl
from functools import partial
from typing import Any

import pymysql

from connections.stores.base import Setting
from connections.stores.sql.address import CONNECT_SECONDS, Server, server_settings
from connections.stores.sql.errors import Obstacle
from connections.stores.sql.mysql.session import MysqlSession
from connections.stores.sql.mysql.writer import MysqlWriter
from connections.stores.sql.store import ServerStore
from governance.errors import Refusal

_TLS_MODES = ("verify-full", "verify-ca", "require", "prefer", "disable")
_OBSTACLES = {
    r"^\((1045|1698|1820|1862|4151|3118|2059)": Obstacle.LOGIN,
    r"^\((1129|1130)": Obstacle.NOT_ADMITTED,
    r"^\(1044": Obstacle.PRIVILEGE,
    r"^\(1049": Obstacle.DATABASE,
    r"^\((1040|1203|1226)": Obstacle.CROWDED,
    r"^\((2026|3159)|SSL": Obstacle.TLS,
    r"Errno -[0-9]|nodename": Obstacle.HOST,
}


def _tls(server: Server) -> dict[str, Any]:
    authority = server.options.get("sslrootcert")
    mode = server.options.get("sslmode", "verify-full" if authority else "prefer")
    if mode in ("prefer", "disable"):
        return {"ssl_disabled": mode == "disable"}
    try:
        context = ssl.create_default_context(cafile=None if authority == "system" else authority)
    except OSError:
        raise Refusal("sslrootcert must be a file of certificates where maskgov runs, or system.") from None
    context.check_hostname = mode == "verify-full"
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # which MySQL's own certificates fail
    context.verify_mode = ssl.CERT_NONE if mode == "require" else ssl.CERT_REQUIRED
    return {"ssl": context}


def _connect(server: Server) -> Any:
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
        raise server.refusal(error, _OBSTACLES) from None
    driver._read_timeout = None  # type: ignore[attr-defined]  # it was for the greeting, and has no setter
    return driver


class MysqlStore(ServerStore):
    schemes = ("mysql", "mariadb")
    label = MysqlSession.label
    example = "mysql://user@host/database"
    port, writer = 3306, MysqlWriter
    settings = (
        *server_settings(port),
        Setting("sslmode", "TLS", "verify-full also checks the server's name.", choices=_TLS_MODES),
        Setting("sslrootcert", "Certificate authority", "A file where maskgov runs, or system."),
    )

    def log_in(self, server: Server) -> MysqlSession:
        return MysqlSession(partial(_connect, server))
