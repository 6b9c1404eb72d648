"""Works out how a file was saved: its encoding, its separator, and which row is the header."""

import codecs
import io
import re
from collections import Counter
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TextIO

import chardet

from connections.stores.csv.header import check_header
from connections.stores.csv.records import Records, split, unquote
from governance.errors import Refusal

SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
MOST_COLUMNS = 5000
_MARK = "\ufeff"
_SAMPLE_SIZE = 2**18
_SAMPLE_ROWS = 100
Row = list[str]


@dataclass(frozen=True)
class Dialect:
    """What a connection's address says of its files; the rest is worked out."""

    encoding: str | None = None
    separator: str | None = None


@dataclass(frozen=True)
class Layout:
    encoding: str
    separator: str
    line_break: str
    has_mark: bool
    declares_separator: bool
    opening: str
    """What the copy starts with: any `sep=` line, and the header."""
    header_line: int
    header_record: int
    names: tuple[str | None, ...]
    """None for a column with neither name nor values, as a separator at the end of each line makes."""
    bytes_per_row: float

    def open(self, path: Path) -> TextIO:
        return _open_after_mark(path, self.encoding)[0]

    def create(self, path: Path) -> TextIO:
        file = path.open("x", encoding=self.encoding, newline="")
        file.write(_MARK * self.has_mark + self.opening)
        return file

    def __str__(self) -> str:
        return f"{self.encoding}, {SEPARATORS.get(self.separator, self.separator)}, header on line {self.header_line}"


def detect_layout(path: Path, name: str, dialect: Dialect) -> Layout:
    encoding = _encoding_of(path, name, dialect.encoding)
    file, has_mark = _open_after_mark(path, encoding, errors="replace")
    with file:
        text = file.read(_SAMPLE_SIZE)
        text += file.readline(_SAMPLE_SIZE * 8) + "\n"
    if not text.strip():
        raise Refusal(f"{name} is empty: it has no header. Export it again, or leave it out of the job's tables.")
    declared = re.match(r'(?i)"?sep=([!-~\t])"?(?:\r\n|\n|\r)', text)
    given = declared[1] if declared else dialect.separator
    candidates = [given] if given else [mark for mark in SEPARATORS if mark in text] or [","]
    samples = [(records, _rows(records, skip_first=bool(declared))) for mark in candidates if (records := split(text, mark, 1)[0])]
    records, rows = max(samples, key=lambda sample: _regularity(sample[1]), default=(None, []))
    if records is None or not any(map(any, rows)):
        raise Refusal(f"{name} has no header that can be read. Check that its first quote is closed.")
    number = _header_number(rows)
    line, header, below = records.line_of(number), records.text(number, number + 1), [row for row in rows[number + 1 :] if any(row)]
    if len(rows[number]) > MOST_COLUMNS:
        raise Refusal(f"{name} has more than {MOST_COLUMNS} columns. Split it.")
    check_header(rows[number], below, f"{name}, line {line}")
    names = tuple(
        " ".join(cell.split()) or (f"column {place + 1}" if any(row[place : place + 1] != [""] for row in below) else None)
        for place, cell in enumerate(rows[number])
    )
    line_break = header[len(header.rstrip("\r\n")) :]
    opening = (declared[0] if declared else "") + header
    bytes_per_row = len(text.encode(encoding, "replace")) / max(len(records.widths) - number - 1, 1)
    return Layout(encoding, records.separator, line_break, has_mark, bool(declared), opening, line, number, names, bytes_per_row)


def _encoding_of(path: Path, name: str, code_page: str | None) -> str:
    with path.open("rb") as file:
        sample = next((block for block in iter(partial(file.read, _SAMPLE_SIZE), b"") if not block.isascii()), None)
    if sample is None:
        return code_page or "utf-8"
    # Code pages look too alike to tell apart, so there is one candidate: the address's, or Western Europe's.
    legacy = code_page or "cp1252"
    candidates = ["utf-8", "utf-8-sig", "utf-16", legacy]
    found = chardet.detect(sample, max_bytes=len(sample), include_encodings=candidates, no_match_encoding=legacy)["encoding"]
    if found is None:
        raise Refusal(f"{name} is not a text file. Export it as CSV, or leave it out of the job's tables.")
    # The mark is read as a character, so that the copy keeps it and its byte order.
    unmarked = {"utf-8-sig": "utf-8", "utf-16": "utf-16-be" if sample.startswith(codecs.BOM_UTF16_BE) else "utf-16-le"}
    return unmarked.get(codec := codecs.lookup(found).name, codec)


def _open_after_mark(path: Path, encoding: str, errors: str = "strict") -> tuple[TextIO, bool]:
    file = path.open("rb")
    has_mark = encoding.startswith("utf") and file.read(len(mark := _MARK.encode(encoding))) == mark
    file.seek(len(mark) if has_mark else 0)
    return io.TextIOWrapper(file, encoding, errors, newline=""), has_mark


def _rows(records: Records, *, skip_first: bool) -> list[Row]:
    widths = records.widths[:_SAMPLE_ROWS].tolist()
    cells = unquote(records.cells.head(sum(widths))).str.strip_chars().to_list()
    rows = [cells[start : start + width] for start, width in zip(records.starts.tolist(), widths, strict=False)]
    return [[""], *rows[1:]] if skip_first else rows


def _usual_width(rows: list[Row]) -> tuple[int, float]:
    """The commonest number of cells, and the share of rows that have it. Among equals, the first above one."""
    widths = Counter(len(row) for row in rows if any(row))
    width = max(widths, key=lambda width: (widths[width], width > 1), default=0)
    return width, widths[width] / max(widths.total(), 1)


def _regularity(rows: list[Row]) -> tuple[bool, float, int]:
    below_titles = rows[_header_number(rows) :] if any(map(any, rows)) else rows
    width, share = _usual_width(below_titles)
    # Commas in a few cells of a one-column file do not make it a table of two.
    return len(below_titles[0]) > 1, share * len(below_titles) / len(rows), width


def _header_number(rows: list[Row]) -> int:
    filled = [sum(map(bool, row)) for row in rows]
    widths = Counter(len(row) for row in rows if any(row) and len(row) > 1)
    lone = [number for number, row in enumerate(rows) if any(row) and len(row) == 1]
    first_wide = next((number for number, row in enumerate(rows) if any(row) and len(row) > 1), len(rows))
    if sum(number > first_wide for number in lone) >= widths.total():
        return next(number for number, count in enumerate(filled) if count)
    usual = widths.most_common(1)[0][0]
    fullest = max(count for row, count in zip(rows, filled, strict=True) if len(row) == usual)
    start = 0
    for number in range(1, len(rows)):
        # A block of details above an empty row, each with fewer cells than the row that follows.
        if filled[number] and not filled[number - 1] and max(filled[:number]) < filled[number]:
            start = number
    for number in range(start, len(rows)):
        row, count = rows[number], filled[number]
        is_title = 2 * count < fullest or (count == 1 < fullest and row[0]) or (len(row) != usual and (count == 1 or row[0].startswith("#")))
        if count and not is_title:
            return number
    return next(number for number, count in enumerate(filled) if count)
