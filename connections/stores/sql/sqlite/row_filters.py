"""How SQLite spells a filtered scan."""

import polars as pl

from connections.stores.sql.row_filters import FilterSql
from masking.columns import ColumnKind


class SqliteFilterSql(FilterSql):
    # Applications store dates and truths in too many ways for SQLite to compare them.
    tested_kinds = frozenset({ColumnKind.INTEGER, ColumnKind.TEXT})
    most_keys = 10_000

    def quote(self, name: str) -> str:
        return '"' + name.replace('"', '""') + '"'

    def texts(self, values: pl.Series) -> pl.Series:
        return "'" + values.str.replace_all("'", "''", literal=True) + "'"

    def list_of_rows(self, rows: str) -> str:
        return f"VALUES {rows}"
