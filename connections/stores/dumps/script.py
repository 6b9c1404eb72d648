"""What the scripts of MySQL and SQLite share: the source's own statements, and its cells."""

import polars as pl

from connections.catalogue import Column, Table
from connections.stores.dumps.format import DumpFormat, Output
from connections.stores.reading import Reader
from connections.stores.sql.native_schema import SqlSchema


class SqlScript(DumpFormat):
    def __init__(self, reader: Reader, output: Output) -> None:
        schema = reader.native_schema(SqlSchema)
        assert schema  # noqa: S101  # the catalogue's dialect chose this format
        self._schema = schema
        self._session = schema.session
        self._tables = reader.catalogue.tables
        self._output = output

    def texts(self) -> dict[str, str]:
        return self._schema.texts()

    def encode(self, values: pl.Series, originals: pl.Series, column: Column) -> pl.Series:
        return self._session.encode(values, column, originals)

    def _insert_into(self, table: Table) -> str:
        session = self._session
        names = session.quote_all([column.name for column in table.stored_columns])
        return f"{session.insert_into} {session.table(table.name)} ({names}) VALUES"

    def _write_statement(self, statement: str, delimiter: str = ";") -> None:
        last_line = statement.rpartition("\n")[2]
        may_end_in_comment = "--" in last_line or "#" in last_line
        self._output.write(f"{statement}{chr(10) * may_end_in_comment}{delimiter}\n".encode())
