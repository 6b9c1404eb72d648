"""What a technique is handed besides its values. It fetches nothing itself."""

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
from masking.keys import MaskingKey
from masking.known.index import KnownValues


@dataclass(frozen=True)
class MaskedColumn:
    info_type: InfoType | None
    original: pl.Series
    masked: pl.Series


class Row(Protocol):
    """The batch's other columns, under the names that the rule gives them."""

    def original(self, name: str) -> pl.Series: ...

    def text(self, name: str) -> pl.Series:
        """Return the originals; of a binary column, the text that they hold."""

    def masked(self, name: str) -> pl.Series: ...

    def kind(self, name: str) -> ColumnKind: ...

    def masked_columns(self) -> list[MaskedColumn]:
        """Those whose values are replaced whole."""


@dataclass
class Ledger:
    """What became of a column's values, part by part, for the checks."""

    filled: int = 0
    missed: int = 0
    echoed: int = 0
    """Of the missed values, those for which chance is no excuse."""
    unreplaced: list[tuple[Array, pl.Series]] = field(default_factory=list)
    """Text that will be published and may hold originals, with the numbers of its rows."""


@dataclass(frozen=True)
class Resources:
    dictionaries: Mapping[str, pl.DataFrame] = field(default_factory=dict)
    assign: Callable[[str, str, pl.Series, Callable[[], pl.Series]], pl.Series] | None = None
    """(storage, scope, the originals' digests, a way to get the entries' digests) -> each original's own row."""
    templates: Mapping[str, Template] = field(default_factory=dict)
    find_entities: EntityFinder | None = None
    known_values: Callable[[pl.Series], KnownValues | None] = lambda texts: None
    """Takes the texts that are about to be searched. Gives nothing if none of them could hold a known value."""


@dataclass(frozen=True)
class Context:
    base_key: MaskingKey
    type: ColumnType = TEXT
    width: int | None = None
    """Set for a column narrower than the technique's minimum width: no result outgrows this and its original."""
    subjects: pl.Series | None = None
    row: Row | None = None
    resources: Resources = field(default_factory=Resources)
    ledger: Ledger = field(default_factory=Ledger)
    key_space: str = ""
    column: str = ""
    code_page: str = ""
    """The Python codec of a column that cannot hold all of Unicode."""
    rows: Array | None = None
    """Which of the batch's rows the values belong to; None for all, in order."""
    leads: pl.Series | None = None
    """For leaves of a document: the key that stands before each, which tells detectors what it is."""
    is_dry: bool = False
    """Nothing is masked: the ledger only learns what would be replaced."""

    @property
    def key(self) -> MaskingKey:
        return self.base_key.derive(self.key_space)

    @property
    def kind(self) -> ColumnKind:
        return self.type.kind

    @property
    def narrow(self) -> bool:
        return self.width is not None

    def take(self, positions: Array) -> Self:
        """For some of the values, or for parts of them."""
        rows = positions if self.rows is None else self.rows[positions]
        return replace(self, rows=rows, leads=None if self.leads is None else self.leads.gather(positions))

    def detached(self) -> Self:
        """Return a context for values that belong to no row, and of which the checks need not hear."""
        return replace(self, ledger=Ledger(), rows=None, subjects=None, leads=None)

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
    def _row(self) -> Row:
        if self.row is None:
            raise Unmaskable("reads other columns, and there are none here.")
        return self.row

    def note_unreplaced(self, texts: pl.Series) -> None:
        self.ledger.unreplaced.append((np.arange(len(texts)) if self.rows is None else self.rows, texts))


def subjects_of(parts: list[pl.Series]) -> pl.Series | None:
    """NULL for a row that names no subject."""
    if not parts:
        return None
    folded = (pl.lit(part).str.strip_chars().str.to_lowercase() for part in parts)
    joined = pl.select(pl.concat_str(folded, separator="\x1f")).to_series()
    return joined.set(joined == "", None)
