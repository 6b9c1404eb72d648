"""A dump of MySQL or MariaDB, for their own command-line clients."""

from collections.abc import Iterable
from typing import cast

import polars as pl

from connections.catalogue import Table
from connections.names import Place
from connections.stores.dumps.constraints import Constraints
from connections.stores.dumps.script import SqlScript
from connections.stores.sql.mysql import rows
from connections.stores.sql.mysql.connection import SQL_MODE
from connections.stores.sql.mysql.schema import TableStatement, parent_in
from connections.stores.sql.mysql.session import MysqlSession

_SETTINGS = f"SET SESSION sql_mode = '{SQL_MODE}', time_zone = '+00:00', foreign_key_checks = 0, unique_checks = 1"


class MysqlScript(SqlScript):
    def constraints(self) -> Constraints:
        charsets = cast(MysqlSession, self._session).charsets
        caseless = {Place(*place) for place, charset in charsets.items() if charset.collation.endswith("_ci")}
        return Constraints.of(self._tables, caseless)

    def begin(self, title: str) -> None:
        self._output.write(f"-- {title}\n".encode())
        self._write_statement("SET NAMES utf8mb4")
        self._write_statement(_SETTINGS)
        tables = self._schema.statements.tables
        allowed_parents = {None, *tables}
        for name, written in tables.items():
            statement = TableStatement.of(written)
            clauses = [clause for clause in statement.clauses if parent_in(clause) in allowed_parents]
            self._write_statement(statement.creating(self._session.table(name), clauses))

    def write_rows(self, table: Table, batches: Iterable[pl.DataFrame]) -> int:
        head = self._insert_into(table).encode()
        written = 0
        for batch in batches:
            for values in rows.values_of(batch, table.stored_columns):
                self._output.write(b"%b\n%b;\n" % (head, values))
                written += values.count(b"\n") + 1
        return written

    def finish(self) -> str:
        for definition in self._schema.statements.definitions:
            delimiter = ";;"
            while delimiter in definition.sql:
                delimiter += ";"
            self._write_statement(f"SET SESSION sql_mode = '{definition.mode}'")
            self._output.write(f"DELIMITER {delimiter}\n".encode())
            self._write_statement(definition.sql, f" {delimiter}")
            self._output.write(b"DELIMITER ;\n")
        return ""
