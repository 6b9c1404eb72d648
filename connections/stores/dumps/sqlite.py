"""A dump of SQLite, for the sqlite3 program."""

import re
from collections.abc import Iterable

import polars as pl

from connections.catalogue import Table
from connections.names import Place
from connections.stores.dumps.constraints import Constraints
from connections.stores.dumps.script import SqlScript
from connections.stores.reading import positional
from connections.stores.sql.sqlite import classes
from connections.stores.sql.sqlite.schema import APPLICATIONS_PRAGMAS, clause_of, in_creation_order


class SqliteScript(SqlScript):
    enforces_types = False

    def constraints(self) -> Constraints:
        statements = self._schema.statements.tables
        caseless = {
            Place(table.name, column.name)
            for table in self._tables
            if "NOCASE" in statements[table.name].upper()
            for column in table.columns
            if re.search(r"(?i)\bCOLLATE\W+NOCASE", clause_of(column.name, statements[table.name]))
        }
        return Constraints.of(self._tables, caseless)

    def begin(self, title: str) -> None:
        self._output.write(f"-- {title}\n".encode())
        for statement in ("PRAGMA foreign_keys = OFF", "BEGIN", *self._schema.statements.tables.values()):
            self._write_statement(statement)

    def write_rows(self, table: Table, batches: Iterable[pl.DataFrame]) -> int:
        head = self._insert_into(table)
        written = 0
        for batch in batches:
            literals = positional(map(classes.literals, batch.iter_columns()), batch.height)
            values = literals.select(pl.concat_str(pl.all(), separator=",")).to_series()
            statements = f"{head} (" + values + ");\n"
            self._output.write(statements.str.join().cast(pl.Binary).item())
            written += statements.count()
        return written

    def finish(self) -> str:
        session = self._session
        for definition in in_creation_order(self._schema.statements.definitions):
            for statement in session.creating(definition):
                self._write_statement(statement)
        for pragma in APPLICATIONS_PRAGMAS:
            self._write_statement(f"PRAGMA {pragma} = {session.value(f'PRAGMA {pragma}'):d}")
        self._write_statement("COMMIT")
        return ""
