"""Reads a sheet as if it were CSV in which text is quoted, and numbers, dates and truths are not."""

import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import partial
from itertools import islice
from typing import Any

import polars as pl

from connections.catalogue import Column, Selection
from connections.stores.files.formats.base import File, FileSource, LeftOut
from connections.stores.files.formats.csv.header import CsvSample
from connections.stores.files.formats.csv.marks import Marks
from connections.stores.files.formats.csv.records import Records
from connections.stores.files.formats.csv.rows import Body
from connections.stores.files.options import FileOptions
from connections.stores.files.places.base import Stream
from connections.stores.reading import BATCH_BYTES
from governance.errors import Refusal
from masking.columns import ColumnKind

MARKS = Marks()
MOST_ROWS = 2**20
MOST_BYTES = 2**31 - 1
_MOST_HELD_BYTES = 256 * 2**20
_MOST_STYLE_BYTES = 32 * 2**20
_MOST_SHRINKING = 200
_SAMPLE_ROWS = 100
_LONGEST_CELL_BYTES = 2**16
# Only a formula whose result is text may have an empty value.
_UNCALCULATED = re.compile(rb'<c (?![^>]*t="str")[^>]*><f[^>]*(?:/>|>[^<]*</f>)(?:<v ?/>|<v></v>)?</c>')

warnings.filterwarnings("ignore", module="openpyxl")  # they quote cells


def sheets_of(file: File, options: FileOptions, selected: Selection) -> dict[str, FileSource | None]:
    found: dict[str, FileSource | None] = {}
    with _opened(file) as book:
        for sheet in (book[title] for title in book.sheetnames):
            name = f"{file.name}#{sheet.title}"
            if name in selected:
                is_shown = sheet in book.worksheets and sheet.sheet_state == "visible"
                estimate = (sheet.max_row or 0) if is_shown else 0
                rows = _first_rows(sheet, name) if is_shown else []
                found[name] = SheetSource(file, sheet.title, rows, options, estimate) if any(rows) else None
    return found


def _check_calculated(sheet: Any, name: str) -> None:
    """Refuse a formula without a saved result, which openpyxl would give as an empty cell."""
    text = b""
    with sheet._get_source() as part:
        for block in iter(partial(part.read, 2**20), b""):
            text = text[-_LONGEST_CELL_BYTES:] + block
            if b"<f" in text and _UNCALCULATED.search(text):
                raise Refusal(
                    f"{name} has formulas that were saved without their results. Open the workbook in a spreadsheet "
                    "program, and save it again."
                )


def _first_rows(sheet: Any, name: str) -> list[list[str]]:
    _check_calculated(sheet, name)
    rows = _rows(sheet, name)
    first = list(islice(rows, _SAMPLE_ROWS))
    if not any(first) and any(rows):
        raise Refusal(f"{name} starts with {_SAMPLE_ROWS} empty rows. Remove them.")
    return first


@contextmanager
def _opened(file: File) -> Iterator[Any]:
    import openpyxl  # on first use, since it is an extra

    with file.open() as stream:
        try:
            _check_size(stream, file)
            with closing(openpyxl.load_workbook(stream, read_only=True, data_only=True, keep_links=False)) as book:
                yield book
        except Exception as error:  # openpyxl has no error of its own for a damaged file
            if isinstance(error, Refusal) or getattr(error, "errno", None):
                raise
            raise Refusal(
                f"{file.name} cannot be read as an Excel workbook: it is damaged, or has a password. "
                "Save it again as .xlsx, or leave it out of the job's tables."
            ) from None


def _check_size(stream: Stream, file: File) -> None:
    """Refuse a workbook that would unpack too large. zipfile never unpacks more than a part's stated size."""
    with zipfile.ZipFile(stream) as package:
        sizes = {part.filename.lower(): part.file_size for part in package.infolist()}
    held = sum(size for name, size in sizes.items() if not name.startswith(("xl/worksheets/", "xl/media/", "xl/pivot")))
    if (
        sum(sizes.values()) > min(MOST_BYTES, max(_MOST_SHRINKING * file.size, 2**24))
        or held > _MOST_HELD_BYTES
        or max(sizes.get("xl/styles.xml", 0), sizes.get("xl/workbook.xml", 0)) > _MOST_STYLE_BYTES
    ):
        raise Refusal(
            f"{file.name} unpacks to more than 2 GB, 256 MB of text or {_MOST_SHRINKING} times its size. "
            "Split it, or export its sheets as CSV."
        )


