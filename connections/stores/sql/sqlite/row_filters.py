"""How SQLite spells a filtered scan."""

import re

import polars as pl

from connections.catalogue import Column, Table
from connections.stores.sql.row_filters import FilterSql
from masking.columns import ColumnKind

_NUMBER = r"\A-?(?:0|[1-9][0-9]*)(?:\.[0-9]*[1-9])?\z"
_BYTES = r"\A\\x(?:[0-9a-f]{2})*\z"


class SqliteFilterSql(FilterSql):
    # Applications store dates and truths in too many ways for SQLite to compare them.
    tested_kinds = frozenset({ColumnKind.INTEGER, ColumnKind.TEXT})
    most_keys = 10_000

    def quote(self, name: str) -> str:
        return '"' + name.replace('"', '""') + '"'

    def texts(self, values: pl.Series) -> pl.Series:
        return "'" + values.str.replace_many(["'", "\0"], ["''", "' || char(0) || '"]) + "'"

    def can_compare(self, column: Column) -> bool:
        """In a column without a type, the number 7 is not the text '7', and either may be there."""
        return super().can_compare(column) and _converts_literals(column)

    def can_look_up(self, column: Column) -> bool:
        return column.is_binary or super().can_look_up(column)

    def fits(self, values: pl.Series, column: Column) -> pl.Series:
        return values.is_not_null()

    def among(self, table: Table, columns: list[Column], keys: pl.DataFrame) -> str:
        """Any column may hold a value of any class, so a key is looked for in each class that it could have."""
        for name, column in zip(keys.columns, columns, strict=True):
            value = pl.col(name)
            texts = keys.with_columns(self.texts(keys[name]).alias(name))
            blobs = keys.filter(value.str.contains(_BYTES)).with_columns(("X'" + value.str.slice(2) + "'").alias(name))
            numbers = keys.clear() if _converts_literals(column) else keys.filter(value.str.contains(_NUMBER))
            keys = pl.concat([texts, blobs, numbers])
        return self.in_list(columns, keys.get_columns())

    def list_of_rows(self, rows: str) -> str:
        """SQLite uses no index for a bare VALUES."""
        return f"SELECT * FROM (VALUES {rows})"


def _converts_literals(column: Column) -> bool:
    return bool(re.search("INT|CHAR|CLOB|TEXT", column.type))
