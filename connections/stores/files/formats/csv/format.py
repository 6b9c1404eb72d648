"""Reads a file's cells as it spells them, and writes the copy in its original's dialect or the declared one."""

import codecs
from collections.abc import Iterable, Iterator, Sequence

import polars as pl

from connections.catalogue import Column, Selection
from connections.stores.files.formats.base import (
    File,
    FileBlueprint,
    FileFormat,
    FileSink,
    FileSource,
    LeftOut,
    spelt_out,
)
from connections.stores.files.formats.csv.formulas import SIGNS, count_formulas
from connections.stores.files.formats.csv.layout import CsvLayout, detect_layout
from connections.stores.files.formats.csv.marks import NULL, Marks
from connections.stores.files.formats.csv.records import Records, read_records
from connections.stores.files.formats.csv.rows import Body
from connections.stores.files.formats.text import framed, open_text, write_lines
from connections.stores.files.options import FileOptions
from connections.stores.files.places.base import Stream
from connections.stores.portable import Misfit
from connections.stores.reading import BATCH_BYTES
from governance.encodings import BYTE_ORDER_MARK
from governance.errors import Refusal
from masking.columns import ColumnKind


class Csv(FileFormat):
    endings = (".csv", ".tsv")

    def sources(self, file: File, options: FileOptions, selected: Selection) -> dict[str, FileSource | None]:
        return {file.name: CsvSource(file, detect_layout(file, options))}

    def sink(self, blueprint: FileBlueprint) -> FileSink:
        return CsvSink(blueprint)


def _records(file: File, layout: CsvLayout) -> Iterator[Records]:
    with open_text(file, layout.encoding) as (text, _):
        yield from read_records(text, file.name, layout.marks, BATCH_BYTES // 2)  # cutting needs room of its own


class CsvSource(FileSource):
    def __init__(self, file: File, layout: CsvLayout) -> None:
        self.file = file
        self.layout = layout
        self.row_estimate = layout.row_estimate
        self.remark = str(layout)
        self.spelling = layout.marks
        self.null_cell = NULL if layout.marks.backslash else None
        self.encoding = layout.encoding
        self.formulas = layout.formulas
        self.columns = tuple(Column(name=name, type="text", kind=ColumnKind.TEXT) for name in layout.body.names if name)

    def batches(self, columns: Sequence[Column], left_out: LeftOut) -> Iterator[pl.DataFrame]:
        return self.layout.body.batches(_records(self.file, self.layout), columns, self.file.name, left_out)

    def decode(self, cells: pl.Series, column: Column) -> pl.Series:
        return self.layout.marks.read(cells.fill_null(""))


class CsvSink(FileSink):
    def __init__(self, blueprint: FileBlueprint) -> None:
        options = blueprint.options
        names = tuple(blueprint.columns)
        self._name = blueprint.file
        like = blueprint.like if isinstance(blueprint.like, CsvSource) else None
        old = like.layout if like else CsvLayout("utf-8", Marks(), Body(names, 1, 1))
        usual = _separator_of(self._name, options)
        is_new_ending = not like or _separator_of(like.file.name, options) != usual
        marks = Marks(
            options.separator or (usual if is_new_ending else old.marks.separator),
            old.marks.quote if options.quote is None else options.quote,
            options.backslash or old.marks.backslash,
        )
        self.takes_cells = bool(like) and marks == old.marks
        self._is_exact = options.is_exact or old.body.is_exact
        encoding = codecs.lookup(options.encoding or old.encoding).name
        has_mark = old.has_mark and encoding == codecs.lookup(old.encoding).name
        is_alike = self.takes_cells and names == tuple(filter(None, old.body.names))
        header_line = min(old.body.header_line, 1) if options.header is None else options.header
        declaration = old.declaration if self.takes_cells and options.header is None else ""
        header = (old.header if is_alike else "") or (_header(names, marks, self._name) + old.line_break)
        above = old.line_break * (header_line - 1) + header if header_line else ""
        self._opening = (BYTE_ORDER_MARK if has_mark else "") + declaration + above
        first = header_line + bool(declaration)
        body = Body(old.body.names if is_alike else names, first, header_line, options.trailer, is_exact=True)
        self._layout = CsvLayout(encoding, marks, body, old.line_break)

    def encode(self, values: pl.Series, originals: pl.Series | None, column: Column, name: str) -> pl.Series:
        marks = self._layout.marks
        if originals is None:
            return marks.spell(spelt_out(values, column), values.str.contains(r"\A(?:\s|\z)|\s\z"))
        if not self._is_exact:
            return marks.spell(values.fill_null(""), marks.is_quoted(originals))
        cells = marks.spell(values, marks.is_quoted(originals) | ((values == "") & originals.is_not_null()))
        return originals.zip_with(originals.eq_missing(NULL) & values.is_null(), cells) if marks.backslash else cells

    def write(self, stream: Stream, batches: Iterable[pl.DataFrame]) -> None:
        layout = self._layout
        texts = framed(self._opening, map(self._lines, batches), layout.line_break, layout.body.trailer)
        write_lines(stream, texts, layout.encoding, self._name)

    def _lines(self, batch: pl.DataFrame) -> pl.Series:
        marks = self._layout.marks
        named = iter(batch.columns)
        cells = [pl.col(next(named)).fill_null("") if name else pl.lit("") for name in self._layout.body.names]
        # A row with nothing in it must not read as an empty line.
        is_blank = pl.all_horizontal(pl.all().fill_null("").str.strip_chars() == "")
        cells[0] = pl.when(is_blank).then(pl.lit(NULL if marks.backslash else marks.quote * 2)).otherwise(cells[0])
        lines = batch.select(pl.concat_str(cells, separator=marks.separator)).to_series()
        suspects = batch.filter(lines.str.contains_any(SIGNS))
        self.formulas += sum(map(count_formulas, suspects))
        return lines

    def count(self, file: File) -> int:
        parts = self._layout.body.rows(_records(file, self._layout), f"The copy of {file.name}", LeftOut())
        return sum(int(is_row.sum()) for _, is_row in parts)


def _separator_of(name: str, options: FileOptions) -> str:
    ending = name.lower().removesuffix(".gz").rpartition(".")[2]
    return "\t" if ending == "tsv" or (ending != "csv" and options.format.startswith("tsv")) else ","


def _header(names: Sequence[str], marks: Marks, file: str) -> str:
    try:
        return marks.separator.join(marks.spell(pl.Series(names), pl.Series([False] * len(names))))
    except Misfit as misfit:
        raise Refusal(f"The header of {file} would have {misfit}. Rename the column in column_map.") from None
