import re
import sqlite3
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import polars as pl
import sqlalchemy as sa

from connections.catalogue import Column, Table, UniqueKey
from connections.stores.portable import Family, Misfit, Portable
from connections.stores.sql.address import LOCK_WAIT_SECONDS
from connections.stores.sql.alchemy import adopt
from connections.stores.sql.cells import texts_of
from connections.stores.sql.definitions import Definition, SchemaDefinitions, words_of
from connections.stores.sql.errors import Cause, by_code, refusal
from connections.stores.sql.merging import Merge
from connections.stores.sql.reflection import FOLLOWING_ACTIONS, DeclaredColumn
from connections.stores.sql.session import SqlSession
from connections.stores.sql.sqlite import classes
from connections.stores.sql.sqlite.row_filters import SqliteFilterSql
from connections.stores.sql.sqlite.schema import VirtualTable, clause_of, is_shadow, without_references
from connections.stores.sql.table_plan import TablePlan
from connections.stores.sql.types import TypeMap, column_type, sizes_of, whole_numbers
from governance.errors import Refusal, listing
from masking.columns import ColumnKind, ColumnType

_OLDEST = (3, 37)
_HIDDEN = 1
_GENERATED = (2, 3)
_ERRORS_BY_TEXT = {"no such": "MISSING", "already exists": "EXISTS", "syntax error": "SYNTAX", "decode": "UTF-8"}


