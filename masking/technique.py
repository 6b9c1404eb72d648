"""What a technique declares, and the handling of NULLs and spaces that all techniques share."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum, StrEnum
from typing import Any

import polars as pl
from pydantic import BaseModel

from masking.arrays import where
from masking.info_types import InfoType
from masking.keys import MaskingKey


class ColumnKind(StrEnum):
    TEXT = "text"
    INTEGER = "integer"
    DECIMAL = "decimal"
    UUID = "uuid"
    DATE = "date"
    """With or without a time."""
    DOCUMENT = "document"
    """Holds text inside a structure: JSON, XML, arrays, search vectors."""
    OTHER = "other"


class Residue(IntEnum):
    """How much of the original a result holds."""

    NOTHING = 0
    SUBSTITUTE = 1
    """A pick from a list, which many originals share."""
    PSEUDONYM = 2
    """It stands for one original, for whoever has the key or can guess."""
    PART = 3
    ALL = 4


class Unmaskable(Exception):
    """A technique cannot mask a value safely. The message never quotes the value."""


class Options(BaseModel, frozen=True, extra="forbid"):
    """The base of every technique's options."""

    def in_words(self) -> str:
        """What an approver should know of them."""
        return ""


@dataclass(frozen=True)
class Context:
    key: MaskingKey
    kind: ColumnKind = ColumnKind.TEXT
    width: int | None = None
    """Set for a column narrower than the technique's minimum width: no result outgrows this and its original."""
    subjects: pl.Series | None = None
    max_length: int | None = None

    @property
    def narrow(self) -> bool:
        return self.width is not None


Mask = Callable[[pl.Series, Any, Context], pl.Series]


@dataclass(frozen=True)
class Technique:
    name: str
    summary: str
    reveals: str
    accepts: frozenset[ColumnKind]
    mask: Mask
    """Gets values that are not NULL, not empty and have no space at either end."""
    example: str
    """An invented value that shows what it does."""
    residue: Residue = Residue.PSEUDONYM
    options: type[Options] = Options
    key_space: str = ""
    """Shared by techniques whose results must agree; otherwise each has its own."""
    one_to_one: bool = False
    min_width: int = 0
    """A result is no longer than this or than its original."""
    info_type: InfoType | None = None
    """What the replaced values are, unless the source's own label says."""
    has_subject: bool = False
    """Reads the columns that say whose value it is, and is one-to-one for each subject."""
    hides_order: bool = False
    """Rows must be reordered, or their position would give the original away."""
    gives_null: bool = False
    leaves: str = r"^[^\p{L}\p{N}]*$"
    """A pattern for the values that hold nothing to mask."""

    def apply(self, values: pl.Series, options: Options, context: Context) -> pl.Series:
        if self.gives_null:
            return self.mask(values, options, context)
        is_text = context.kind == ColumnKind.TEXT
        cores = values.str.strip_chars() if is_text else values
        is_filled = _is_filled(cores, context.kind)
        key = context.key.derive(self.key_space or self.name)
        subjects = None if context.subjects is None else context.subjects.filter(is_filled)

        def masked(width: int | None) -> pl.Series:
            keyed = Context(key, context.kind, width, subjects)
            return where(cores, is_filled, lambda filled: self.mask(filled, options, keyed))

        results = masked(context.width)
        if is_text and (cores != values).any():
            results = _with_spaces_of(values, results)
            # A result that just fits may not do so with its original's spaces round it.
            if context.max_length and (too_long := results.str.len_chars() > context.max_length).any():
                results = _with_spaces_of(values, masked(0)).zip_with(too_long.fill_null(False), results)
        return results.alias(values.name)

    def count_missed(self, originals: pl.Series, results: pl.Series, kind: ColumnKind) -> int:
        """How many values came through unchanged although they held something to mask."""
        if not (is_same := originals == results).any():
            return 0
        same = originals.filter(is_same).str.strip_chars()
        return int((_is_filled(same, kind) & ~same.str.contains(self.leaves)).sum())


def _is_filled(values: pl.Series, kind: ColumnKind) -> pl.Series:
    if kind == ColumnKind.DECIMAL:
        return values.str.contains("[0-9]")  # not NaN or Infinity
    return values != ""


def _with_spaces_of(originals: pl.Series, results: pl.Series) -> pl.Series:
    original = pl.col("original")
    rest = original.str.strip_chars_start()
    before = original.str.head(original.str.len_chars() - rest.str.len_chars())
    after = rest.str.slice(rest.str.strip_chars_end().str.len_chars())
    return (
        pl.DataFrame({"original": originals, "result": results}).select(before + pl.col("result") + after).to_series()
    )


TEXT_ONLY = frozenset({ColumnKind.TEXT})
