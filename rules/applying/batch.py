"""Decodes and masks the columns of one batch of rows, each when it is first asked for."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol

import polars as pl

from connections.catalogue import Column, Table
from connections.names import Place
from governance.errors import Refusal
from masking.binary import texts_in
from masking.columns import ColumnKind
from masking.context import Context, MaskedColumn, MaskingStats, Resources, subjects_of
from masking.errors import Unmaskable
from masking.keys import KeyMaterial
from masking.step import DryRunStats, ReplacedValues
from rules.applying.pooling import bytes_of
from rules.treatment import TreatedTable

_STRUCTURED = (ColumnKind.JSON, ColumnKind.DOCUMENT, ColumnKind.BOOLEAN)


class CellDecoder(Protocol):
    """Declares the part of a source's reader that a batch needs."""

    def decode(self, cells: pl.Series, column: Column) -> pl.Series: ...

    def code_page(self, table: Table, column: Column) -> str: ...


@dataclass(frozen=True)
class MaskingContext:
    """Holds the key and the resources with which a run masks."""

    key: KeyMaterial
    resources: Resources = field(default_factory=Resources)


class Batch:
    def __init__(
        self, treated: TreatedTable, cells: dict[str, pl.Series], reader: CellDecoder, masking_context: MaskingContext
    ) -> None:
        self.treated = treated
        self.cells = cells
        self._reader = reader
        self._masking_context = masking_context
        self.columns = {column.name: column for column, _ in treated.columns}
        self._originals: dict[str, pl.Series] = {}
        self._results: dict[str, tuple[pl.Series, MaskingStats]] = {}

    @property
    def key(self) -> KeyMaterial:
        return self._masking_context.key

    def size(self) -> float:
        """Return about how many bytes of memory the cells take."""
        return sum(map(bytes_of, self.cells.values()))

    def original(self, name: str) -> pl.Series:
        if name not in self._originals:
            self._originals[name] = self.decode(self.cells[name], name)
        return self._originals[name]

    def decode(self, cells: pl.Series, name: str) -> pl.Series:
        """Decode any cells of this column's type."""
        return self._reader.decode(cells, self.columns[name])

    def code_page(self, name: str) -> str:
        return self._reader.code_page(self.treated.table, self.columns[name])

    def text(self, name: str) -> pl.Series:
        """Return a column's original values or, for a binary column, the text that they hold."""
        return self._as_text(name, self.original(name))

    def _as_text(self, name: str, values: pl.Series) -> pl.Series:
        return texts_in(values) if self.columns[name].is_binary else values

    def masked(self, name: str) -> pl.Series:
        return self._result(name)[0] if self.treated.treatments[name].masks else self.original(name)

    def stats(self, name: str) -> MaskingStats:
        return self._result(name)[1]

    def masked_columns(self) -> list[MaskedColumn]:
        return self._masked_columns

    @cached_property
    def _masked_columns(self) -> list[MaskedColumn]:
        found = []
        for column, treatment in self.treated.columns:
            is_whole = column.kind not in _STRUCTURED and not column.is_array
            if treatment.masks and is_whole and not any(step.declaration.opens_documents for step in treatment.walk()):
                original = self.text(column.name)
                # A rule that uses MASKED() may need the text that is being masked now, which would never end.
                if treatment.declaration.reads_masked:
                    masked = original.clear(len(original))
                else:
                    masked = self._as_text(column.name, self.masked(column.name))
                found.append(MaskedColumn(treatment.info_type, original.set(original.eq_missing(masked), None), masked))
        return found

    def replaced(self, name: str) -> list[ReplacedValues]:
        """Return the values, or parts of values, that the column's rule replaces whole. Nothing is masked."""
        stats = DryRunStats()
        self.apply(name, self.original(name), stats)
        return stats.replaced

    def _result(self, name: str) -> tuple[pl.Series, MaskingStats]:
        if name not in self._results:
            stats = MaskingStats()
            self.keep_result(name, self.apply(name, self.original(name), stats), stats)
        return self._results[name]

    def keep_result(self, name: str, masked: pl.Series, stats: MaskingStats) -> None:
        self._results[name] = masked, stats

    def apply(self, name: str, originals: pl.Series, stats: MaskingStats) -> pl.Series:
        """Apply the column's rule. If that reads other columns, the originals must be those of this batch."""
        is_dry = isinstance(stats, DryRunStats)
        treatment = self.treated.treatments[name]
        column = self.columns[name]
        context = Context(
            self._masking_context.key,
            column,
            treatment.width,
            None if is_dry else subjects_of([self.original(part) for part in treatment.subject]),
            _RowOfRule(self, treatment.columns_read),
            self._masking_context.resources,
            stats,
            column=name,
            code_page=self.code_page(name),
            is_dry=is_dry,
        )
        with naming(Place(self.treated.name, name)):
            return treatment.apply(originals, context)


@contextmanager
def naming(place: Place | str) -> Iterator[None]:
    """Turn a technique's `Unmaskable` error into a refusal that names the column."""
    try:
        yield
    except Unmaskable as error:
        raise Refusal(f"{place} {error}") from None


@dataclass(frozen=True)
class _RowOfRule:
    batch: Batch
    names: dict[str, str]

    def original(self, name: str) -> pl.Series:
        return self.batch.original(self.names[name])

    def text(self, name: str) -> pl.Series:
        return self.batch.text(self.names[name])

    def masked(self, name: str) -> pl.Series:
        return self.batch.masked(self.names[name])

    def kind(self, name: str) -> ColumnKind:
        column = self.batch.columns[self.names[name]]
        return ColumnKind.TEXT if column.is_array else column.kind

    def masked_columns(self) -> list[MaskedColumn]:
        return self.batch.masked_columns()
