"""A batch of a table's rows, of which a subset reads the keys and tests the conditions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import polars as pl
from sqlglot import exp

from connections.catalogue import Column, Table
from connections.stores.reading import Reader, positional
from governance.errors import Refusal
from masking.binary import texts_in
from masking.columns import ColumnKind
from masking.context import Context, MaskedColumn
from masking.errors import Unmaskable
from masking.expressions import parse
from masking.keys import KeyMaterial


def joined(columns: Sequence[pl.Series]) -> pl.Series:
    """Return one text for each row of a key's columns. `split` undoes it."""
    if len(columns) == 1:
        return columns[0]
    return positional(columns, 0).to_struct().struct.json_encode()


def split(keys: pl.Series, width: int) -> pl.DataFrame:
    if width == 1:
        return positional([keys], 0)
    return keys.str.json_decode(pl.Struct({f"c{number}": pl.String for number in range(width)})).struct.unnest()


@dataclass(frozen=True)
class Rows:
    table: Table
    columns: Sequence[Column]
    cells: pl.DataFrame
    reader: Reader
    key: KeyMaterial

    def __len__(self) -> int:
        return self.cells.height

    def where(self, is_wanted: pl.Series) -> Self:
        return self if is_wanted.all() else replace(self, cells=self.cells.filter(is_wanted))

    def _place_of(self, name: str) -> int:
        return next(number for number, column in enumerate(self.columns) if column.name == name)

    def original(self, name: str) -> pl.Series:
        """Return the values as a rule's condition reads them. An empty cell of a CSV file is an empty text."""
        place = self._place_of(name)
        return self.reader.decode(self.cells.to_series(place), self.columns[place])

    def values(self, name: str) -> pl.Series:
        """Return the values as a database would get them. An empty cell of a CSV file is NULL."""
        values = self.original(name)
        is_null = self.reader.is_null(self.cells.to_series(self._place_of(name)))
        return values.set(is_null, None) if (is_null & values.is_not_null()).any() else values

    def text(self, name: str) -> pl.Series:
        values = self.original(name)
        return texts_in(values) if self.columns[self._place_of(name)].is_binary else values

    def kind(self, name: str) -> ColumnKind:
        column = self.columns[self._place_of(name)]
        return ColumnKind.TEXT if column.is_array else column.kind

    def masked(self, name: str) -> pl.Series:
        raise ValueError("A subset's conditions are about original rows.")

    def masked_columns(self) -> list[MaskedColumn]:
        return []

    def keys(self, names: Sequence[str]) -> pl.Series:
        """Return each row's values in these columns as one text, or NULL if any of them is."""
        columns = [self.values(name) for name in names]
        if len(columns) == 1:
            return columns[0]
        lacks_one = pl.select(pl.any_horizontal(column.is_null() for column in columns)).to_series()
        return joined(columns).set(lacks_one, None)

    def with_blanks_as_null(self, condition: exp.Expr) -> exp.Expr:
        """In a format without NULL, an empty cell meets both `IS NULL` and `= ''`."""
        if not self.reader.catalogue.has_files:
            return condition
        condition = condition.copy()
        for test in list(condition.find_all(exp.Is)):
            if isinstance(test.this, exp.Column) and self._lacks_null(test.this.name):
                test.set("this", exp.Nullif(this=test.this, expression=exp.Literal.string("")))
        return condition

    def _lacks_null(self, name: str) -> bool:
        no_cell = pl.Series([None], dtype=pl.String)
        return not self.reader.decode(no_cell, self.columns[self._place_of(name)]).has_nulls()

    def evaluate(self, condition: exp.Expr) -> pl.Series:
        return pl.Series(parse(condition.sql()).holds(Context(self.key, row=self), len(self)))

    def meet(self, condition: exp.Expr) -> pl.Series:
        try:
            return self.evaluate(condition)
        except Unmaskable:
            raise Refusal(
                f"Some rows of {self.table.name} have a value with which {condition.sql()[:200]} cannot be worked "
                "out. Numbers must be written like 1234.5, and dates like 2024-03-17. Put a text in quotes, or test "
                "for other values first, with LIKE."
            ) from None

    def with_nulls(self, names: Sequence[str], is_null: pl.Series) -> Self:
        columns = []
        for place in map(self._place_of, names):
            columns.append(self.cells.to_series(place).set(is_null, self.reader.null_cell(self.columns[place])))
        return replace(self, cells=self.cells.with_columns(columns))
