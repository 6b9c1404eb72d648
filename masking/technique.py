"""What a technique declares. Forms, the plan's checks, its wording and the manual all read this."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import polars as pl

from masking.columns import ColumnKind, ColumnType
from masking.context import Context
from masking.info_types import InfoType
from masking.options import KeyedOptions, Options

Mask = Callable[[pl.Series, Any, Context], pl.Series]


class Residue(IntEnum):
    """How much of the original a result holds."""

    NOTHING = 0
    SUBSTITUTE = 1
    """A pick from a list, which many originals share."""
    PSEUDONYM = 2
    """It stands for one original, for whoever has the key or can guess."""
    PART = 3
    ALL = 4


@dataclass(frozen=True)
class Technique:
    name: str
    summary: str
    reveals: str
    accepts: frozenset[ColumnKind]
    mask: Mask
    """Gets values that are neither NULL nor empty."""
    example: str
    """An invented value that shows what it does."""
    example_options: dict[str, Any] | None = None
    """For a technique that does not work without options."""
    residue: Residue = Residue.PSEUDONYM
    options: type[Options] = KeyedOptions
    key_space: str = ""
    """Shared by techniques whose results must agree; otherwise each has its own."""
    one_to_one: bool = False
    is_sparse: bool = False
    """Its results are so rare among real values that they may share a unique column with kept ones."""
    min_width: int = 0
    """A result is no longer than this or than its original."""
    sets_length: bool = False
    """The options decide how long a result is, so `min_width` says nothing."""
    info_type: InfoType | None = None
    """What the replaced values are, unless the source's own label says."""
    has_subject: bool = False
    """Reads the columns that say whose value it is."""
    one_to_one_per_subject: bool = False
    reads: tuple[str, ...] = ()
    reads_masked: tuple[str, ...] = ()
    hides_order: bool = False
    """Rows must be reordered, or their position would give the original away."""
    gives_null: bool = False
    may_give_null: bool = False
    trims: bool = True
    """Gets its values without the spaces round them, which are then put back."""
    has_parts: bool = False
    """Hands parts of a value to other techniques, which answer to the checks for them."""
    opens_documents: bool = False
    """Reads through wrappers, such as compression."""
    finds: bool = False
    """Replaces only what it finds in a text."""
    is_scanned: bool = False
    """Its results may hold originals, so the leak scan reads them."""
    is_exact: bool = False
    """Chance leaves no value as it was, so a single one fails the run."""
    leaves: str = r"^[^\p{L}\p{N}]*$"
    """A pattern for the values that may rightly come out as they went in."""

    def takes(self, column: ColumnType) -> bool:
        return column.kind in self.accepts or self.reads_as_text(column)

    def reads_as_text(self, column: ColumnType) -> bool:
        """Return whether it masks the text that a binary column holds."""
        return column.is_binary and column.kind not in self.accepts and ColumnKind.TEXT in self.accepts
