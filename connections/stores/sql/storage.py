"""Keeps unique substitutions in a table."""

import polars as pl

from connections.stores.reading import positional
from connections.stores.sql.dialect import Dialect
from connections.stores.storage import ASSIGNMENTS, Storage

_LENGTHS: dict[str, int | None] = {"original": 200, "entry": 200, "scope": 200}


class TableStorage(Storage):
    def __init__(self, dialect: Dialect) -> None:
        self._dialect = dialect
        self._name = dialect.own_table("maskgov_assignments")
        with dialect.explaining("Opening the storage"):
            self._columns = dialect.ensure_own_table(self._name, _LENGTHS, key=["scope", "entry"])

    def load(self, scope: str) -> pl.DataFrame:
        with self._dialect.explaining("Reading the storage"):
            return self._dialect.look_up(self._name, ASSIGNMENTS.names(), "scope", scope)

    def add(self, scope: str, pairs: pl.DataFrame) -> None:
        if pairs.is_empty():
            return
        values = pairs.with_columns(scope=pl.lit(scope)).select(list(_LENGTHS))
        cells = positional(map(self._dialect.encode, values.iter_columns(), self._columns), pairs.height)
        with self._dialect.explaining("Writing to the storage"):
            self._dialect.insert_atomically(self._name, self._columns, cells)