def _rows(sheet: Any, name: str) -> Iterator[list[str]]:
    sheet.reset_dimensions()  # some programs state a smaller size than the sheet has
    for number, values in enumerate(sheet.iter_rows(values_only=True), 1):
        if number > MOST_ROWS:
            raise Refusal(f"{name} has more than {MOST_ROWS:,} rows, which Excel cannot open. Export it as CSV.")
        cells = ["" if value is None else _spelt(value) for value in values]
        while cells and not cells[-1]:
            cells.pop()
        yield cells


def _unescaped(text: str) -> str:
    from openpyxl.utils.escape import unescape

    return unescape(text).encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _spelt(value: Any) -> str:
    if isinstance(value, str):
        text = _unescaped(value) if "_x" in value else value
        return '"' + text.replace('"', '""') + '"' if text else ""
    if isinstance(value, float):
        return f"{Decimal(repr(value)):f}".removesuffix(".0")
    if isinstance(value, timedelta):
        seconds = round(abs(value.total_seconds()))
        sign = "-" if value.days < 0 else ""
        return f'"{sign}{seconds // 3600}:{seconds // 60 % 60:02}:{seconds % 60:02}"'
    if isinstance(value, date | time):
        text = str(value).removesuffix(" 00:00:00")
        return text.rstrip("0") if isinstance(value, datetime | time) and value.microsecond else text
    return str(value).lower()


def _records(rows: Iterable[list[str]], width: int, first_line: int) -> Records:
    tokens: list[str] = []
    for cells in rows:
        padded = cells + [""] * (width - len(cells))
        tokens += [cell + "," for cell in padded[:-1]]
        tokens.append(padded[-1] + "\n")
    return Records(pl.Series(tokens, dtype=pl.String), MARKS, first_line)


class SheetSource(FileSource):
    spelling = "Excel"

    def __init__(self, file: File, title: str, rows: list[list[str]], options: FileOptions, estimate: int) -> None:
        self._file = file
        self._title = title
        self._name = f"{file.name}#{title}"
        width = max(map(len, rows))
        lines = [[" ".join(cell.splitlines()) for cell in row] for row in rows]
        sample = _records(lines, width, 1)
        if options.header == 0:
            names = tuple(f"column {number + 1}" for number in range(width))
            first = 0
            self._body = Body(options.columns or names, first, first, options.trailer, options.is_exact)
        else:
            self._body = CsvSample(sample, skip_first=False, options=options).body(self._name)
            first = self._body.header_line
        self.formulas = self._body.inspect(sample, self._name, is_whole=len(rows) < _SAMPLE_ROWS)
        self.columns = tuple(Column(name=n, type="Excel cell", kind=ColumnKind.TEXT) for n in self._body.names if n)
        self.row_estimate = max(min(estimate, MOST_ROWS), len(rows)) - first
        self.remark = f"Excel, header in row {first}" if first else "Excel, no header"

    def batches(self, columns: Sequence[Column], left_out: LeftOut) -> Iterator[pl.DataFrame]:
        return self._body.batches(self._records(), columns, self._name, left_out)

    def _records(self) -> Iterator[Records]:
        width = len(self._body.names)
        size = 0
        held = list[list[str]]()
        with _opened(self._file) as book:
            for number, cells in enumerate(_rows(book[self._title], self._name), 1):
                if len(cells) > width:
                    raise Refusal(
                        f"{self._name}, row {number}: column {len(cells)} has a value but no name. "
                        "Name it in the header."
                    )
                held.append(cells)
                if (size := size + sum(map(len, cells)) + 16 * width) > BATCH_BYTES:
                    yield _records(held, width, number + 1 - len(held))
                    size = 0
                    held = []
            if held:
                yield _records(held, width, number + 1 - len(held))

    def decode(self, cells: pl.Series, column: Column) -> pl.Series:
        return MARKS.read(cells.fill_null(""))
