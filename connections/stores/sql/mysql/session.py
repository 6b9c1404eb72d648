import hashlib
import re
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from functools import cached_property, partial
from typing import Any

import polars as pl
import pymysql
import sqlalchemy as sa

from connections.catalogue import Column, Counter, Counters, Table
from connections.stores.mapping import Mapped
from connections.stores.portable import Family, Misfit, Portable
from connections.stores.sql.address import LOCK_WAIT_SECONDS
from connections.stores.sql.alchemy import adopt
from connections.stores.sql.definitions import Definition, Schema
from connections.stores.sql.errors import Cause, by_code
from connections.stores.sql.merging import Merge
from connections.stores.sql.mysql import rows
from connections.stores.sql.mysql.charsets import Charset, read_charsets
from connections.stores.sql.mysql.lines import LineCursor
from connections.stores.sql.mysql.replicas import mariadb_replicates, mysql_replicates
from connections.stores.sql.mysql.schema import read_definitions, read_schema
from connections.stores.sql.reflection import Declared
from connections.stores.sql.server_session import ServerSession
from connections.stores.sql.table_plan import TablePlan
from connections.stores.sql.types import LARGEST_SINGLE, TypeMap, base_of, column_type, sizes_of, whole_numbers
from governance.errors import Refusal, listing
from masking.columns import ColumnKind, ColumnType

# Strict, but for the zeros and the dates that a source may hold.
_MODE = "STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES,NO_ENGINE_SUBSTITUTION"
_SETTINGS = (
    f"sql_mode = '{_MODE}', time_zone = '+00:00', foreign_key_checks = 0, unique_checks = 1, sql_notes = 1, "
    "sql_quote_show_create = 1, sql_safe_updates = 0, sql_select_limit = 18446744073709551615, sql_big_selects = 1, "
    "wait_timeout = 2000000, net_write_timeout = 2000000, completion_type = 0, "
    f"lock_wait_timeout = {LOCK_WAIT_SECONDS}, innodb_lock_wait_timeout = {LOCK_WAIT_SECONDS}"
)
_MARIADB_SETTINGS = (
    "max_statement_time = 0, idle_transaction_timeout = 0, idle_readonly_transaction_timeout = 0, "
    "idle_write_transaction_timeout = 0, system_versioning_alter_history = KEEP"
)
_TABLES = "FROM information_schema.tables t WHERE table_schema = DATABASE() AND table_type NOT IN ('VIEW', 'SEQUENCE')"
_COLUMNS = """SELECT column_name, column_type, is_nullable, column_default, extra, generation_expression
FROM information_schema.columns WHERE table_schema = DATABASE() AND table_name = :name ORDER BY ordinal_position"""
_TRIGGERS = "SELECT trigger_name, event_object_table FROM information_schema.triggers WHERE trigger_schema = DATABASE()"
_SHAPES = r"(multi)?(point|linestring|polygon)|geom\w+|vector"
_UNSAFE_TO_REPLICATE = 1592
_CASTS = {
    Family.INTEGER: "DECIMAL(65)",
    Family.BOOLEAN: "SIGNED",
    Family.FLOAT: "DOUBLE",
    Family.DATE: "DATE",
    Family.TIMESTAMP: "DATETIME(6)",
    Family.INSTANT: "DATETIME(6)",
    Family.TIME: "TIME(6)",
}
_LOCK_TIMEOUT = "1205"
_EXCLUSIVE = re.compile(r"(?:RENAME|ALTER|DROP|CREATE|LOCK) (?!TEMPORARY )")
_TURN_SECONDS = 1
_KEY_DEMANDS = "SHOW VARIABLES WHERE variable_name IN ('sql_require_primary_key', 'innodb_force_primary_key')"
ROW_KEY = "maskgov_row bigint unsigned AUTO_INCREMENT PRIMARY KEY"
"""For maskgov's own passing tables: a server may take none without a primary key, not even a temporary one."""
_TO_WRITE = ["SELECT", "INSERT", "UPDATE", "DELETE", "CREATE", "DROP"]
_TO_CREATE = {
    "table": ["ALTER"],
    "view": ["CREATE VIEW", "SHOW VIEW"],
    "trigger": ["TRIGGER"],
    **dict.fromkeys(["function", "procedure"], ["CREATE ROUTINE", "ALTER ROUTINE"]),  # noqa: RUF024
}


