"""How PostgreSQL spells a filtered scan."""

from collections.abc import Mapping

import polars as pl
from psycopg import sql

from connections.catalogue import Catalogue, Column, Table
from connections.stores.sql.postgres.catalogue.tables import Relation
from connections.stores.sql.row_filters import FilterSql
from masking.columns import ColumnKind


class PostgresFilterSql(FilterSql):
    tested_kinds = frozenset(
        {ColumnKind.INTEGER, ColumnKind.DECIMAL, ColumnKind.TEXT, ColumnKind.UUID, ColumnKind.DATE, ColumnKind.BOOLEAN}
    )
    most_keys = 200_000

    def __init__(self, relations: Mapping[str, Relation], catalogue: Catalogue) -> None:
        self._relations = relations
        self._enums = {
            column
            for table in catalogue.tables
            for column in table.columns
            if column.kind == ColumnKind.OTHER and column.name in catalogue.choices.get(table.name, {})
        }

    def quote(self, name: str) -> str:
        return sql.Identifier(name).as_string()

    def texts(self, values: pl.Series) -> pl.Series:
        return "E'" + values.str.replace_many(["\\", "'"], ["\\\\", "''"]) + "'"

    def can_compare(self, column: Column) -> bool:
        """The source refuses a misspelt label of an enum, where maskgov would only find no rows."""
        return super().can_compare(column) or (column in self._enums and not column.is_array)

    def can_look_up(self, column: Column) -> bool:
        return self.can_compare(column) or (column.is_binary and not column.is_array)

    def fits(self, values: pl.Series, column: Column) -> pl.Series:
        if column.kind == ColumnKind.INTEGER:
            return values.cast(pl.Int64, strict=False).is_not_null()
        return super().fits(values, column)

    def among(self, table: Table, columns: list[Column], keys: pl.DataFrame) -> str:
        """An array is parsed and planned far faster than a list of as many literals."""
        arrays = [self._array(table, column, values) for column, values in zip(columns, keys, strict=True)]
        names = ", ".join(self.quote(column.name) for column in columns)
        return f"({names}) IN (SELECT * FROM ROWS FROM ({', '.join(f'pg_catalog.unnest({one})' for one in arrays)}))"

    def _array(self, table: Table, column: Column, values: pl.Series) -> str:
        if column.kind == ColumnKind.INTEGER:  # a key from another table may be too large for this column's type
            return f"'{{{values.str.join(',').item()}}}'::pg_catalog.int8[]"
        elements = ('"' + values.str.replace_many(["\\", '"'], ["\\\\", '\\"']) + '"').str.join(",")
        literal = self.texts("{" + elements + "}").item()
        # COALESCE gives the literal the column's own type, without the length that would cut a value short.
        row_type = self._relations[table.name].identifier.as_string()
        return f"COALESCE({literal}, ARRAY[COALESCE((NULL::{row_type}).{self.quote(column.name)}, NULL)])"
