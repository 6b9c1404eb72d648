"""Builds the tables beside the target's own, many at a time, and swaps them in at the end."""

from collections.abc import Iterable
from contextlib import AbstractContextManager, ExitStack

import polars as pl

from connections.catalogue import Table
from connections.stores.sql.postgres.catalogue.extension_rows import (
    write_configuration,
)
from connections.stores.sql.postgres.catalogue.objects import PG_CLASS, named_objects
from connections.stores.sql.postgres.errors import explaining
from connections.stores.sql.postgres.restore.shadow_keys import KeyBuilder
from connections.stores.sql.postgres.restore.shadows import Shadow
from connections.stores.sql.postgres.restore.steps import Restore
from connections.stores.sql.postgres.restore.writer import SchemaWriter
from connections.stores.writing import Loader

_PARTITIONS = """
SELECT 'table' AS kind, oid::regclass::text AS name, relnamespace::regnamespace::text AS namespace FROM pg_class
WHERE relispartition AND relkind IN ('r', 'p') AND starts_with(relnamespace::regnamespace::text, %s)
"""


class PostgresShadowWriter(SchemaWriter):
    def __init__(self, restore: Restore, shadow: Shadow, stack: ExitStack) -> None:
        super().__init__(restore)
        self._shadow = shadow
        self.join_token = shadow.loader.join_token
        source = restore.source
        sizes = {table.name: source.sizes[table.name] for table in source.survey.catalogue.tables}
        self._keys = KeyBuilder(shadow.loader, shadow.shadow_schema, sizes, self._is_interrupted, stack)

    def chunk(self, number: int | None) -> AbstractContextManager[Loader]:
        return self._shadow.loader.chunk(number)

    def load(self, table: Table, batches: Iterable[pl.DataFrame]) -> int:
        return self._shadow.loader.load(table, batches)

    def loaded(self, table: Table) -> None:
        self._keys.start(table.name)

    def complete(self) -> str | None:
        self._keys.finish()
        return None

    def swap(self) -> str | None:
        restore = self._restore
        rest = self._shadow.shadow_schema.rest
        self._shadow.loader.sessions.close()
        with explaining("Swapping the new tables in"):
            self._session.execute("SET LOCAL search_path = ''")
            restore.assess()  # again, since the target may have changed during the load
            moves = self._moves()
            restore.drop_replaced(before_dropping=self._lock_old_tables)
            restore.create(entry for entry in rest if entry.kind == "SCHEMA")
            self._session.execute(";".join(moves).encode())
        restore.create(entry for entry in rest if entry.kind != "SCHEMA" and not entry.after_rows)
        write_configuration(self._session, restore.source.configuration)
        return restore.finish([entry for entry in rest if entry.after_rows])

    def _moves(self) -> list[str]:
        """Return the statements that move all of the shadow into the real schemas, and drop what is left."""
        name = self._shadow.name
        real = {shadow: schema for schema, shadow in self._shadow.shadow_schema.respell.schemas.items()}
        moving = [found for found in named_objects(self._session) if found.namespace.startswith(f"{name}_")]
        moving += self._session.execute(_PARTITIONS, [f"{name}_"]).fetchall()
        return [
            *(f"ALTER TABLE {table} RESET ({option})" for table, option in self._shadow.borrowed_options),
            *(f"ALTER {found.kind} {found.name} SET SCHEMA {real[found.namespace]}" for found in moving),
            f"DROP TABLE {name}.chunks",
            f"DROP SCHEMA {', '.join([name, *real])}",
        ]

    def _lock_old_tables(self) -> None:
        replaced = self._restore.preflight.replaced
        old = [found.name for found in replaced if found.node[0] == PG_CLASS and found.kind in ("table", "view")]
        self._lock_readers_out(old)

    def interrupt(self) -> None:
        super().interrupt()
        self._shadow.loader.sessions.interrupt()
