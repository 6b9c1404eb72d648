"""SQL Server, Azure SQL and Azure Synapse."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import polars as pl
import sqlalchemy as sa

from connections.catalogue import Column
from connections.stores.address import AddressField
from connections.stores.portable import Family, Misfit, Portable
from connections.stores.sql import freetds
from connections.stores.sql.address import CONNECT_SECONDS, LOCK_WAIT_SECONDS, ServerAddress, server_settings
from connections.stores.sql.alchemy import adopt
from connections.stores.sql.definitions import Definition
from connections.stores.sql.errors import Cause, ConnectFailure, by_code, refusal
from connections.stores.sql.merging import Merge
from connections.stores.sql.protection import Protection
from connections.stores.sql.reflection import DeclaredColumn
from connections.stores.sql.server_session import ServerSession
from connections.stores.sql.store import ServerStore
from connections.stores.sql.types import LARGEST_SINGLE, TypeMap, base_of, column_type, whole_numbers
from governance.extras import require_extra
from masking.columns import ColumnKind, ColumnType

_SYNAPSE = 6
# The driver's own, but for CURSOR_CLOSE_ON_COMMIT, which Synapse refuses.
_AT_LOG_IN = (
    "SET ARITHABORT ON; SET CONCAT_NULL_YIELDS_NULL ON; SET ANSI_NULLS ON; SET ANSI_NULL_DFLT_ON ON; "
    "SET ANSI_PADDING ON; SET QUOTED_IDENTIFIER ON; SET TEXTSIZE 2147483647;"
)
_PROTECTIONS = {
    "verify-full": Protection.VERIFIED,
    "require": Protection.ENCRYPTED,
    "request": Protection.ASKED,
    "off": Protection.NONE,
}
_SHORT = (Family.INTEGER, Family.DECIMAL, Family.BOOLEAN, Family.UUID)
_COLUMNS = """
SELECT c.name, CASE WHEN c.system_type_id = 240 THEN TYPE_NAME(c.user_type_id) ELSE TYPE_NAME(c.system_type_id) END,
    c.max_length, c.precision, c.scale, c.collation_name, c.is_nullable, c.is_identity, c.default_object_id,
    c.generated_always_type, k.definition
FROM sys.columns c LEFT JOIN sys.computed_columns k ON k.object_id = c.object_id AND k.column_id = c.column_id
WHERE c.object_id = OBJECT_ID(:name) ORDER BY c.column_id"""
_NAME = "OBJECT_SCHEMA_NAME({0}) + '.' + OBJECT_NAME({0})"
_DEFINED = f"""
SELECT CASE o.type WHEN 'V' THEN 'view' ELSE 'trigger' END, {_NAME.format("o.object_id")}, m.definition,
    {_NAME.format("o.parent_object_id")}
