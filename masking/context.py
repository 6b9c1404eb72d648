"""Defines what a technique is handed besides its values. A technique fetches nothing itself."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Protocol, Self

import numpy as np
import polars as pl

from masking.arrays import Array
from masking.columns import TEXT, ColumnKind, ColumnType
from masking.errors import Unmaskable
from masking.info_types import InfoType
from masking.inspection.corpus import EntityFinder
from masking.inspection.template import Template
from masking.keys import KeyMaterial
from masking.known.index import KnownValues


@dataclass(frozen=True)
class MaskedColumn:
    info_type: InfoType | None
    original: pl.Series
    masked: pl.Series


class RowReader(Protocol):
    """This gives a technique the batch's other columns, under the names that the rule uses for them."""

    def original(self, name: str) -> pl.Series: ...

    def text(self, name: str) -> pl.Series:
        """Return a column's original values. For a binary column, return the text that they hold."""

    def masked(self, name: str) -> pl.Series: ...

    def kind(self, name: str) -> ColumnKind: ...

    def masked_columns(self) -> list[MaskedColumn]:
        """Return the columns whose values are replaced whole."""


@dataclass
class MaskingStats:
    """This records what masking did to a column's values and their parts, for the checks of a run."""

    filled: int = 0
    """This counts the values that were neither NULL nor empty, and so had to be masked."""
    missed: int = 0
    """This counts the values that came out unchanged although their technique should have changed them."""
    echoed: int = 0
    """This counts those of the missed values that cannot have stayed the same by chance."""
    unreplaced: list[tuple[Array, pl.Series]] = field(default_factory=list)
    """These texts will be published and may hold originals. Each comes with the numbers of its rows."""


@dataclass(frozen=True)
class Resources:
    """These are the dictionaries, templates and services that a run loads for its techniques."""

    dictionaries: Mapping[str, pl.DataFrame] = field(default_factory=dict)
    assign: Callable[[str, str, pl.Series, Callable[[], pl.Series]], pl.Series] | None = None
    """This function returns a dictionary row for each original, and never gives two originals the same row.

    It takes the storage's name, a scope, the originals' digests, and a function that returns the entries' digests.
    """
    templates: Mapping[str, Template] = field(default_factory=dict)
    find_entities: EntityFinder | None = None
    known_values: Callable[[pl.Series], KnownValues | None] = lambda texts: None
    """This function returns the known values to look for in some texts, or None if the texts can hold none."""


@dataclass(frozen=True)
class Context:
    """This is everything that a technique is told about the column that it masks."""

    base_key: KeyMaterial
    type: ColumnType = TEXT
    width: int | None = None
    """This is set for a column narrower than the technique's minimum width.

    No result is then longer than both this width and its original.
    """
    subjects: pl.Series | None = None
    """These say whose value each row holds, so that all of one person's dates can move alike."""
    row: RowReader | None = None
    resources: Resources = field(default_factory=Resources)
    stats: MaskingStats = field(default_factory=MaskingStats)
    key_space: str = ""
    column: str = ""
    code_page: str = ""
    """This names the Python codec of a column that cannot hold all of Unicode."""
    rows: Array | None = None
    """These are the rows of the batch to which the values belong. None means all rows, in order."""
    key_prefixes: pl.Series | None = None
    """For the leaves of a document, these are the keys that stand before them, which detectors use as hints."""
    is_dry: bool = False
    """In a dry run nothing is masked, and the stats only record what would be replaced."""

    @property
    def key(self) -> KeyMaterial:
        return self.base_key.derive(self.key_space)

    @property
    def kind(self) -> ColumnKind:
        return self.type.kind

    @property
    def narrow(self) -> bool:
        return self.width is not None

    def take(self, positions: Array) -> Self:
        """Return the context for the values at these positions, or for parts of those values."""
        rows = positions if self.rows is None else self.rows[positions]
        return replace(
            self, rows=rows, key_prefixes=None if self.key_prefixes is None else self.key_prefixes.gather(positions)
        )

    def detached(self) -> Self:
        """Return a context for values that belong to no row and that the checks do not count."""
        return replace(self, stats=MaskingStats(), rows=None, subjects=None, key_prefixes=None)

    def of_rows(self, column: pl.Series) -> pl.Series:
        return column if self.rows is None else column.gather(self.rows)

    def original(self, name: str) -> pl.Series:
        return self.of_rows(self._row.original(name))

    def text(self, name: str) -> pl.Series:
        return self.of_rows(self._row.text(name))

    def masked(self, name: str) -> pl.Series:
        return self.of_rows(self._row.masked(name))

    def kind_of(self, name: str) -> ColumnKind:
        return self._row.kind(name)

    def masked_columns(self) -> list[MaskedColumn]:
        return [
            MaskedColumn(column.info_type, self.of_rows(column.original), self.of_rows(column.masked))
            for column in (self.row.masked_columns() if self.row else ())
        ]

    @property
    def _row(self) -> RowReader:
        if self.row is None:
            raise Unmaskable("reads other columns, and there are none here.")
        return self.row

    def note_unreplaced(self, texts: pl.Series) -> None:
        self.stats.unreplaced.append((np.arange(len(texts)) if self.rows is None else self.rows, texts))


def subjects_of(parts: list[pl.Series]) -> pl.Series | None:
    """Join the columns that identify a subject into one text for each row. A row without a subject gets NULL."""
    if not parts:
        return None
    folded = (pl.lit(part).str.strip_chars().str.to_lowercase() for part in parts)
    joined = pl.select(pl.concat_str(folded, separator="\x1f")).to_series()
    return joined.set(joined == "", None)