class MysqlSession(ServerSession):
    label, grammar, longest_name, quotes = "MySQL or MariaDB", "mysql", 64, "``"
    table_options = "ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin"
    literal = r"'(?:[^'\\]|\\.|'')*'"
    sampling = "WHERE RAND(0) * 100 < {percent}"
    copies_schema, checks_references = True, False
    if_not_primary = "If it is another server that only has the primary's server_id, give it one of its own."
    types = TypeMap(
        integers={2**15: "smallint", 2**31: "int", 2**63: "bigint", 2**64: "decimal(20,0)"},
        decimal="decimal({},{})",
        most_digits=65,
        single="float",
        text="varchar({})",
        longest_text=255,
        keyed_text="varchar(255)",
        keyed_binary="varbinary(255)",
        others={
            **dict.fromkeys([Family.TIMESTAMP, Family.INSTANT], "datetime(6)"),
            Family.TEXT: "longtext",
            Family.DECIMAL: "decimal(65,30)",
            Family.FLOAT: "double",
            Family.BOOLEAN: "tinyint(1)",
            Family.UUID: "char(36)",
            Family.DATE: "date",
            Family.TIME: "time(6)",
            Family.JSON: "json",
            Family.BINARY: "longblob",
        },
    )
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
        self._connect, self.is_mariadb = connect, "MariaDB" in self.driver.get_server_info()
        with self.explaining("Starting the session"):
            self.run(f"SET SESSION {_SETTINGS}, {_MARIADB_SETTINGS if self.is_mariadb else 'max_execution_time = 0'}")
            self.ignores_case = bool(self.value("SELECT @@lower_case_table_names"))
            self._largest_statement = self.value("SELECT @@max_allowed_packet")
        self.binlog_position: tuple[str, int] | None = None
        """Of the snapshot, where the server says it: the file, and the place in it."""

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

    def code_of(self, error: Any) -> str:
        return str(error.args[0]) if error.args and isinstance(error.args[0], int) else "0"

    def column_in(self, error: Any, columns: Sequence[str]) -> str:
        said = str(error.args[-1])
        return next((name for name in columns if re.search(rf"['`]{re.escape(name)}['`] at row \d+$", said)), "")

    def identity(self) -> str:
        server = "@@hostname, @@port, @@datadir" if self.is_mariadb else "@@server_uuid"
        [parts] = self.rows(f"SELECT {server}, IF(@@lower_case_table_names, LOWER(DATABASE()), DATABASE())")
        return f"mysql:{hashlib.sha256(repr(tuple(parts)).encode()).hexdigest()[:32]}/"

    def is_replica_of(self, other: ServerSession) -> bool:
        """By the transactions that it has applied, which any user may ask for, and through any chain of replicas."""
        if not isinstance(other, MysqlSession) or self.is_mariadb != other.is_mariadb:
            return False
        if self.fold(self.value("SELECT DATABASE()")) != self.fold(other.value("SELECT DATABASE()")):
            return False
        return mariadb_replicates(self, other) if self.is_mariadb else mysql_replicates(self, other)

    def fold(self, name: str) -> str:
        return name.lower() if self.ignores_case else name

    def account(self) -> str:
        return "@".join(map(self.quote, self.value("SELECT CURRENT_USER()").rsplit("@", 1)))

    def version(self) -> str:
        return f"{'MariaDB' if self.is_mariadb else 'MySQL'} {self.value('SELECT VERSION()').partition('-')[0]}"

    def is_read_only(self) -> bool:
        return self.value("SELECT @@read_only") not in (0, "OFF")

    def lock(self, purpose: str, seconds: int = 0) -> bool:
        name = f"maskgov {purpose} {self.identity()}"
        return bool(self.value("SELECT GET_LOCK(:name, :seconds)", name=name, seconds=seconds))

    @cached_property
    def _privileges(self) -> set[str]:
        database, held = self.value("SELECT DATABASE()"), set()
        for (grant,) in self.rows("SHOW GRANTS"):
            if found := re.match(r"GRANT (.+?) ON (\*|`(?:[^`]|``)*`)\.", grant):
                pattern = found[2].strip("`").replace("*", "%").lower()
                if self.value("SELECT :name LIKE :pattern", name=database.lower(), pattern=pattern):
                    held |= {name + " ON *" * (found[2] == "*") for name in found[1].split(", ")}
        return held | {name.removesuffix(" ON *") for name in held}

    def holds(self, privilege: str, where: str = "") -> bool:
        return bool({privilege + where, "ALL PRIVILEGES" + where} & self._privileges)

    def table_names(self) -> list[str]:
        return sorted(self.engines())

    def engines(self) -> dict[str, str]:
        return dict(self.rows(f"SELECT table_name, COALESCE(engine, '') {_TABLES} AND table_type <> 'TEMPORARY'"))

    def without_rollback(self) -> set[str]:
        safe = {row[0] for row in self.rows("SELECT engine FROM information_schema.engines WHERE transactions = 'YES'")}
        return {name for name, engine in self.engines().items() if engine not in safe}

    def create_statement(self, name: str) -> str:
        return str(self.rows(f"SHOW CREATE TABLE {self.table(name)}")[0][1])

    def columns(self, inspector: sa.Inspector, name: str) -> list[Declared]:
        """SQLAlchemy knows neither geometry nor MariaDB's own types."""
        sql, declared = self.create_statement(name), []
        for column, spelling, nullable, default, extra, generation in self.rows(_COLUMNS, name=name):
            if spelling == "longtext" and f"CHECK (json_valid({self.quote(column)}))" in sql:
                spelling = "json"
            spelling += " /* binary */" if re.fullmatch(_SHAPES, base_of(spelling)) else ""
            has_default = default is not None or "auto_increment" in extra
            declared.append(Declared(column, spelling, nullable == "YES", has_default, generation or None))
        return declared

    def column_type(self, spelling: str) -> ColumnType:
        base = base_of(spelling)
        if base == "bit":
            bits = sizes_of(spelling)[0]
            return whole_numbers(2.0**bits) if bits > 1 else ColumnType(kind=ColumnKind.BOOLEAN)
        if base == "float":
            return ColumnType(kind=ColumnKind.FLOAT, limit=LARGEST_SINGLE)
        return whole_numbers(2156) if base == "year" else column_type(spelling, fraction=0)

    def row_estimates(self, names: Sequence[str]) -> dict[str, int]:
        counts = dict(self.rows(f"SELECT table_name, table_rows {_TABLES}"))
        return {name: counts.get(name) or 0 for name in names}

    def counters(self, tables: Iterable[Table]) -> Counters:
        counters: Counters = {}
        for table in tables:
            sql = self.create_statement(table.name)  # MySQL's information_schema may be a day behind
            following = re.search(r"\n\) ENGINE=\w+ AUTO_INCREMENT=(\d+)", sql)
            position = int(following[1]) - 1 if following else 0
            for column in table.columns:
                definition = rf"\n  {re.escape(self.quote(column.name))} [^'\n]* AUTO_INCREMENT\b"
                if column.kind == ColumnKind.INTEGER and column.limit and re.search(definition, sql):
                    counters[table.name] = {column.name: Counter(position=position, limit=int(column.limit) - 1)}
        return counters

    def definitions(self) -> list[Definition]:
        return list(read_definitions(self))

    def triggers(self) -> Sequence[tuple[str, str]]:
        return self.rows(_TRIGGERS)

    def schema(self, tables: Sequence[Table], left_out: Sequence[str]) -> Schema:
        return read_schema(self, tables, left_out)

    def take_snapshot(self) -> None:
        if self.binlog_position:  # a feed has taken it already
            return
        self.run("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
        self.run("START TRANSACTION WITH CONSISTENT SNAPSHOT")
        status = {name.lower(): value for name, value in self.rows("SHOW STATUS LIKE 'binlog_snapshot_%'")}
        if file := status.get("binlog_snapshot_file"):
            self.binlog_position = file, int(status["binlog_snapshot_position"])

    def selected(self, column: Column) -> str:
        name, base = self.quote(column.name), base_of(column.type)
        if rows.is_binary(column) or column.kind == ColumnKind.TEXT:
            return name
        # A float would be printed with six digits only.
        added = " + 0e0" if base == "float" else " + 0" if base in ("bit", "year") or "zerofill" in column.type else ""
        if not self.is_mariadb and (base == "float" or (base == "double" and not sizes_of(column.type))):
            # MySQL's own cast has 22 characters, and may drop a digit to fit. Its JSON spells a number as MariaDB does.
            return f"TRIM(TRAILING '.0' FROM CAST(CAST({name}{added} AS JSON) AS CHAR))"
        return f"CAST({name}{added if base not in ('enum', 'set') else ''} AS CHAR)"

    def cursor(self) -> Any:
        return self.driver.cursor(pymysql.cursors.SSCursor)

    def batches(self, name: str, columns: Sequence[Column], percent: float) -> Iterator[pl.DataFrame]:
        if not columns or any(map(rows.is_large, columns)):
            return super().batches(name, columns, percent)
        query = self.query(name, [rows.joined([*map(self.selected, columns)], columns)], percent)
        return self.stream(LineCursor(self.driver), query, partial(rows.split, columns=columns, table=name))

    @cached_property
    def _charsets(self) -> dict[tuple[str, str], Charset]:
        return read_charsets(self)

    def code_pages(self) -> dict[tuple[str, str], str]:
        return {place: charset.code_page for place, charset in self._charsets.items()}

    def finds_row(self, name: str, columns: Sequence[Column], given: pl.DataFrame, condition: str) -> bool:
        self.end_stream()
        typed = ", ".join(f"{self._typed(name, c, f'c{n}')} AS {self.quote(c.name)}" for n, c in enumerate(columns))
        row = "SELECT " + ", ".join(f"%s AS c{number}" for number in range(len(columns)))
        with self.driver.cursor() as cursor:
            rows = " UNION ALL ".join(cursor.mogrify(row, values) for values in given.iter_rows())
            table = f"(SELECT {typed} FROM ({rows}) AS given) AS {self.quote(name)}"
            return bool(cursor.execute(f"SELECT 1 FROM {table} WHERE {condition} LIMIT 1"))

    def _typed(self, table: str, column: Column, text: str) -> str:
        """Return an expression that gives a canonical text the column's type."""
        family = Portable.of(column).family
        if charset := self._charsets.get((table, column.name)):
            return f"CONVERT({text} USING {charset.name}) COLLATE {charset.collation}"
        if family == Family.BINARY:
            return f"UNHEX(SUBSTRING({text}, 3))"
        if family == Family.DECIMAL:
            return f"CAST({text} AS DECIMAL(65, {column.scale or 0}))"
        if family == Family.BOOLEAN:
            text = f"CASE {text} WHEN 't' THEN '1' WHEN 'f' THEN '0' ELSE {text} END"
        return f"CAST({text} AS {_CASTS[family]})" if family in _CASTS else text

    def fit(self, values: pl.Series, column: Column) -> pl.Series:
        if column.kind == ColumnKind.FLOAT and len(sizes := sizes_of(column.type)) == 2:
            return Portable(Family.DECIMAL, scale=sizes[1]).fit(values)
        return values

    def encode(self, values: pl.Series, column: Column, originals: pl.Series | None = None) -> pl.Series:
        """The server would take a number for a label's position, or for a short year."""
        base, filled = base_of(column.type), values.drop_nulls()
        if base in ("enum", "set"):
            labels = filled.filter(filled != "").str.split(",").explode() if base == "set" else filled
            if not labels.is_in(rows.labels_of(column)).all():
                raise Misfit("a value that is not in the list")
        if base == "year" and not filled.str.contains("^(?:0|[0-9]{4})$").all():
            raise Misfit("a number that is no year")
        return super().encode(values, column)

    def insert(self, name: str, columns: Sequence[Column], batch: pl.DataFrame) -> None:
        """Not by LOAD DATA LOCAL, which lets a server ask for any file, and turns errors into warnings."""
        head = f"INSERT INTO {self.table(name)} ({', '.join(self.quote(c.name) for c in columns)}) VALUES ".encode()
        with self.transaction():
            for values in rows.values_of(batch, columns):
                self.change(head + values)

    def change(self, statement: str | bytes) -> None:
        if len(statement) >= self._largest_statement:
            raise pymysql.DataError(1153, "")
        with self.driver.cursor() as cursor:
            cursor.execute(statement)
            for _, code, said in self.driver.show_warnings() if cursor.warning_count else ():
                if code != _UNSAFE_TO_REPLICATE:
                    raise pymysql.DataError(code, said)

    def create_stage(self, merge: Merge) -> None:
        self.run(f"CREATE TABLE {merge.stage} ({ROW_KEY}) AS SELECT {merge.columns} FROM {merge.target} WHERE 1 = 0")

    @cached_property
    def _demands_keys(self) -> bool:
        return "ON" in dict(self.rows(_KEY_DEMANDS)).values()

    def lacks_key(self, one: Mapped) -> bool:
        """MariaDB also takes a unique key without NULLs."""
        filled = {name for name, column in one.pairs.items() if not column.nullable}
        keys = (key for key in one.source.unique_keys if key.primary or (self.is_mariadb and not key.partial))
        return self._demands_keys and not any(key.columns and set(key.columns) <= filled for key in keys)

    def update_statement(self, merge: Merge, changed: Sequence[str]) -> str:
        assignments = ", ".join(f"t.{name} = s.{name}" for name in changed)
        return f"UPDATE {merge.target} t JOIN {merge.stage} s ON {merge.matching} SET {assignments}"

    def check_target(self, plan: TablePlan) -> None:
        findings = plan.findings
        kinds = plan.created_kinds
        loaded = {one.name for one in plan.existing}
        if loose := sorted(self.without_rollback() & loaded):
            findings.problems.append(
                f"The engine of the target's {listing(loose)} cannot undo a failed load. Convert to InnoDB, or load "
                "with replace."
            )
        needed = dict.fromkeys([*_TO_WRITE, *(name for kind in sorted(kinds) for name in _TO_CREATE[kind])])
        if lacking := [name for name in needed if not self.holds(name)]:
            findings.problems.append(f"The target's user lacks these privileges: {', '.join(lacking)}. Grant them.")
        if loaded and not self.holds("TRIGGER"):
            findings.problems.append("The target's user cannot see which triggers the load sets off. Grant TRIGGER.")
        is_guarded = self.value("SELECT @@log_bin AND NOT @@log_bin_trust_function_creators")
        if kinds & {"trigger", "function"} and is_guarded and not self.holds("SUPER", " ON *"):
            findings.problems.append(
                "The target keeps a binary log, and so lets only SUPER users create triggers and functions. "
                "Set log_bin_trust_function_creators there."
            )

    def check_references(self, *, wanted: bool) -> None:
        self.run(f"SET SESSION foreign_key_checks = {wanted:d}")

    def create(self, definition: Definition) -> None:
        self.connection.execute(sa.text("SET SESSION sql_mode = :mode"), {"mode": definition.mode})
        try:
            super().create(definition)
        finally:
            self.run(f"SET SESSION sql_mode = '{_MODE}'")

    def rename(self, pairs: Sequence[tuple[str, str]]) -> None:
        if pairs:
            self.run(f"RENAME TABLE {', '.join(f'{self.table(old)} TO {self.table(new)}' for old, new in pairs)}")
