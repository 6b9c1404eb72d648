"""How MySQL and MariaDB spell a filtered scan."""

import polars as pl

from connections.catalogue import Column
from connections.stores.sql.row_filters import FilterSql
from masking.columns import ColumnKind


class MysqlFilterSql(FilterSql):
    tested_kinds = frozenset(
        {ColumnKind.INTEGER, ColumnKind.DECIMAL, ColumnKind.TEXT, ColumnKind.UUID, ColumnKind.DATE, ColumnKind.BOOLEAN}
    )
    most_keys = 10_000  # with many more, MySQL gives up on the index

    def quote(self, name: str) -> str:
        return "`" + name.replace("`", "``") + "`"

    def texts(self, values: pl.Series) -> pl.Series:
        """Hexadecimal digits mean the same under every sql_mode."""
        return "_utf8mb4 X'" + values.str.encode("hex") + "'"

    def can_look_up(self, column: Column) -> bool:
        return column.is_binary or super().can_look_up(column)

    def literals(self, values: pl.Series, column: Column) -> pl.Series:
        return "X'" + values.str.slice(2) + "'" if column.is_binary else super().literals(values, column)
