"""Reads rows from MySQL or MariaDB, under one snapshot."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import polars as pl
import pymysql

from connections.catalogue import Column
from connections.stores.portable import Family, Portable
from connections.stores.sql.fetching import Fetching
from connections.stores.sql.mysql import rows
from connections.stores.sql.mysql.lines import CellCursor, LineCursor
from connections.stores.sql.mysql.reflection import MysqlReflection
from connections.stores.sql.mysql.row_filters import MysqlFilterSql
from connections.stores.sql.types import base_of, sizes_of
from masking.columns import ColumnKind

_CASTS = {
    Family.INTEGER: "DECIMAL(65)",
    Family.BOOLEAN: "SIGNED",
    Family.FLOAT: "DOUBLE",
    Family.DATE: "DATE",
    Family.TIMESTAMP: "DATETIME(6)",
    Family.INSTANT: "DATETIME(6)",
    Family.TIME: "TIME(6)",
}


class MysqlFetching(MysqlReflection, Fetching):
    filter_sql = MysqlFilterSql()
    sampling = "WHERE RAND(0) * 100 < {percent}"
    binlog_position: tuple[str, int] | None = None
    """The file and the offset of the snapshot in the binary log, where the server says them."""

    def take_snapshot(self) -> None:
        if self.binlog_position:  # a feed has taken it already
            return
        self.run("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
        self.run("START TRANSACTION WITH CONSISTENT SNAPSHOT")
        status = {name.lower(): value for name, value in self.rows("SHOW STATUS LIKE 'binlog_snapshot_%'")}
        if file := status.get("binlog_snapshot_file"):
            self.binlog_position = file, int(status["binlog_snapshot_position"])

    def selected(self, column: Column) -> str:
        name = self.quote(column.name)
        base = base_of(column.type)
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

    def batches(self, name: str, columns: Sequence[Column], some_rows: str = "") -> Iterator[pl.DataFrame]:
        if not columns:
            return super().batches(name, columns, some_rows)
        if any(map(rows.is_large, columns)):
            cursor = CellCursor(self.driver)
            query = self.query(name, [*map(self.selected, columns)], some_rows)
            return self.stream(cursor, query, lambda fetched: rows.frame_of(fetched, cursor.are_binary, name))
        query = self.query(name, [rows.joined([*map(self.selected, columns)], columns)], some_rows)
        return self.stream(LineCursor(self.driver), query, partial(rows.split, columns=columns, table=name))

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
        if charset := self.charsets.get((table, column.name)):
            return f"CONVERT({text} USING {charset.name}) COLLATE {charset.collation}"
        if family == Family.BINARY:
            return f"UNHEX(SUBSTRING({text}, 3))"
        if family == Family.DECIMAL:
            return f"CAST({text} AS DECIMAL(65, {column.scale or 0}))"
        if family == Family.BOOLEAN:
            text = f"CASE {text} WHEN 't' THEN '1' WHEN 'f' THEN '0' ELSE {text} END"
        return f"CAST({text} AS {_CASTS[family]})" if family in _CASTS else text
