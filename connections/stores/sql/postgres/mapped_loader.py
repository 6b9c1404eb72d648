"""Encodes cells for tables whose columns may differ from the source's."""

import polars as pl

from connections.catalogue import Column, Table
from connections.stores.mapping import MappedLoader
from connections.stores.sql.postgres import copy_text


class CopyTextLoader(MappedLoader):
    def encode(self, values: pl.Series, originals: pl.Series, table: Table, column: Column) -> pl.Series:
        return copy_text.escape(values if self.passes(table, column) else self._mapped[table.name].fit(values, column))
