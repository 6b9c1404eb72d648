"""Works out how a file was saved: its encoding, its separator, and which row is the header."""

import re
from dataclasses import dataclass

from connections.stores.files.formats.base import MOST_COLUMNS, File, is_gzip
from connections.stores.files.formats.csv.header import CsvSample
from connections.stores.files.formats.csv.marks import Marks
from connections.stores.files.formats.csv.records import Records, split
from connections.stores.files.formats.csv.rows import Body
from connections.stores.files.formats.text import SAMPLE_SIZE, encoding_of, open_text
from connections.stores.files.options import FileOptions
from governance.errors import Refusal

SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}


@dataclass(frozen=True)
class CsvLayout:
    encoding: str
    marks: Marks
    body: Body
    line_break: str = "\n"
    has_mark: bool = False
    declaration: str = ""
    """The file's `sep=` line, if it has one."""
    header: str = ""
    """The header as the file spells it, if the names came from there."""
    row_estimate: int = 0
    formulas: tuple[str, ...] = ()
    """The columns that hold a formula near the start of the file."""

    def __str__(self) -> str:
        header = f"header on line {self.body.header_line}" if self.body.header_line else "no header"
        return f"{self.encoding}, {SEPARATORS.get(self.marks.separator, self.marks.separator)}, {header}"


def detect_layout(file: File, options: FileOptions) -> CsvLayout:
    name = file.name
    encoding = encoding_of(file, options.encoding)
    with open_text(file, encoding, errors="replace") as (stream, has_mark):
        text = stream.read(SAMPLE_SIZE)
        text += stream.readline(SAMPLE_SIZE * 8) + "\n"
    if not text.strip() and not options.columns:
        raise Refusal(f"{name} is empty: it has no header. Export it again, or leave it out of the job's tables.")
    declared = re.match(r'(?i)"?sep=([!-~\t])"?(?:\r\n|\n|\r)', text)
    given = declared[1] if declared else options.separator
    quote = '"' if options.quote is None else options.quote
    candidates = [given] if given else [mark for mark in SEPARATORS if mark in text] or [","]
    readings = [found for mark in candidates if (found := split(text, Marks(mark, quote, options.backslash), 1)[0])]
    read = _with_header if options.header != 0 and not options.columns else _without_header
    records, body, header = read(readings, name, options, bool(declared))
    first_line = header or records.text(0, 1)
    rows = max(int((~records.is_blank[body.first_record :]).sum()), 1)
    is_whole = is_gzip(name) and len(text) < SAMPLE_SIZE
    return CsvLayout(
        encoding,
        records.marks,
        body,
        first_line[len(first_line.rstrip("\r\n")) :],
        has_mark,
        declared[0] if declared else "",
        header,
        file.estimate_rows(rows, len(text.encode(encoding, "replace")), is_whole=is_whole),
        body.inspect(records, name, is_whole=len(text) < SAMPLE_SIZE),
    )


def _with_header(
    readings: list[Records], name: str, options: FileOptions, skip_first: bool
) -> tuple[Records, Body, str]:
    samples = (CsvSample(records, skip_first=skip_first, options=options) for records in readings)
    sample = max((sample for sample in samples if any(sample.filled)), key=CsvSample.regularity, default=None)
    if sample is None:
        raise Refusal(f"{name} has no header that can be read. Check that its first quote is closed.")
    records = sample.records
    number = sample.header_number
    return records, sample.body(name), records.text(number, number + 1)


def _without_header(
    readings: list[Records], name: str, options: FileOptions, skip_first: bool
) -> tuple[Records, Body, str]:
    """Lay out a file that has no header, or whose header gives way to the declared columns."""
    first = max(options.header or 0, skip_first)

    def width(records: Records) -> int:
        return len(options.columns) or int(next(iter(records.widths[first:][~records.is_blank[first:]]), 1))

    records = max(readings, key=lambda found: (width(found) > 1, (found.widths == width(found)).sum()), default=None)
    if records is None or width(records) > MOST_COLUMNS:
        raise Refusal(f"{name} starts with a quote that is not closed, or has over {MOST_COLUMNS} columns. Correct it.")
    if options.columns and len(records.widths) > (number := first - bool(options.header)):
        _check_declared(records.marks.read(records.record(number)).fill_null("").to_list(), name, options)
    names = options.columns or tuple(f"column {number + 1}" for number in range(width(records)))
    return records, Body(names, first, options.header or 0, options.trailer, is_exact=True), ""


def _check_declared(first_row: list[str], name: str, options: FileOptions) -> None:
    """Refuse a header that disagrees with the declared columns, or each rule would meet the wrong values."""
    cells, declared = ([text.strip().casefold() for text in texts] for texts in (first_row, options.columns))
    if len(set(cells) & set(declared)) < min(len(declared), 2):
        return
    if not options.header:
        raise Refusal(f"{name} starts with a header, where the address expects a row. Add header=1 to the address.")
    if any(cell in declared and cell != wanted for cell, wanted in zip(cells, declared, strict=False)):
        raise Refusal(f"{name} has its columns in another order than the address declares. Correct the address.")
