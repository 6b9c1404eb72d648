"""Keeps unique substitutions in a table."""

import polars as pl
import sqlalchemy as sa

from connections.catalogue import Column
from connections.stores.reading import positional
from connections.stores.sql.session import Session
from connections.stores.storage import ASSIGNMENTS, Storage
from masking.columns import ColumnKind

_NAMES = ("original", "entry", "scope")


class TableStorage(Storage):
    def __init__(self, session: Session) -> None:
        self._session, self._name = session, session.own_table("maskgov_assignments")
        spelling = session.types.text.format(200)
        self._columns = [Column(name=name, type=spelling, kind=ColumnKind.TEXT, nullable=False) for name in _NAMES]
        with session.explaining("Opening the storage"):
            if self._name not in session.table_names():
                key = f"PRIMARY KEY ({session.quote('scope')}, {session.quote('entry')})"
                session.create_table(self._name, self._columns, session.enforced([key]))

    def load(self, scope: str) -> pl.DataFrame:
        table = self._session.clause(self._name, _NAMES).c
        with self._session.explaining("Reading the storage"):
            rows = self._session.connection.execute(sa.select(table.original, table.entry).where(table.scope == scope))
            return pl.DataFrame(list(map(tuple, rows)), schema=ASSIGNMENTS, orient="row")

    def add(self, scope: str, pairs: pl.DataFrame) -> None:
        session, values = self._session, pairs.with_columns(scope=pl.lit(scope)).select(_NAMES).iter_columns()
        with session.explaining("Writing to the storage"), session.transaction():
            if len(pairs):
                cells = positional(map(session.encode, values, self._columns), len(pairs))
                session.insert(self._name, self._columns, cells)
