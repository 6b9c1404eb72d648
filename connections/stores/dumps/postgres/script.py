"""A dump of PostgreSQL, for psql. It is one transaction, so a script that fails or is cut short changes nothing."""

from collections.abc import Iterable

import polars as pl

from connections.catalogue import Table
from connections.stores.dumps.postgres.contents import PostgresContents
from connections.stores.sql.postgres.sequences import exhaustion_note


class PostgresScript(PostgresContents):
    def _write(self, texts: Iterable[str]) -> None:
        for text in texts:
            self._output.write(text.encode())

    def begin(self, title: str) -> None:
        self._write([f"-- {title}\n", "\\set ON_ERROR_STOP on\n", "SET client_encoding = 'UTF8';\n"])
        self._write([self._settings(), "BEGIN;\n"])
        self._write(entry.sql for entry in self._before_rows())

    def write_rows(self, table: Table, batches: Iterable[pl.DataFrame]) -> int:
        self._write([self._copy_statement(table)])
        return self._write_lines(table, batches, self._output)

    def finish(self) -> str:
        positions = self._positions()
        self._write(f"{position.statement.as_string()}\n" for position in positions)
        for oid in self._large_objects():
            self._write([f"SELECT pg_catalog.lo_create('{oid}');\n"])
            pieces = self._content_of(oid)
            self._write(f"SELECT pg_catalog.lo_put('{oid}', {at}, '\\x{data.hex()}');\n" for at, data in pieces)
        self._write(entry.sql for entry in self._after_rows())
        self._write(["COMMIT;\n"])
        return exhaustion_note(positions)
