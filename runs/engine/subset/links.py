"""The two ends of a reference, and the one spelling in which their keys are compared."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import polars as pl

from connections.catalogue import Catalogue, Column, Table
from masking.arrays import where
from masking.columns import NUMBERS, ColumnKind
from rules.references import Reference
from runs.engine.subset.rows import Rows, joined, split

Respelling = Callable[[pl.Series], pl.Series]
_SPELT_ONE_WAY = (ColumnKind.INTEGER, ColumnKind.UUID)
_PLAIN_INTEGER = r"\A(?:0|-?[1-9][0-9]*)\z"
_NUMBER = r"\A *(?:\+|(-))?0*([0-9]+)(?:\.0*|(\.[0-9]*[1-9])0*)? *\z"
_UUID = r"(?i)\A\{?([0-9a-f]{8})-?([0-9a-f]{4})-?([0-9a-f]{4})-?([0-9a-f]{4})-?([0-9a-f]{12})\}?\z"


@dataclass(frozen=True)
class KeyColumns:
    """The columns of one table by which its rows are found."""

    table: str
    names: tuple[str, ...]
    respellings: tuple[Respelling | None, ...] = ()
    """For each text column that is joined to a number or a UUID, this gives its values as those would be spelt."""
    is_exact: bool = False
    """This is true if two keys are equal only when they are spelt alike, whatever the source's collations."""
    takes_any_key: bool = True
    """This is false if the other end may hold a value that the source would refuse to compare with these."""

    @property
    def is_respelt(self) -> bool:
        return any(self.respellings)

    def keys(self, rows: Rows) -> pl.Series:
        """Return each row's key as one text, or NULL if any of its columns is."""
        keys = rows.keys(self.names)
        return self.respelt(keys) if self.is_respelt else keys

    def respelt(self, keys: pl.Series) -> pl.Series:
        columns = zip(split(keys, len(self.names)), self.respellings, strict=True)
        return joined([respell(values) if respell else values for values, respell in columns]).set(keys.is_null(), None)


@dataclass(frozen=True)
class Link:
    child: KeyColumns
    parent: KeyColumns

    @classmethod
    def of(cls, reference: Reference, child: Table, parent: Table, catalogue: Catalogue) -> "Link":
        own = columns_named(child, reference.columns)
        theirs = columns_named(parent, reference.parent_columns)
        return cls(_end(child, own, theirs, catalogue), _end(parent, theirs, own, catalogue))


def own_key(table: Table, names: Sequence[str]) -> KeyColumns:
    """These keys were read from the same columns, so they are spelt alike."""
    return KeyColumns(table.name, tuple(names), is_exact=True)


def columns_named(table: Table, names: Sequence[str]) -> list[Column]:
    columns = {column.name: column for column in table.columns}
    return [columns[name] for name in names]


def _end(table: Table, columns: Sequence[Column], others: Sequence[Column], catalogue: Catalogue) -> KeyColumns:
    pairs = list(zip(columns, others, strict=True))
    choices = catalogue.choices.get(table.name, {})
    return KeyColumns(
        table.name,
        tuple(column.name for column in columns),
        tuple(_respelling(column, other) for column, other in pairs),
        is_exact=catalogue.has_files or all(a.kind in _SPELT_ONE_WAY or b.kind in _SPELT_ONE_WAY for a, b in pairs),
        takes_any_key=all(
            _takes_values_of(column, other, has_choices=column.name in choices) for column, other in pairs
        ),
    )


def _takes_values_of(column: Column, other: Column, *, has_choices: bool) -> bool:
    if has_choices and column.kind == ColumnKind.OTHER:  # an enum
        return column.type == other.type
    return column.kind == other.kind or column.kind not in (ColumnKind.DATE, ColumnKind.BOOLEAN)


def _respelling(column: Column, other: Column) -> Respelling | None:
    if column.kind in (ColumnKind.TEXT, ColumnKind.FLOAT) and other.kind in NUMBERS and column.kind != other.kind:
        return _as_plain_numbers
    return _as_plain_uuids if column.kind == ColumnKind.TEXT and other.kind == ColumnKind.UUID else None


def _as_plain_numbers(values: pl.Series) -> pl.Series:
    """An application reads 007, +7 and 7.0 as the key 7."""
    is_odd = ~values.str.contains(_PLAIN_INTEGER)
    return where(values, is_odd, lambda some: some.str.replace(_NUMBER, "${1}${2}${3}").replace("-0", "0"))


def _as_plain_uuids(values: pl.Series) -> pl.Series:
    return values.str.replace(_UUID, "${1}-${2}-${3}-${4}-${5}").str.to_lowercase()
