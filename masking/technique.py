"""Defines what a technique declares. Forms, the plan's checks, its wording and the manual all read this."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import polars as pl

from masking.columns import ColumnKind, ColumnType
from masking.context import Context
from masking.info_types import InfoType
from masking.options import BaseOptions, KeyedOptions

Mask = Callable[[pl.Series, Any, Context], pl.Series]


class Residue(IntEnum):
    """This grades how much of the original value a result still holds."""

    NOTHING = 0
    SUBSTITUTE = 1
    """The result is picked from a list, and many originals share it."""
    PSEUDONYM = 2
    """The result stands for one original, which someone who has the key or can guess could identify."""
    PART = 3
    ALL = 4


@dataclass(frozen=True)
class Technique:
    name: str
    summary: str
    reveals: str
    accepts: frozenset[ColumnKind]
    mask: Mask
    """This function masks values, which are neither NULL nor empty."""
    example: str
    """This invented value is used to show what the technique does."""
    example_options: dict[str, Any] | None = None
    """The example uses these options, if the technique does not work without any."""
    residue: Residue = Residue.PSEUDONYM
    options: type[BaseOptions] = KeyedOptions
    key_space: str = ""
    """Techniques whose results must agree share a key space. Without one, a technique has its own."""
    one_to_one: bool = False
    is_sparse: bool = False
    """The results are so rare among real values that they may share a unique column with kept ones."""
    min_width: int = 0
    """A result is no longer than this width or its original, whichever is longer."""
    sets_length: bool = False
    """The options decide how long a result is, so `min_width` says nothing."""
    info_type: InfoType | None = None
    """The replaced values are of this info type, unless the source's own label says otherwise."""
    has_subject: bool = False
    """The technique reads the columns that say whose value it is."""
    one_to_one_per_subject: bool = False
    reads: tuple[str, ...] = ()
    reads_masked: tuple[str, ...] = ()
    hides_order: bool = False
    """Rows must be reordered, or their position would give the original away."""
    gives_null: bool = False
    may_give_null: bool = False
    trims: bool = True
    """The technique gets its values without the spaces round them, which are then put back."""
    has_parts: bool = False
    """The technique hands parts of a value to other techniques, and the checks count those parts instead."""
    opens_documents: bool = False
    """The technique reads through wrappers, such as compression."""
    finds: bool = False
    """The technique replaces only what it finds in a text."""
    is_scanned: bool = False
    """The results may hold originals, so the leak scan reads them."""
    is_exact: bool = False
    """No value stays the same by chance, so a single unchanged value fails the run."""
    unchanged_pattern: str = r"^[^\p{L}\p{N}]*$"
    """This pattern matches the values that may rightly come out unchanged."""

    def takes(self, column: ColumnType) -> bool:
        return column.kind in self.accepts or self.reads_as_text(column)

    def reads_as_text(self, column: ColumnType) -> bool:
        """Return whether the technique masks the text that a binary column holds."""
        return column.is_binary and column.kind not in self.accepts and ColumnKind.TEXT in self.accepts