FROM sys.objects o JOIN sys.sql_modules m ON m.object_id = o.object_id WHERE o.type IN ('V', 'TR')"""
_OWN_TYPES = {
    "bit": ColumnType(kind=ColumnKind.BOOLEAN),
    "tinyint": whole_numbers(2.0**8),
    "real": ColumnType(kind=ColumnKind.FLOAT, limit=LARGEST_SINGLE),
    "money": ColumnType(kind=ColumnKind.DECIMAL, scale=4, limit=9e14),
    "smallmoney": ColumnType(kind=ColumnKind.DECIMAL, scale=4, limit=214748),
    "datetime": ColumnType(kind=ColumnKind.DATE, scale=3),
    "smalldatetime": ColumnType(kind=ColumnKind.DATE, scale=0),
    "sql_variant": ColumnType(kind=ColumnKind.DOCUMENT),
}
_ROUNDED = {"datetime": r"\.[0-9]{2}[124-689]", "smalldatetime": ":[0-9]{2}:(?:0[1-9]|[1-5])"}
_CONNECT_FAILURES = {
    r"\b(4060|916)\b": ConnectFailure.PRIVILEGE,
    r"\b40615\b": ConnectFailure.NOT_ADMITTED,
    r"\b1845[26]\b": ConnectFailure.LOGIN,
    r"\b2001[23]\b": ConnectFailure.HOST,
    r"TLS|SSL|ncrypt|^\(20002,": ConnectFailure.TLS,  # a certificate that is refused has only the general code
}


def spell(base: str, size: int, precision: int, scale: int, collation: str | None, *, is_identity: bool) -> str:
    if base.endswith(("char", "binary")):
        base += f"({'max' if size < 0 else size // 2 if base.startswith('n') else size})"
    elif base in ("decimal", "numeric"):
        base += f"({precision},{scale})"
    elif base in ("datetime2", "datetimeoffset", "time"):
        base += f"({scale})"
    elif base in ("geography", "geometry", "hierarchyid"):
        base += " /* binary */"
    if collation:
        base += f" COLLATE {collation}"
    return f"{base} identity" if is_identity else base


def _is_identity(column: Column) -> bool:
    return column.type.endswith(" identity")


class MssqlSession(ServerSession):
    label = "SQL Server or Synapse"
    dialect_name = "mssql"
    grammar = "tsql"
    quotes = "[]"
    default_schema = "dbo"
    begin = "BEGIN TRANSACTION"
    ending = ";"
    ignores_case = True
    sampling = "TABLESAMPLE ({percent} PERCENT) REPEATABLE (1)"
    if_not_primary = "If it was only restored from the same backup, run ALTER DATABASE … SET NEW_BROKER there."
    types = TypeMap(
        integers={2**15: "smallint", 2**31: "int", 2**63: "bigint", 2**64: "decimal(20,0)"},
        decimal="decimal({},{})",
        most_digits=38,
        single="real",
        text="nvarchar({})",
        longest_text=4000,
        keyed_text="nvarchar(450)",
        keyed_binary="varbinary(900)",
        others={
            **dict.fromkeys([Family.TEXT, Family.JSON], "nvarchar(max)"),
            Family.DECIMAL: "decimal(38,12)",
            Family.FLOAT: "float",
            Family.BOOLEAN: "bit",
            Family.UUID: "uniqueidentifier",
            Family.DATE: "date",
            Family.TIME: "time(7)",
            Family.TIMESTAMP: "datetime2(7)",
            Family.INSTANT: "datetimeoffset(7)",
            Family.BINARY: "varbinary(max)",
        },
    )
    causes = by_code(
        {
            Cause.LOST: "0 20003 20004 20006 20009 20017 20047 40197 40501 40613",
            Cause.LOCKED: "1205 1222",
            Cause.CHANGED: "3961",
            Cause.DUPLICATE: "1505 2601 2627",
            Cause.NULL: "515",
            Cause.ORPHAN: "547",
            Cause.TRIGGER: "3609 50000",
            Cause.MISFIT: "220 241 242 245 2628 8114 8115 8152 8169",
            Cause.TOO_WIDE: "1701 1919 1946",
            Cause.PRIVILEGE: "229 230 262 297 1088 2760",
            Cause.READ_ONLY: "3906",
            Cause.SYNTAX: "102 156",
            Cause.MISSING: "207 208 448",
            Cause.EXISTS: "2714 15335",
            Cause.FULL: "1105 9002",
        }
    )

    def __init__(self, connection: sa.Connection) -> None:
        super().__init__(connection)
        with self.explaining("Starting the session"):
            self.is_synapse = self.value("SELECT CAST(SERVERPROPERTY('EngineEdition') AS int)") == _SYNAPSE
            self.run("SET XACT_ABORT ON; SET ANSI_WARNINGS ON; SET DATEFORMAT ymd")
            self.nulls_collide = not self.is_synapse  # which gets no keys
            if self.is_synapse:
                self.connection.dialect.use_insertmanyvalues = False  # VALUES takes one row there
                self.table_options = "WITH (HEAP)"  # a column store takes no nvarchar(max)
            else:
                self.run(f"SET LOCK_TIMEOUT {1000 * LOCK_WAIT_SECONDS}")

    def interrupt(self) -> None:
        """The driver cannot be called from another thread. A wait for a lock ends by itself."""

    def code_of(self, error: Any) -> str:
        first = error.args[0] if error.args else 0
        code = first[0] if isinstance(first, tuple) else first
        return str(code) if isinstance(code, int) else "0"

    def _guid(self, column: str) -> str:
        """Return one of the database's identifiers, or nothing where this edition has none."""
        if self.is_synapse:
            return ""
        guid = self.value(f"SELECT MAX(CAST({column} AS nvarchar(36))) FROM sys.databases WHERE name = DB_NAME()")
        return str(guid) if guid and guid.strip("0-") else ""

    def is_replica_of(self, other: ServerSession) -> bool:
        """Log shipping, snapshots and geo-replicas are read-only copies, which keep their primary's broker id."""
        if not isinstance(other, MssqlSession) or not self.is_read_only():
            return False
        ours = self._guid("service_broker_guid")
        theirs = other._guid("service_broker_guid")
        if ours and theirs:
            return ours == theirs
        return bool(self.value("SELECT LOWER(DB_NAME())") == other.value("SELECT LOWER(DB_NAME())"))

    def identity(self) -> str:
        """Every replica in an availability group has the same identity."""
        by_name = "SELECT CONCAT(CAST(SERVERPROPERTY('ServerName') AS nvarchar(200)), '/', DB_NAME())"
        place = self._guid("group_database_id") or self.value(by_name)
        return f"mssql:{hashlib.sha256(place.lower().encode()).hexdigest()[:32]}/"

    def version(self) -> str:
        number = self.value("SELECT CAST(SERVERPROPERTY('ProductVersion') AS nvarchar(50))")
        return f"{'Azure Synapse' if self.is_synapse else 'SQL ServerAddress'} {number}"

    def is_read_only(self) -> bool:
        query = "SELECT CAST(DATABASEPROPERTYEX(DB_NAME(), 'Updateability') AS nvarchar(20))"
        return bool(self.value(query) == "READ_ONLY")

    def lock(self, purpose: str, seconds: int = 0) -> bool:
        if self.is_synapse:  # which has no such locks: only maskgov's own queue keeps runs apart
            return True
        self.run(f"EXEC sp_getapplock 'maskgov {purpose}', 'Exclusive', 'Session', {1000 * seconds}")
        return bool(self.value(f"SELECT APPLOCK_MODE('public', 'maskgov {purpose}', 'Session')") == "Exclusive")

    def columns(self, inspector: sa.Inspector, name: str) -> list[DeclaredColumn]:
        """SQLAlchemy knows neither geography nor hierarchyid, nor which columns the server always fills."""
        declared = []
        rows = self.rows(_COLUMNS, name=self.table(name))
        for column, base, size, precision, scale, collation, nullable, counts, default, is_filled, generation in rows:
            spelling = spell(base, size, precision, scale, collation, is_identity=bool(counts))
            generation = generation or ("" if base == "timestamp" or is_filled else None)
            declared.append(DeclaredColumn(column, spelling, bool(nullable), bool(counts or default), generation))
        return declared

    def column_type(self, spelling: str) -> ColumnType:
        return _OWN_TYPES.get(base_of(spelling)) or column_type(spelling, fraction=7)

    def row_estimates(self, names: Sequence[str]) -> dict[str, int]:
        query = (
            f"SELECT {_NAME.format('object_id')}, SUM(rows) FROM sys.partitions WHERE index_id < 2 GROUP BY object_id"
        )
        counts = dict(self.rows(query))
        return {name: 0 if self.is_synapse else counts.get(name, 0) for name in names}

    def definitions(self) -> list[Definition]:
        rows = self.rows(_DEFINED)
        return [Definition(kind=kind, name=name, sql=sql or "", table=table or "") for kind, name, sql, table in rows]

    def take_snapshot(self) -> str | None:
        if self.is_synapse:
            return "Synapse has no snapshots: what changes in the source during the run may not match. Stop its loads."
        has_snapshots = self.value("SELECT snapshot_isolation_state FROM sys.databases WHERE name = DB_NAME()") == 1
        self.run(f"SET TRANSACTION ISOLATION LEVEL {'SNAPSHOT' if has_snapshots else 'SERIALIZABLE'}")
        self.run(self.begin)
        locking = "The run keeps others from writing to what it has read. Set ALLOW_SNAPSHOT_ISOLATION in the source."
        return None if has_snapshots else locking

    def selected(self, column: Column) -> str:
        """The driver would cut times at microseconds."""
        name = self.quote(column.name)
        family = Portable.of(column).family
        if family == Family.BINARY:
            return f"CAST({name} AS varbinary(max))"
        if family == Family.FLOAT:
            return name
        if column.kind == ColumnKind.DATE or family == Family.TIME:
            return f"CONVERT(varchar(40), {name}, 121)"
        if base_of(column.type).endswith("money"):
            return f"CONVERT(varchar(40), {name}, 2)"
        return f"CAST({name} AS nvarchar({50 if family in _SHORT else 'max'}))"

    def fit(self, values: pl.Series, column: Column) -> pl.Series:
        if (rounded := _ROUNDED.get(base_of(column.type))) and values.str.contains(rounded).any():
            raise Misfit("a time that would be rounded")
        return values

    def encode(self, values: pl.Series, column: Column, originals: pl.Series | None = None) -> pl.Series:
        if Portable.of(column).family == Family.INSTANT:
            return values.str.replace(r"\+00$", "+00:00")
        return super().encode(values, column)

    def parameters(self, cells: pl.Series, column: Column) -> list[Any]:
        if Portable.of(column).family == Family.BINARY:  # the driver takes some bytes for text
            return [None if value is None else bytearray(value) for value in super().parameters(cells, column)]
        # In a literal, the server drops a backslash together with the line break after it.
        return cells.str.replace_all(r"\\(\r?\n)", "\\\\${1}${1}").to_list()

    def can_update(self, table: str, column: Column) -> bool:
        return not _is_identity(column)

    @contextmanager
    def _own_numbers(self, table: str, columns: Sequence[Column]) -> Iterator[None]:
        """The server moves the counter past them by itself."""
        is_counted = any(map(_is_identity, columns))
        if is_counted:
            self.run(f"SET IDENTITY_INSERT {table} ON")
        yield
        if is_counted:
            self.run(f"SET IDENTITY_INSERT {table} OFF")

    def insert(self, name: str, columns: Sequence[Column], batch: pl.DataFrame) -> None:
        for column, cells in zip(columns, batch.iter_columns(), strict=True):
            self._check_code_page(name, column, cells)
        with self._own_numbers(self.table(name), [] if "maskgov_stage_" in name else columns):
            super().insert(name, columns, batch)

    def _check_code_page(self, table: str, column: Column, cells: pl.Series) -> None:
        """Refuse a letter that the column's code page lacks, since it would become a question mark."""
        found = re.match(r"(?:char|varchar|text)\b.* COLLATE (\w+)", column.type)
        if not found:
            return
        letters = cells.str.extract_all(r"[^\x00-\x7f]").explode().drop_nulls().unique().str.join("")[0]
        if letters:
            stored = f"CAST(CAST(:letters AS nvarchar(max)) COLLATE {found[1]} AS varchar(max))"
            if self.value(f"SELECT CAST({stored} AS nvarchar(max))", letters=letters) != letters:
                raise refusal(Cause.ENCODING, f"Writing {table}", f"column {column.name}")

    def insert_staged(self, merge: Merge) -> None:
        with self._own_numbers(merge.target, list(merge.mapped.pairs.values())):
            super().insert_staged(merge)

    def create_table(self, name: str, columns: Sequence[Column], keys: Sequence[str]) -> None:
        schema = str(self.split(name)[0])
        if self.value("SELECT SCHEMA_ID(:name)", name=schema) is None:
            self.run(f"CREATE SCHEMA {self.quote(schema)}")
        super().create_table(name, columns, keys)

    def enforced(self, keys: Sequence[str]) -> list[str]:
        return [] if self.is_synapse else list(keys)

    def create_stage(self, merge: Merge) -> None:
        """The stage is made from a union, so that it gets no identity column."""
        rest = f"FROM {merge.target} WHERE 1 = 0"
        both = f"SELECT {merge.columns} {rest} UNION ALL SELECT {merge.columns} {rest}"
        if self.is_synapse:
            self.run(f"CREATE TABLE {merge.stage} WITH (HEAP, DISTRIBUTION = ROUND_ROBIN) AS {both}")
        else:
            self.run(f"SELECT * INTO {merge.stage} FROM ({both}) u")

    def rename(self, pairs: Sequence[tuple[str, str]]) -> None:
        if self.is_synapse:
            for old, new in pairs:
                self.run(f"RENAME OBJECT {self.table(old)} TO {self.quote(self.split(new)[1])}")
            return
        with self.transaction():
            for old, new in pairs:
                names = {"old": self.table(old), "new": self.split(new)[1]}
                self.connection.execute(sa.text("EXEC sp_rename :old, :new"), names)


