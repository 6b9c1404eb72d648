"""Encodes cells for tables whose columns may differ from the source's."""

import polars as pl

from connections.catalogue import Column, Table
from connections.stores.base import Loader
from connections.stores.mapping import Mapped
from connections.stores.postgres import copy_text


class MappedLoader(Loader):
    _mapped: dict[str, Mapped]
    _is_native: bool

    def passes(self, table: Table, column: Column) -> bool:
        target = self._mapped[table.name].pairs.get(column.name)
        return not target or (self._is_native and target.type == column.type)

    def encode(self, values: pl.Series, originals: pl.Series, table: Table, column: Column) -> pl.Series:
        return copy_text.escape(values if self.passes(table, column) else self._mapped[table.name].fit(values, column))
