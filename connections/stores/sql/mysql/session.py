"""MySQL and MariaDB as a dialect: which server this is, and how it is written to."""

import hashlib
from collections.abc import Sequence
from functools import cached_property

import polars as pl
import sqlalchemy as sa

from connections.catalogue import Column, Table
from connections.stores.mapping import Mapped
from connections.stores.portable import Family, Misfit, Portable
from connections.stores.sql.definitions import Definition, SchemaDefinitions
from connections.stores.sql.merging import Merge
from connections.stores.sql.mysql import rows
from connections.stores.sql.mysql.connection import SQL_MODE
from connections.stores.sql.mysql.fetching import MysqlFetching
from connections.stores.sql.mysql.replicas import (
    mariadb_may_be_replica,
    mariadb_replicates,
    mysql_may_be_replica,
    mysql_replicates,
    passes_changes_on,
)
from connections.stores.sql.mysql.schema import read_schema
from connections.stores.sql.server_session import ServerSession
from connections.stores.sql.table_plan import TablePlan
from connections.stores.sql.types import TypeMap, base_of, sizes_of
from governance.errors import listing
from masking.columns import ColumnKind

_KEY_DEMANDS = "SHOW VARIABLES WHERE variable_name IN ('sql_require_primary_key', 'innodb_force_primary_key')"
ROW_KEY = "maskgov_row bigint unsigned AUTO_INCREMENT PRIMARY KEY"
"""maskgov's own temporary tables get this column, since a server may take no table without a primary key."""
_TO_WRITE = ["SELECT", "INSERT", "UPDATE", "DELETE", "CREATE", "DROP"]
_TO_CREATE = {
    "table": ["ALTER"],
    "view": ["CREATE VIEW", "SHOW VIEW"],
    "trigger": ["TRIGGER"],
    **dict.fromkeys(["function", "procedure"], ["CREATE ROUTINE", "ALTER ROUTINE"]),  # noqa: RUF024
}


class MysqlSession(MysqlFetching, ServerSession):
    longest_name = 64
    copies_schema = True
    checks_references = False
    table_options = "ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin"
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

    def identity(self) -> str:
        server = "@@hostname, @@port, @@datadir" if self.is_mariadb else "@@server_uuid"
        [parts] = self.rows(f"SELECT {server}, IF(@@lower_case_table_names, LOWER(DATABASE()), DATABASE())")
        return f"mysql:{hashlib.sha256(repr(tuple(parts)).encode()).hexdigest()[:32]}/"

    def is_replica_of(self, other: ServerSession) -> bool:
        """The transactions that this server has applied tell, through any chain of replicas. Any user may ask."""
        if not isinstance(other, MysqlSession) or self.is_mariadb != other.is_mariadb:
            return False
        if self.fold(self.value("SELECT DATABASE()")) != self.fold(other.value("SELECT DATABASE()")):
            return False
        return mariadb_replicates(self, other) if self.is_mariadb else mysql_replicates(self, other)

    def may_be_replica(self) -> bool:
        return mariadb_may_be_replica(self) if self.is_mariadb else mysql_may_be_replica(self)

    def may_be_primary(self) -> bool:
        return passes_changes_on(self)

    def version(self) -> str:
        return f"{'MariaDB' if self.is_mariadb else 'MySQL'} {self.value('SELECT VERSION()').partition('-')[0]}"

    def is_read_only(self) -> bool:
        return self.value("SELECT @@read_only") not in (0, "OFF")

    def lock(self, purpose: str, seconds: int = 0) -> bool:
        name = f"maskgov {purpose} {self.identity()}"
        return bool(self.value("SELECT GET_LOCK(:name, :seconds)", name=name, seconds=seconds))

    def schema(self, tables: Sequence[Table], left_out: Sequence[str]) -> SchemaDefinitions:
        return read_schema(self, tables, left_out)

    @cached_property
    def _demands_keys(self) -> bool:
        return "ON" in dict(self.rows(_KEY_DEMANDS)).values()

    def lacks_key(self, one: Mapped) -> bool:
        """MariaDB also takes a unique key without NULLs."""
        filled = {name for name, column in one.pairs.items() if not column.nullable}
        keys = (key for key in one.source.unique_keys if key.primary or (self.is_mariadb and not key.partial))
        return self._demands_keys and not any(key.columns and set(key.columns) <= filled for key in keys)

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

    def fit(self, values: pl.Series, column: Column) -> pl.Series:
        sizes = sizes_of(column.type)
        if column.kind == ColumnKind.FLOAT and len(sizes) == 2:
            return Portable(Family.DECIMAL, scale=sizes[1]).fit(values)
        return values

    def encode(self, values: pl.Series, column: Column, originals: pl.Series | None = None) -> pl.Series:
        """The server would take a number for a label's position, or for a short year."""
        base = base_of(column.type)
        filled = values.drop_nulls()
        if base in ("enum", "set"):
            labels = filled.filter(filled != "").str.split(",").explode() if base == "set" else filled
            if not labels.is_in(rows.labels_of(column)).all():
                raise Misfit("a value that is not in the list")
        if base == "year" and not filled.str.contains("^(?:0|[0-9]{4})$").all():
            raise Misfit("a number that is no year")
        return super().encode(values, column)

    def insert(self, name: str, columns: Sequence[Column], batch: pl.DataFrame) -> None:
        """LOAD DATA LOCAL is not used: it lets a server ask for any file, and turns errors into warnings."""
        head = f"INSERT INTO {self.table(name)} ({', '.join(self.quote(c.name) for c in columns)}) VALUES ".encode()
        with self.transaction():
            for values in rows.values_of(batch, columns):
                self.change(head + values)

    def create_stage(self, merge: Merge) -> None:
        self.run(f"CREATE TABLE {merge.stage} ({ROW_KEY}) AS SELECT {merge.columns} FROM {merge.target} WHERE 1 = 0")

    def update_statement(self, merge: Merge, changed: Sequence[str]) -> str:
        assignments = ", ".join(f"t.{name} = s.{name}" for name in changed)
        return f"UPDATE {merge.target} t JOIN {merge.stage} s ON {merge.matching} SET {assignments}"

    def check_references(self, *, wanted: bool) -> None:
        self.run(f"SET SESSION foreign_key_checks = {wanted:d}")

    def create(self, definition: Definition) -> None:
        self.connection.execute(sa.text("SET SESSION sql_mode = :mode"), {"mode": definition.mode})
        try:
            super().create(definition)
        finally:
            self.run(f"SET SESSION sql_mode = '{SQL_MODE}'")

    def rename(self, pairs: Sequence[tuple[str, str]]) -> None:
        if pairs:
            self.run(f"RENAME TABLE {', '.join(f'{self.table(old)} TO {self.table(new)}' for old, new in pairs)}")