def _encryption(server: ServerAddress) -> str:
    return server.options.get("encryption", "verify-full" if server.is_verified_by_default else "require")


class MssqlStore(ServerStore):
    schemes = ("mssql",)
    label = MssqlSession.label
    example = "mssql://user@host/database"
    experimental = "Experimental: maskgov has never been run against SQL Server or Synapse."
    port = 1433
    settings = (
        *server_settings(port),
        AddressField(
            "encryption",
            "TLS",
            "verify-full, which checks the certificate and its name, unless the host is this machine.",
            choices=tuple(_PROTECTIONS),
        ),
        AddressField("sslrootcert", "Certificate authority", "A file where maskgov runs, or system."),
    )

    def protection(self, server: ServerAddress, session: ServerSession) -> Protection:
        return _PROTECTIONS[_encryption(server)]

    def log_in(self, server: ServerAddress) -> MssqlSession:
        require_extra("mssql")
        import pymssql

        encryption = _encryption(server)
        verifies = encryption == "verify-full"
        try:
            with freetds.configured(server, verifies=verifies):
                driver = pymssql.connect(
                    server=server.host,
                    port=str(server.port),
                    user=server.user,
                    password=server.password,
                    database=server.database,
                    encryption="require" if verifies else encryption,
                    conn_properties=_AT_LOG_IN,
                    login_timeout=CONNECT_SECONDS,
                    appname="maskgov",
                    autocommit=True,
                )
        except pymssql.Error as error:
            raise server.refusal(error, _CONNECT_FAILURES) from None
        return MssqlSession(adopt(driver, "mssql+pymssql"))
