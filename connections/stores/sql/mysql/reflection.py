"""Reads what a MySQL or MariaDB database holds."""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property

import sqlalchemy as sa

from connections.catalogue import Counter, Counters, Table
from connections.stores.sql.definitions import NAME, Definition
from connections.stores.sql.mysql.charsets import Charset, read_charsets
from connections.stores.sql.mysql.connection import MysqlConnection
from connections.stores.sql.reflection import DeclaredColumn, Reflection
from connections.stores.sql.types import LARGEST_SINGLE, base_of, column_type, sizes_of, whole_numbers
from governance.errors import Refusal
from masking.columns import ColumnKind, ColumnType

_TABLES = "FROM information_schema.tables t WHERE table_schema = DATABASE() AND table_type NOT IN ('VIEW', 'SEQUENCE')"
_COLUMNS = """SELECT column_name, column_type, is_nullable, column_default, extra, generation_expression
FROM information_schema.columns WHERE table_schema = DATABASE() AND table_name = :name ORDER BY ordinal_position"""
_TRIGGERS = "SELECT trigger_name, event_object_table FROM information_schema.triggers WHERE trigger_schema = DATABASE()"
_DEFINED = """
SELECT LOWER(routine_type), routine_name, '', '', 0 FROM information_schema.routines
WHERE routine_schema = DATABASE() AND routine_type IN ('FUNCTION', 'PROCEDURE')
UNION ALL SELECT 'view', table_name, '', '', 0 FROM information_schema.tables
WHERE table_schema = DATABASE() AND table_type = 'VIEW'
UNION ALL SELECT 'trigger', trigger_name, event_object_table, event_manipulation, action_order
FROM information_schema.triggers WHERE trigger_schema = DATABASE()
ORDER BY 1, 3, 4, 5, 2
"""
_DEFINER = re.compile(rf" DEFINER=(?:{NAME})(?:@(?:{NAME}))?")
_SHAPES = r"(multi)?(point|linestring|polygon)|geom\w+|vector"


class MysqlReflection(MysqlConnection, Reflection):
    def table_names(self) -> list[str]:
        return sorted(self.engines())

    def engines(self) -> dict[str, str]:
        return dict(self.rows(f"SELECT table_name, COALESCE(engine, '') {_TABLES} AND table_type <> 'TEMPORARY'"))

    def without_rollback(self) -> set[str]:
        safe = {row[0] for row in self.rows("SELECT engine FROM information_schema.engines WHERE transactions = 'YES'")}
        return {name for name, engine in self.engines().items() if engine not in safe}

    def create_statement(self, name: str) -> str:
        return str(self.rows(f"SHOW CREATE TABLE {self.table(name)}")[0][1])

    def columns(self, inspector: sa.Inspector, name: str) -> list[DeclaredColumn]:
        """SQLAlchemy knows neither geometry nor MariaDB's own types."""
        sql = self.create_statement(name)
        declared = []
        for column, spelling, nullable, default, extra, generation in self.rows(_COLUMNS, name=name):
            if spelling == "longtext" and f"CHECK (json_valid({self.quote(column)}))" in sql:
                spelling = "json"
            spelling += " /* binary */" if re.fullmatch(_SHAPES, base_of(spelling)) else ""
            has_default = default is not None or "auto_increment" in extra
            declared.append(DeclaredColumn(column, spelling, nullable == "YES", has_default, generation or None))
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

    @cached_property
    def charsets(self) -> dict[tuple[str, str], Charset]:
        return read_charsets(self)

    def code_pages(self) -> dict[tuple[str, str], str]:
        return {place: charset.code_page for place, charset in self.charsets.items()}

    def definitions(self) -> list[Definition]:
        return [self._definition(kind, name, table) for kind, name, table, *_ in self.rows(_DEFINED)]

    def _definition(self, kind: str, name: str, table: str) -> Definition:
        """Its statement is left empty if it cannot be read."""
        try:
            with self.explaining(f"Reading {kind} {name}"):
                [row] = self.rows(f"SHOW CREATE {kind} {self.quote(name)}")
                if kind == "view":  # a broken one could not be created again
                    self.rows(f"SHOW COLUMNS FROM {self.quote(name)}")
        except Refusal as refusal:
            if refusal.is_transient:
                raise
            row = (name, "", "")
        mode, sql = ("", row[1]) if kind == "view" else row[1:3]
        return Definition(kind=kind, name=name, sql=_DEFINER.sub("", sql or "", count=1), table=table, mode=mode)

    def triggers(self) -> Sequence[tuple[str, str]]:
        return self.rows(_TRIGGERS)