class SqliteSession(SqlSession):
    label = "SQLite"
    dialect_name = "sqlite"
    grammar = "sqlite"
    longest_name = 1000
    begin = "BEGIN IMMEDIATE"
    insert_into = "INSERT OR ABORT INTO"  # whatever ON CONFLICT the table has
    copies_schema = True
    checks_references = False
    ignores_case = True
    filter_sql = SqliteFilterSql()
    types = TypeMap(
        integers={2**63: "INTEGER"},
        decimal="NUMERIC({},{})",
        most_digits=1000,
        single="REAL",
        text="VARCHAR({})",
        longest_text=10**7,
        keyed_text="TEXT",
        others={
            **dict.fromkeys([Family.TEXT, Family.UUID, Family.JSON], "TEXT"),
            **dict.fromkeys([Family.TIMESTAMP, Family.INSTANT], "DATETIME"),
            Family.DECIMAL: "NUMERIC",
            Family.FLOAT: "REAL",
            Family.BOOLEAN: "BOOLEAN",
            Family.DATE: "DATE",
            Family.TIME: "TIME",
            Family.BINARY: "BLOB",
        },
    )
    causes = by_code(
        {
            Cause.LOCKED: "BUSY LOCKED",
            Cause.DUPLICATE: "CONSTRAINT CONSTRAINT_UNIQUE CONSTRAINT_PRIMARYKEY CONSTRAINT_ROWID",
            Cause.NULL: "CONSTRAINT_NOTNULL",
            Cause.CHECK: "CONSTRAINT_CHECK",
            Cause.TRIGGER: "CONSTRAINT_TRIGGER",
            Cause.MISFIT: "MISMATCH TOOBIG CONSTRAINT_DATATYPE",
            Cause.ENCODING: "UTF-8",
            Cause.FILE: "CANTOPEN PERM READONLY IOERR",
            Cause.DAMAGED: "NOTADB CORRUPT",
            Cause.FORBIDDEN: "AUTH",
            Cause.FULL: "FULL",
            Cause.MISSING: "MISSING",
            Cause.EXISTS: "EXISTS",
            Cause.SYNTAX: "SYNTAX",
        }
    )

    def __init__(self, path: Path | None, mode: str) -> None:
        """Without a path, the session opens an empty database in memory."""
        if sqlite3.sqlite_version_info < _OLDEST:
            raise Refusal("This Python has an SQLite older than 3.37, the oldest that maskgov can use.")
        self.path = path
        try:
            driver = sqlite3.connect(
                f"{path.as_uri()}?mode={mode}" if path else ":memory:",
                uri=True,
                isolation_level=None,
                check_same_thread=False,
                timeout=LOCK_WAIT_SECONDS,
            )
        except sqlite3.Error:
            raise refusal(Cause.FILE, f"Opening {path}") from None
        super().__init__(adopt(driver, "sqlite"))

    def close(self) -> None:
        self.end_stream()  # or the file would stay locked
        super().close()

    def interrupt(self) -> None:
        with suppress(sqlite3.Error):
            self.driver.interrupt()

    def code_of(self, error: Any) -> str:
        name = getattr(error, "sqlite_errorname", "ERROR").removeprefix("SQLITE_")
        if name == "ERROR":
            return next((code for words, code in _ERRORS_BY_TEXT.items() if words in str(error)), name)
        return name if name in self.causes else name.partition("_")[0]

    def column_in(self, error: Any, columns: Sequence[str]) -> str:
        return next((name for name in columns if str(error).endswith(f".{name}")), "")

    def _statements(self, kind: str) -> dict[str, str]:
        return dict(self.rows("SELECT name, sql FROM sqlite_master WHERE type = :kind AND sql <> ''", kind=kind))

    def _statement(self, name: str) -> str:
        return str(self.value("SELECT sql FROM sqlite_master WHERE name = :name AND type <> 'trigger'", name=name))

    def _virtual(self) -> list[VirtualTable]:
        query = "SELECT name, sql FROM sqlite_master WHERE type = 'table' AND sql LIKE 'CREATE VIRTUAL%'"
        return [VirtualTable(*row) for row in self.rows(query)]

    def table_names(self) -> list[str]:
        virtual = self._virtual()
        # SQLite goes by names, and so takes the user's table for a shadow if it is called like one.
        lookalikes = {f"{one.name}_content".lower() for one in virtual if one.content is not None}
        rows = self.rows("SELECT name, type FROM pragma_table_list WHERE schema = 'main'")
        plain = [name for name, kind in rows if kind == "table" or (kind == "shadow" and name.lower() in lookalikes)]
        names = [name for name in plain if not name.startswith("sqlite_") and not is_shadow(name, virtual)]
        return sorted(names + [one.name for one in virtual if one.has_rows])

    def check_target(self, plan: TablePlan) -> None:
        whole = [one for one in plan.definitions if one.kind not in ("index", "trigger")]
        going = {*plan.replaced.values(), *(one.name for one in plan.replaced_definitions if one in whole)}
        plan.findings.not_rebuilt = sorted({*self.table_names(), *(one.name for one in whole)} - going)

    def columns(self, inspector: sa.Inspector, name: str) -> list[DeclaredColumn]:
        rows = self.rows("SELECT * FROM pragma_table_xinfo(:name)", name=name)
        sql = self._statement(name)
        keyed = [row for row in rows if row.pk]
        is_rowid = len(keyed) == 1 and keyed[0].type.upper() == "INTEGER"
        # Applications join a search table to others by its rowid.
        is_search = sql.upper().startswith("CREATE VIRTUAL") and VirtualTable(name, sql).is_search
        rowid = [DeclaredColumn("rowid", "INTEGER", nullable=False, has_default=True)] if is_search else []
        return rowid + [
            DeclaredColumn(
                row.name,
                re.sub(r"\s*GENERATED ALWAYS$", "", row.type.upper()),
                not (row.notnull or (row.pk and is_rowid)),
                row.dflt_value is not None or bool(row.pk and is_rowid),
                clause_of(row.name, sql) if row.hidden in _GENERATED else None,
            )
            for row in rows
            if row.hidden != _HIDDEN
        ]

    def unique_keys(self, inspector: sa.Inspector, name: str) -> list[UniqueKey]:
        """SQLAlchemy leaves out unique indexes on expressions."""
        rows = self.rows("SELECT name, pk FROM pragma_table_xinfo(:name) ORDER BY pk, cid", name=name)
        primary = tuple(row.name for row in rows if row.pk)
        keys = [UniqueKey(columns=primary, primary=True)] if primary else []
        query = "SELECT name, partial FROM pragma_index_list(:name) WHERE \"unique\" AND origin <> 'pk'"
        for index, is_partial in self.rows(query, name=name):
            names = [row[0] for row in self.rows("SELECT name FROM pragma_index_info(:name)", name=index)]
            if None in names:
                read = words_of(self._statement(index).partition("(")[2])
                names = [row.name for row in rows if row.name.lower() in read]
                is_partial = True
            keys.append(UniqueKey(columns=tuple(names), partial=bool(is_partial)))
        return keys

    def column_type(self, spelling: str) -> ColumnType:
        """Read a type by SQLite's own rules of affinity, and then by what people usually mean by it."""
        if "INT" in spelling:
            return whole_numbers(2.0**63)
        if re.search("CHAR|CLOB|TEXT", spelling):
            return ColumnType(kind=ColumnKind.TEXT, max_length=next(iter(sizes_of(spelling)), None))
        meant = column_type(spelling, fraction=9)
        is_unknown = meant.kind == ColumnKind.OTHER and not re.search("BLOB|BINARY|^TIME", spelling)
        return ColumnType(kind=ColumnKind.TEXT) if is_unknown or meant.kind == ColumnKind.UUID else meant

    def row_estimates(self, names: Sequence[str]) -> dict[str, int]:
        return {name: self.value(f"SELECT count(*) FROM {self.table(name)}") for name in names}

    def definitions(self) -> list[Definition]:
        rows = self.rows("SELECT type, name, tbl_name, sql FROM sqlite_master WHERE type <> 'table' AND sql <> ''")
        virtual = self._virtual()
        return [one.definition for one in virtual if not one.has_rows] + [
            Definition(kind=kind, name=name, sql=sql, table="" if kind == "view" else table)
            for kind, name, table, sql in rows
            if not is_shadow(table, virtual)
        ]

    def triggers(self) -> Sequence[tuple[str, str]]:
        return self.rows("SELECT name, tbl_name FROM sqlite_master WHERE type = 'trigger'")

    def following_updates(self, name: str) -> set[frozenset[str]]:
        """SQLAlchemy misses the actions of a key that is declared with its column."""
        columns = defaultdict(set)
        for key in self.rows('SELECT id, "from" AS ours, on_update FROM pragma_foreign_key_list(:name)', name=name):
            if key.on_update in FOLLOWING_ACTIONS:
                columns[key.id].add(key.ours.lower())
        return set(map(frozenset, columns.values()))

    def schema(self, tables: Sequence[Table], left_out: Sequence[str]) -> SchemaDefinitions:
        statements = self._statements("table")
        schema = SchemaDefinitions(
            {table.name: without_references(statements[table.name], left_out) for table in tables}
        )
        schema.add(self.definitions(), left_out)
        virtual = self._virtual()
        if hidden := [name for name in statements if is_shadow(name, virtual)]:
            schema.warnings.append(f"Not copied, because they seem to be an extension's own: {listing(hidden)}.")
        if empty := [one.name for one in virtual if one.content == ""]:
            schema.warnings.append(f"These search indexes keep no text, and are copied empty: {listing(empty)}.")
        return schema

    def take_snapshot(self) -> None:
        self.run("PRAGMA temp_store = MEMORY")
        self.run("BEGIN")

    def cells_of(self, values: Sequence[Any]) -> pl.Series:
        return texts_of(values, classes.MARKS)

    def decode(self, cells: pl.Series, column: Column) -> pl.Series:
        return classes.decode(cells, column)

    def finds_row(self, name: str, columns: Sequence[Column], given: pl.DataFrame, condition: str) -> bool:
        statement = self._statement(name)
        typed = []
        for number, column in enumerate(columns, 1):
            is_text = re.search("CHAR|CLOB|TEXT", column.type)
            value = f"CAST(column{number} AS TEXT)" if is_text else f"column{number}"
            collation = re.search(r"(?i)\bCOLLATE\s+\w+", clause_of(column.name, statement))
            typed.append(f"{value} {collation[0] if collation else ''} AS {self.quote(column.name)}")
        marks = ", ".join([f"({', '.join('?' * len(columns))})"] * given.height)
        rows = f"SELECT {', '.join(typed)} FROM (VALUES {marks})"
        cells = map(self.encode, given.iter_columns(), columns)
        values = [value for row in zip(*map(classes.parameters, cells), strict=True) for value in row]
        query = f"SELECT 1 FROM ({rows}) AS {self.quote(name)} WHERE {condition} LIMIT 1"
        return bool(self.driver.execute(query, values).fetchall())

    def fit(self, values: pl.Series, column: Column) -> pl.Series:
        if column.kind in (ColumnKind.DECIMAL, ColumnKind.FLOAT) and (values == "NaN").any():
            raise Misfit("NaN, which would become NULL")
        if column.kind == ColumnKind.DECIMAL:  # held as a whole number or a float
            Portable(Family.FLOAT, digits=15).fit(values.filter(values.cast(pl.Int64, strict=False).is_null()))
        elif column.kind in (ColumnKind.TEXT, ColumnKind.JSON) and not re.search(
            "^$|^ANY$|CHAR|CLOB|TEXT", column.type
        ):
            numbers = values.filter(values.str.strip_chars().cast(pl.Float64, strict=False).is_finite())
            if numbers.cast(pl.Int64, strict=False).cast(pl.String).ne_missing(numbers).any():
                raise Misfit("a text that would become a number")
        return values

    def encode(self, values: pl.Series, column: Column, originals: pl.Series | None = None) -> pl.Series:
        return classes.encode(values, column, originals)

    def insert(self, name: str, columns: Sequence[Column], batch: pl.DataFrame) -> None:
        names = ", ".join(self.quote(column.name) for column in columns)
        marks = ", ".join("?" * len(columns))
        rows = zip(*map(classes.parameters, batch.iter_columns()), strict=True)
        self.driver.executemany(f"{self.insert_into} {self.table(name)} ({names}) VALUES ({marks})", rows)

    def create_stage(self, merge: Merge) -> None:
        self.run(f"CREATE TEMP TABLE {merge.stage} AS SELECT {merge.columns} FROM {merge.target} WHERE 0")

    def update_statement(self, merge: Merge, changed: Sequence[str]) -> str:
        assignments = ", ".join(f"{name} = s.{name}" for name in changed)
        return f"UPDATE OR ABORT {merge.target} AS t SET {assignments} FROM {merge.stage} s WHERE {merge.matching}"

    def creating(self, definition: Definition) -> list[str]:
        if definition.kind == "virtual table" and definition.table:
            name = self.quote(definition.name)
            return [definition.sql, f"INSERT INTO {name} ({name}) VALUES ('rebuild')"]
        return [definition.sql]
