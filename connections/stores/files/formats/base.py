"""What a format must do: read a file's tables, and write one."""

import gzip
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import ClassVar, cast

import polars as pl

from connections.catalogue import Column, Selection
from connections.stores.files.options import FileOptions
from connections.stores.files.places.base import Stream
from governance.errors import Refusal
from masking.arrays import where
from masking.columns import ColumnKind
from masking.distinctive import EMAIL, SHAPES

MOST_COLUMNS = 5000
Opener = Callable[[str], AbstractContextManager[Stream]]
"""A function that opens the stream for a sheet, or for a file's only table."""
_LONGEST_NAME = 1000
_PERSONAL = "|".join([*SHAPES.values(), EMAIL, r"^(?i:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})$"])


@dataclass(frozen=True)
class File:
    name: str
    size: int
    open_stored: Callable[[], Stream]

    @contextmanager
    def open(self) -> Iterator[Stream]:
        with self.open_stored() as stored:
            yield cast(Stream, gzip.GzipFile(fileobj=stored, mode="rb")) if is_gzip(self.name) else stored

    def estimate_rows(self, sampled_rows: int, sampled_bytes: int, *, is_whole: bool) -> int:
        unpacked = self.size * (4 if is_gzip(self.name) else 1)  # about what text shrinks by
        return sampled_rows if is_whole else max(round(unpacked * sampled_rows / sampled_bytes), sampled_rows)


def is_gzip(name: str) -> bool:
    return name.lower().endswith(".gz")


@dataclass
class LeftOut:
    """Counts the lines of a file that are neither its header nor its rows."""

    above: int = 0
    empty: int = 0
    below: int = 0

    def __str__(self) -> str:
        counts = {"above the first row": self.above, "empty": self.empty, "after the last row": self.below}
        return ", ".join(f"{count:,} {where}" for where, count in counts.items() if count > 0)


class FileSource(ABC):
    """One table of a file. No two formats have a column type of one name: it tells how to decode."""

    columns: tuple[Column, ...]
    row_estimate: int
    remark: str
    encoding: str = "utf-8"
    """The encoding in which a copy of the same format is written."""
    spelling: object = None
    """How cells are spelt. Two tables with equal spellings can take each other's cells, whatever their columns."""
    null_cell: str | None = None
    """The cell that stands for NULL, where that is not the same as no cell."""
    formulas: tuple[str, ...] | None = None
    """The columns in which a sample has text that a spreadsheet would run. None if none was taken."""

    @abstractmethod
    def batches(self, columns: Sequence[Column], left_out: LeftOut) -> Iterator[pl.DataFrame]: ...

    @abstractmethod
    def decode(self, cells: pl.Series, column: Column) -> pl.Series: ...


@dataclass(frozen=True)
class FileBlueprint:
    """A table to be written."""

    file: str
    sheet: str
    columns: dict[str, Column]
    """The columns in their order, under the names that they get."""
    options: FileOptions
    like: FileSource | None
    """The original, or the table that is added to. If it is of this format, the copy is spelt as it is."""


class FileSink(ABC):
    """Writes one table. Making it raises `Refusal` if the format cannot hold the table."""

    takes_cells: bool
    """Whether cells of the blueprint's `like` can be written as they are."""
    formulas = 0
    """How many of the cells that it has written a spreadsheet would run."""

    @abstractmethod
    def encode(self, values: pl.Series, originals: pl.Series | None, column: Column, name: str) -> pl.Series:
        """Encode values of `column` for the column `name`, or raise Misfit. `originals` are cells of `like`."""

    @abstractmethod
    def write(self, stream: Stream, batches: Iterable[pl.DataFrame]) -> None: ...

    @abstractmethod
    def count(self, file: File) -> int:
        """Count the rows by reading the file back, so that the check does not take the writer's word."""


class FileFormat(ABC):
    endings: ClassVar[tuple[str, ...]]
    is_text: ClassVar[bool] = True
    """Whether the format is text, whose files may be gzipped."""

    @abstractmethod
    def sources(self, file: File, options: FileOptions, selected: Selection) -> dict[str, FileSource | None]:
        """Return the file's tables by name. None stands for a part of the file that is not copied."""

    @abstractmethod
    def sink(self, blueprint: FileBlueprint) -> FileSink: ...

    @contextmanager
    def packing(self, stream: Stream, name: str, sheets: Sequence[str]) -> Iterator[Opener]:
        with gzip.GzipFile("", "wb", 3, stream, mtime=0) if is_gzip(name) else nullcontext(stream) as packed:
            yield lambda _: nullcontext(cast(Stream, packed))


def looks_like_data(names: Sequence[str]) -> bool:
    """Tell whether these column names may be someone's data, which must not be stored and shown."""
    return (
        any(len(name) > _LONGEST_NAME for name in names)
        or pl.Series(names, dtype=pl.String).str.contains(_PERSONAL).any()
    )


def check_names(names: Sequence[str], file: str) -> None:
    if len(names) > MOST_COLUMNS:
        raise Refusal(f"{file} has more than {MOST_COLUMNS} columns. Split it.")
    if looks_like_data(names):
        raise Refusal(f"{file} has a column or key whose name looks like a person's data. Make that a value.")
    if len(set(names)) < len(names) or not all(name and "\0" not in name for name in names):
        raise Refusal(f"{file} has a column without a name, or two of one name. Rename it.")


def spelt_out(values: pl.Series, column: Column) -> pl.Series:
    """Spell canonical values as other programs expect them in text: 42.50, true."""
    if column.is_array:
        return values
    if column.kind == ColumnKind.BOOLEAN:
        return values.replace({"t": "true", "f": "false"})
    if column.kind == ColumnKind.DECIMAL and (scale := column.scale or 0) > 0:

        def padded(numbers: pl.Series) -> pl.Series:
            parts = numbers.str.splitn(".", 2).struct.unnest()
            return parts.to_series(0) + "." + parts.to_series(1).fill_null("").str.pad_end(scale, "0")

        return where(values, values.str.contains(r"^-?[0-9]+(?:\.[0-9]*)?$"), padded)
    return values


def without_last_zeros(values: pl.Series) -> pl.Series:
    has_point = values.str.contains(".", literal=True)
    return where(values, has_point, lambda some: some.str.strip_chars_end("0").str.strip_suffix("."))
