"""Rebuilds a PostgreSQL source in the target, with its whole schema."""

from collections.abc import Iterable

import polars as pl

from connections.catalogue import Column, Table
from connections.stores.reading import Reader
from connections.stores.sql.postgres import copy_text
from connections.stores.sql.postgres.catalogue.extension_rows import write_configuration
from connections.stores.sql.postgres.restore.steps import Restore
from connections.stores.sql.postgres.transaction import TransactionWriter, copy_rows


class SchemaWriter(TransactionWriter):
    """What the two ways of rebuilding share."""

    def __init__(self, restore: Restore) -> None:
        super().__init__(restore.session, restore.loading)
        self._restore = restore
        self.findings = restore.preflight.findings

    def copied_texts(self, reader: Reader) -> dict[str, str]:
        return self._restore.source.texts(only=self._restore.entries)

    def encode(self, values: pl.Series, originals: pl.Series, table: Table, column: Column) -> pl.Series:
        return copy_text.encode(values, column)


class InPlaceWriter(SchemaWriter):
    """Drops, creates and fills the tables under their real names, one at a time, in the transaction that publishes."""

    def __init__(self, restore: Restore) -> None:
        super().__init__(restore)
        restore.drop_replaced()
        self._has_tables = False

    def _create_tables(self) -> None:
        """This is put off until the first load, so that the first rows are read and masked meanwhile."""
        restore = self._restore
        if self._has_tables:
            return
        self._has_tables = True
        restore.create(entry for entry in restore.entries if not entry.after_rows)
        write_configuration(self._session, restore.source.configuration)

    def load(self, table: Table, batches: Iterable[pl.DataFrame]) -> int:
        self._create_tables()
        relation = self._restore.source.survey.relations[table.name]
        names = [column.name for column in table.stored_columns]
        may_freeze = not relation.is_partitioned
        return copy_rows(self._session, table.name, relation.identifier, names, batches, freeze=may_freeze)

    def complete(self) -> str | None:
        self._create_tables()
        later = [entry for entry in self._restore.entries if entry.after_rows]
        return self._restore.finish(later, analyzes=True)
