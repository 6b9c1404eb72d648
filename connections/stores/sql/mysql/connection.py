"""One connection to MySQL or MariaDB: its settings, its errors, and what its user may do."""

import re
import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from functools import cached_property
from typing import Any

import pymysql
import sqlalchemy as sa

from connections.stores.sql.address import LOCK_WAIT_SECONDS
from connections.stores.sql.alchemy import AlchemyConnection, adopt
from connections.stores.sql.errors import Cause, by_code
from governance.errors import Refusal

# Strict, but for the zeros and the dates that a source may hold.
SQL_MODE = "STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES,NO_ENGINE_SUBSTITUTION"
_SETTINGS = (
    f"sql_mode = '{SQL_MODE}', time_zone = '+00:00', foreign_key_checks = 0, unique_checks = 1, sql_notes = 1, "
    "sql_quote_show_create = 1, sql_safe_updates = 0, sql_select_limit = 18446744073709551615, sql_big_selects = 1, "
    "wait_timeout = 2000000, net_write_timeout = 2000000, completion_type = 0, "
    f"lock_wait_timeout = {LOCK_WAIT_SECONDS}, innodb_lock_wait_timeout = {LOCK_WAIT_SECONDS}"
)
_MARIADB_SETTINGS = (
    "max_statement_time = 0, idle_transaction_timeout = 0, idle_readonly_transaction_timeout = 0, "
    "idle_write_transaction_timeout = 0, system_versioning_alter_history = KEEP"
)
_UNSAFE_TO_REPLICATE = 1592
_LOCK_TIMEOUT = "1205"
_EXCLUSIVE = re.compile(r"(?:RENAME|ALTER|DROP|CREATE|LOCK) (?!TEMPORARY )")
_TURN_SECONDS = 1


class MysqlConnection(AlchemyConnection):
    label = "MySQL or MariaDB"
    dialect_name = "mysql"
    grammar = "mysql"
    quotes = "``"
    literal = r"'(?:[^'\\]|\\.|'')*'"
    causes = by_code(
        {
            Cause.LOST: "0 1053 1317 1927 2006 2013 4031",
            Cause.LOCKED: "1205 1213",
            Cause.CHANGED: "1412",
            Cause.DUPLICATE: "1022 1062 1586",
            Cause.NULL: "1048 1138 1263 1364",
            Cause.ORPHAN: "1451 1452",
            Cause.CHECK: "1526 3819 4025",
            Cause.TRIGGER: "1442 1644",
            Cause.MISFIT: "1264 1265 1292 1366 1367 1406 1416 3140",
            Cause.ENCODING: "1300 1977",
            Cause.TOO_LARGE: "1153 1301",
            Cause.TOO_WIDE: "1071 1117 1118 1170",
            Cause.KEYLESS: "1173 3750",
            Cause.PRIVILEGE: "1044 1142 1143 1227 1370 1419",
            Cause.READ_ONLY: "1290 1792",
            Cause.SYNTAX: "1064",
            Cause.MISSING: "1054 1146 1273 1286 1305 1356",
            Cause.EXISTS: "1050 1304 1359 1826",
            Cause.FULL: "1021 1114",
        }
    )

    def __init__(self, connect: Callable[[], Any]) -> None:
        super().__init__(adopt(connect(), "mysql+pymysql"))
        self._connect = connect
        self.is_mariadb = "MariaDB" in self.driver.get_server_info()
        with self.explaining("Starting the session"):
            self.run(f"SET SESSION {_SETTINGS}, {_MARIADB_SETTINGS if self.is_mariadb else 'max_execution_time = 0'}")
            self.ignores_case = bool(self.value("SELECT @@lower_case_table_names"))
            self._largest_statement = self.value("SELECT @@max_allowed_packet")

    def close(self) -> None:
        if result := self.driver._result:
            result.unbuffered_active = False  # or PyMySQL would try to read the rest later
        super().close()

    def interrupt(self) -> None:
        with suppress(Refusal, pymysql.Error), closing(self._connect()) as other:
            other.query(f"KILL {self.driver.thread_id():d}")

    def run(self, statement: str) -> sa.CursorResult[Any]:
        """Wait for a whole table in short turns, since everyone else who uses it queues behind such a wait."""
        if not _EXCLUSIVE.match(statement):
            return super().run(statement)
        deadline = time.monotonic() + LOCK_WAIT_SECONDS
        super().run(f"SET SESSION lock_wait_timeout = {_TURN_SECONDS}")
        try:
            while True:
                try:
                    return super().run(statement)
                except sa.exc.DBAPIError as error:
                    if self.code_of(error.orig) != _LOCK_TIMEOUT or time.monotonic() > deadline:
                        raise
                time.sleep(_TURN_SECONDS)
        finally:
            with suppress(sa.exc.SQLAlchemyError):  # a lost connection has been reported already
                super().run(f"SET SESSION lock_wait_timeout = {LOCK_WAIT_SECONDS}")

    def change(self, statement: str | bytes) -> None:
        """Run a statement that stores values. The server only warns of some that it cuts, so a warning fails it."""
        if len(statement) >= self._largest_statement:
            raise pymysql.DataError(1153, "")
        with self.driver.cursor() as cursor:
            cursor.execute(statement)
            for _, code, said in self.driver.show_warnings() if cursor.warning_count else ():
                if code != _UNSAFE_TO_REPLICATE:
                    raise pymysql.DataError(code, said)

    def code_of(self, error: Any) -> str:
        return str(error.args[0]) if error.args and isinstance(error.args[0], int) else "0"

    def column_in(self, error: Any, columns: Sequence[str]) -> str:
        said = str(error.args[-1])
        return next((name for name in columns if re.search(rf"['`]{re.escape(name)}['`] at row \d+$", said)), "")

    def fold(self, name: str) -> str:
        return name.lower() if self.ignores_case else name

    def account(self) -> str:
        return "@".join(map(self.quote, self.value("SELECT CURRENT_USER()").rsplit("@", 1)))

    @cached_property
    def _privileges(self) -> set[str]:
        database = self.value("SELECT DATABASE()")
        held = set()
        for (grant,) in self.rows("SHOW GRANTS"):
            if found := re.match(r"GRANT (.+?) ON (\*|`(?:[^`]|``)*`)\.", grant):
                pattern = found[2].strip("`").replace("*", "%").lower()
                if self.value("SELECT :name LIKE :pattern", name=database.lower(), pattern=pattern):
                    scope = " ON *" if found[2] == "*" else ""
                    held |= {name + scope for name in found[1].split(", ")}
        return held | {name.removesuffix(" ON *") for name in held}

    def holds(self, privilege: str, where: str = "") -> bool:
        return bool({privilege + where, "ALL PRIVILEGES" + where} & self._privileges)
