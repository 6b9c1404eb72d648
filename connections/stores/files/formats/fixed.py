"""Lines in which each column has a declared number of characters."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate

import numpy as np
import polars as pl

from connections.catalogue import Column, Selection
from connections.stores.files.formats.base import (
    File,
    FileBlueprint,
    FileFormat,
    FileSink,
    FileSource,
    LeftOut,
    check_names,
    spelt_out,
)
from connections.stores.files.formats.text import (
    SAMPLE_SIZE,
    encoding_of,
    framed,
    open_text,
    read_lines,
    without_last,
    write_lines,
)
from connections.stores.files.options import FileOptions
from connections.stores.files.places.base import Stream
from connections.stores.portable import Misfit
from connections.stores.reading import positional
from governance.encodings import BYTE_ORDER_MARK
from governance.errors import Refusal
from masking.arrays import Array
from masking.columns import NUMBERS, ColumnKind

_DECLARE = "Declare its columns in the address, as in ?columns=id:6,name:30."


class FixedWidth(FileFormat):
    endings = (".fwf",)

    def sources(self, file: File, options: FileOptions, selected: Selection) -> dict[str, FileSource | None]:
        if not options.widths:
            raise Refusal(f"{file.name} has fixed widths. {_DECLARE}")
        return {file.name: FixedSource(file, options)}

    def sink(self, blueprint: FileBlueprint) -> FileSink:
        return FixedSink(blueprint)


def is_fixed(columns: Iterable[Column]) -> bool:
    return all(column.type.startswith("fixed width(") for column in columns)


def _header(names: Iterable[str], widths: Iterable[int]) -> str:
    return "".join(name[:width].ljust(width) for name, width in zip(names, widths, strict=True))


def _rows(file: File, encoding: str, width: int, header: int, trailer: int, left_out: LeftOut) -> Iterator[pl.Series]:
    """Return the rows' lines in batches. A short line is padded, since editors cut the spaces off its end."""

    def flagged() -> Iterator[tuple[tuple[int, pl.Series], Array]]:
        for first, lines in read_lines(file, encoding):
            is_filled = ((lines.str.strip_chars(" \t\x1a") != "") | (lines.str.len_chars() == width)).to_numpy()
            numbers = np.arange(len(lines)) + first
            is_row = is_filled & (numbers > header)
            left_out.empty += int((~is_filled).sum())
            left_out.above += int((is_filled & (numbers < header)).sum())
            left_out.below += int(is_row.sum())  # until they prove to be rows
            yield (first, lines), is_row

    for (first, lines), is_row in without_last(flagged(), trailer):
        long = np.flatnonzero(is_row & (lines.str.strip_chars_end(" ").str.len_chars() > width).to_numpy())
        if len(long):
            raise Refusal(
                f"{file.name}, line {first + long[0]}: the row is longer than the {width:,} characters of its "
                "declared columns. Correct the row, or the columns in the address."
            )
        left_out.below -= int(is_row.sum())
        yield lines.filter(pl.Series(is_row)).str.pad_end(width)


class FixedSource(FileSource):
    def __init__(self, file: File, options: FileOptions) -> None:
        self._file = file
        self.options = options
        self.encoding = encoding_of(file, options.encoding)
        with open_text(file, self.encoding, errors="replace") as (text, self.has_mark):
            header = [text.readline(SAMPLE_SIZE) for _ in range(options.header or 1)][-1]
        self.line_break = "\r\n" if header.endswith("\r\n") else "\n"
        names = _header(options.columns, options.widths)
        if options.header and header.casefold().startswith(names.casefold()) and (more := header[len(names) :].split()):
            check_names(more[:1], file.name)
            raise Refusal(f"{file.name}: the column {more[0]} is new. Add it to the columns in the address.")
        self.columns = tuple(
            Column(name=name, type=f"fixed width({width})", kind=ColumnKind.TEXT, max_length=width)
            for name, width in zip(options.columns, options.widths, strict=True)
        )
        self._starts = dict(zip(options.columns, accumulate(options.widths, initial=0), strict=False))
        self.row_estimate = file.estimate_rows(1, sum(options.widths) + len(self.line_break), is_whole=not file.size)
        self.remark = f"{self.encoding}, fixed width"

    def batches(self, columns: Sequence[Column], left_out: LeftOut) -> Iterator[pl.DataFrame]:
        options = self.options
        width = sum(options.widths)
        for lines in _rows(self._file, self.encoding, width, options.header or 0, options.trailer or 0, left_out):
            cells = (lines.str.slice(self._starts[column.name], column.max_length) for column in columns)
            yield positional((some.set(some.str.strip_chars(" ") == "", None) for some in cells), len(lines))

    def decode(self, cells: pl.Series, column: Column) -> pl.Series:
        return cells.fill_null("").str.strip_chars(" ")


class FixedSink(FileSink):
    def __init__(self, blueprint: FileBlueprint) -> None:
        options = blueprint.options
        columns = blueprint.columns
        self._name = blueprint.file
        like = blueprint.like if isinstance(blueprint.like, FixedSource) else None
        if not options.widths and not is_fixed(columns.values()):
            raise Refusal(f"{blueprint.file} is to have fixed widths. {_DECLARE}")
        widths = options.widths or [column.max_length or 0 for column in columns.values()]
        self._widths = dict(zip(columns, widths, strict=True))
        self.takes_cells = bool(like) and all(c.max_length == self._widths[name] for name, c in columns.items())
        self._encoding = options.encoding or (like.encoding if like else "utf-8")
        self._break = like.line_break if like else "\n"
        self._trailer = options.trailer or 0
        inherited = min(like.options.header or 0, 1) if like else 0
        self._header = inherited if options.header is None else options.header
        names = _header(columns, widths)
        has_mark = like and like.has_mark and like.encoding == self._encoding
        self._opening = BYTE_ORDER_MARK if has_mark else ""
        self._opening += self._break * (self._header - 1) + names + self._break if self._header else ""

    def encode(self, values: pl.Series, originals: pl.Series | None, column: Column, name: str) -> pl.Series:
        values = spelt_out(values, column)
        width = self._widths[name]
        if (values.str.len_chars() > width).any():
            raise Misfit(f"a value of more than {width:,} characters")
        if values.str.contains("[\r\n]").any():
            raise Misfit("a line break")
        if originals is None:
            return values.str.pad_start(width) if column.kind in NUMBERS else values
        is_at_right = (originals.str.starts_with(" ") & ~originals.str.ends_with(" ")).fill_null(False)
        return values.str.pad_start(width).zip_with(is_at_right, values)

    def write(self, stream: Stream, batches: Iterable[pl.DataFrame]) -> None:
        cells = [pl.nth(place).fill_null("").str.pad_end(width) for place, width in enumerate(self._widths.values())]
        lines = (batch.select(pl.concat_str(cells)).to_series() for batch in batches)
        write_lines(stream, framed(self._opening, lines, self._break, self._trailer), self._encoding, self._name)

    def count(self, file: File) -> int:
        width = sum(self._widths.values())
        return sum(map(len, _rows(file, self._encoding, width, self._header, self._trailer, LeftOut())))
