"""Writes the WHERE clause of a filtered scan. It is built from names and literals, and never from a user's text."""

import re
from abc import ABC, abstractmethod
from datetime import date
from typing import ClassVar

import polars as pl
from sqlglot import exp

from connections.catalogue import Column, Table
from connections.stores.reading import RowFilter
from masking.columns import ColumnKind

_OPERATORS: dict[type, str] = {exp.EQ: "=", exp.NEQ: "<>", exp.GT: ">", exp.GTE: ">=", exp.LT: "<", exp.LTE: "<="}
_NUMBER = r"-?[0-9]{1,60}(\.[0-9]{1,30})?"
_SPELLINGS = {
    ColumnKind.INTEGER: _NUMBER,
    ColumnKind.DECIMAL: _NUMBER,
    ColumnKind.UUID: r"[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}",
}


class _NotPlain(Exception):
    """Databases differ in what this means, so maskgov works it out itself."""


class FilterSql(ABC):
    """It takes plain tests of a column against literals, which are those that an index can serve."""

    tested_kinds: ClassVar[frozenset[ColumnKind]]
    most_keys: ClassVar[int]
    """So many keys go into one statement."""

    @abstractmethod
    def quote(self, name: str) -> str: ...

    @abstractmethod
    def texts(self, values: pl.Series) -> pl.Series:
        """Return each value as a literal of text."""

    def can_compare(self, column: Column) -> bool:
        return column.kind in self.tested_kinds and not column.is_array

    def can_look_up(self, column: Column) -> bool:
        exact = (ColumnKind.INTEGER, ColumnKind.DECIMAL, ColumnKind.TEXT, ColumnKind.UUID)
        return column.kind in exact and column.kind in self.tested_kinds

    def can_test(self, table: Table, condition: exp.Expr) -> bool:
        try:
            self._test(table, condition)
        except _NotPlain:
            return False
        return True

    def where(self, table: Table, wanted: RowFilter) -> str:
        tests = [self._test(table, condition) for condition in wanted.conditions]
        if wanted.keys is not None:
            columns = list(wanted.key_columns)
            fitting = (self.fits(values, column) for values, column in zip(wanted.keys, columns, strict=True))
            keys = wanted.keys.filter(*fitting)
            tests.append(self.among(table, columns, keys) if keys.height else "1 = 0")
        return "WHERE " + " AND ".join(f"({test})" for test in tests)

    def fits(self, values: pl.Series, column: Column) -> pl.Series:
        """Tell which values the column could hold. A reference that is not declared may have any text in its key."""
        if column.is_binary:
            return values.str.contains(r"^\\x([0-9a-f]{2})*$")
        return (
            values.str.contains(f"^{_SPELLINGS[column.kind]}$") if column.kind in _SPELLINGS else values.is_not_null()
        )

    def among(self, table: Table, columns: list[Column], keys: pl.DataFrame) -> str:
        literals = [self.literals(values, column) for values, column in zip(keys, columns, strict=True)]
        return self.in_list(columns, literals)

    def in_list(self, columns: list[Column], literals: list[pl.Series]) -> str:
        if len(columns) == 1:
            return f"{self.quote(columns[0].name)} IN ({literals[0].str.join(',').item()})"
        rows = pl.select(pl.concat_str(literals, separator=",").str.join("),(")).item()
        return f"({', '.join(self.quote(column.name) for column in columns)}) IN ({self.list_of_rows(f'({rows})')})"

    def list_of_rows(self, rows: str) -> str:
        return rows

    def literals(self, values: pl.Series, column: Column) -> pl.Series:
        return values if column.kind in (ColumnKind.INTEGER, ColumnKind.DECIMAL) else self.texts(values)

    def _test(self, table: Table, node: exp.Expr) -> str:
        if isinstance(node, exp.Paren):
            return self._test(table, node.this)
        if isinstance(node, exp.And | exp.Or):
            return f"({self._test(table, node.this)}) {node.key.upper()} ({self._test(table, node.expression)})"
        if isinstance(node, exp.Boolean):
            return "1 = 1" if node.this else "1 = 0"
        if isinstance(node, exp.Not):
            return f"NOT ({self._test(table, node.this)})"
        test = self._plain_test(table, node)
        return f"NOT ({test})" if node.args.get("negate") else test

    def _plain_test(self, table: Table, node: exp.Expr) -> str:
        if isinstance(node, exp.Column):
            return self.quote(self._column(table, node, ColumnKind.BOOLEAN).name)
        if type(node) in _OPERATORS and isinstance(node.expression, exp.Column):
            column = self._column(table, node.expression)
            return f"{self._literal(node.this, column)} {_OPERATORS[type(node)]} {self.quote(column.name)}"
        column = self._column(table, node.this)
        name = self.quote(column.name)
        if type(node) in _OPERATORS:
            return f"{name} {_OPERATORS[type(node)]} {self._literal(node.expression, column)}"
        if isinstance(node, exp.Is) and isinstance(node.expression, exp.Null):
            return f"{name} IS NULL"
        if isinstance(node, exp.In) and node.expressions:
            return f"{name} IN ({', '.join(self._literal(value, column) for value in node.expressions)})"
        if isinstance(node, exp.Between) and not node.args.get("symmetric"):
            low, high = (self._literal(node.args[end], column) for end in ("low", "high"))
            return f"{name} BETWEEN {low} AND {high}"
        if isinstance(node, exp.Like) and column.kind == ColumnKind.TEXT and "\\" not in node.expression.name:
            return f"{name} LIKE {self._literal(node.expression, column)}"
        raise _NotPlain

    def _column(self, table: Table, node: object, kind: ColumnKind | None = None) -> Column:
        for column in table.columns if isinstance(node, exp.Column) else ():
            is_tested = self.can_compare(column) and kind in (None, column.kind)
            if isinstance(node, exp.Column) and column.name == node.name and is_tested:
                return column
        raise _NotPlain

    def _literal(self, node: exp.Expr, column: Column) -> str:
        if column.kind == ColumnKind.BOOLEAN and isinstance(node, exp.Boolean):
            return "TRUE" if node.this else "FALSE"
        if column.kind == ColumnKind.DATE and isinstance(node, exp.Cast) and node.to.is_type("date"):
            node = node.this
        is_negative = isinstance(node, exp.Neg) and node.this.is_number
        literal = node.this if is_negative else node
        if not isinstance(literal, exp.Literal):
            raise _NotPlain
        value = f"-{literal.name}" if is_negative else literal.name
        if not _suits(value, column, is_text=literal.is_string):
            raise _NotPlain
        return str(self.literals(pl.Series([value]), column).item())


def _suits(value: str, column: Column, *, is_text: bool) -> bool:
    if column.kind in _SPELLINGS:
        return bool(re.fullmatch(_SPELLINGS[column.kind], value))
    if column.kind == ColumnKind.DATE:
        try:
            return date.fromisoformat(value).isoformat() == value
        except ValueError:
            return False
    return column.kind in (ColumnKind.TEXT, ColumnKind.OTHER) and is_text
