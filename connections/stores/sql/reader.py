"""Reads a source under one snapshot."""

from collections.abc import Iterator, Mapping

import polars as pl
from sqlglot import exp

from connections.catalogue import Catalogue, Column, SchemaObject, Selection, Table, TableCheck
from connections.stores.reading import Reader, RowFilter, TableScan
from connections.stores.sql.checks import conditions_in, is_broken
from connections.stores.sql.native_schema import SqlSchema
from connections.stores.sql.reflection import read_tables
from connections.stores.sql.session import SqlSession

_USUAL_CELL_BYTES = 16


class SqlReader(Reader):
    reads_side_by_side = False
    survives_errors = True

    def __init__(self, session: SqlSession, selected: Selection) -> None:
        self.session = session
        caveat = session.take_snapshot()
        everything = session.users_tables()
        names = [name for name in everything if name in selected]
        for name in names:
            with session.explaining(f"Opening {name}"):  # which also keeps it from being altered
                session.rows(f"SELECT * FROM {session.table(name)} WHERE 1 = 0")
        tables = tuple(present.table for present in read_tables(session, names, everything).values())
        schema = session.schema(tables, [name for name in everything if name not in selected])
        self._native_schema = self._schema = SqlSchema(schema, session)
        self.most_keys = session.filter_sql.most_keys if session.filter_sql else 0
        self._code_pages = session.code_pages()
        self._conditions = {
            table.name: list(conditions_in(schema.tables.get(table.name, ""), table, session.literal))
            for table in tables
        }
        self.catalogue = Catalogue(
            store=session.label,
            dialect=session.dialect_name,
            has_schemas=bool(session.default_schema),
            tables=tables,
            objects=tuple(SchemaObject(kind=one.kind, name=one.name) for one in schema.definitions),
            row_estimates=session.row_estimates(names),
            choices=schema.choices,
            checks={name: tuple(one.check for one in found) for name, found in self._conditions.items() if found},
            problems=tuple(schema.problems),
            warnings=(*schema.warnings, *filter(None, [caveat])),
        )

    def read(self, scan: TableScan) -> Iterator[pl.DataFrame]:
        table = scan.table
        with self.session.explaining(f"Reading {table.name}"):
            yield from self.session.batches(table.name, scan.columns, self._some_rows(scan))

    def _some_rows(self, scan: TableScan) -> str:
        """Return the clause after the table's name that gives the scan's rows."""
        if isinstance(scan.rows, RowFilter):
            assert self.session.filter_sql  # noqa: S101  # without it, no filter is allowed
            return self.session.filter_sql.where(scan.table, scan.rows)
        if not scan.rows:
            return ""
        size = self.catalogue.row_estimates.get(scan.table.name, 0) * len(scan.table.columns) * _USUAL_CELL_BYTES
        return self.session.sampling_clause(100 * scan.rows.most_bytes / (size + 1))

    def can_test(self, table: Table, condition: exp.Expr) -> bool:
        return bool(self.session.filter_sql and self.session.filter_sql.can_test(table, condition))

    def can_look_up(self, column: Column) -> bool:
        return bool(self.session.filter_sql and self.session.filter_sql.can_look_up(column))

    def decode(self, cells: pl.Series, column: Column) -> pl.Series:
        return self.session.decode(cells, column)

    def code_page(self, table: Table, column: Column) -> str:
        return self._code_pages.get((table.name, column.name), "")

    def broken_checks(self, table: Table, rows: Mapping[str, pl.Series]) -> list[TableCheck]:
        tried = (one for one in self._conditions[table.name] if set(one.check.columns) <= rows.keys())
        return [one.check for one in tried if is_broken(self.session, table, one, rows)]

    def schema_texts(self) -> dict[str, str]:
        return self._schema.texts()

    def interrupt(self) -> None:
        self.session.interrupt()
