"""Works out how a file was saved: its encoding, its separator, and which row is the header."""

import codecs
import io
import re
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TextIO

import chardet

from connections.stores.csv.header import Sample
from connections.stores.csv.records import split
from governance.errors import Refusal

SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
MOST_COLUMNS = 5000
_MARK = "\ufeff"
_SAMPLE_SIZE = 2**18


@dataclass(frozen=True)
class Dialect:
    """What a connection's address says of its files; the rest is worked out."""

    encoding: str | None = None
    separator: str | None = None
    header: int | None = None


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
    readings = (split(text, mark, 1)[0] for mark in candidates)
    samples = [
        Sample(records, skip_first=bool(declared), header_line=dialect.header) for records in readings if records
    ]
    sample = max((sample for sample in samples if any(sample.filled)), key=Sample.regularity, default=None)
    if sample is None:
        raise Refusal(f"{name} has no header that can be read. Check that its first quote is closed.")
    records, rows, number = sample.records, sample.rows, sample.header_number
    line, header = records.line_of(number), records.text(number, number + 1)
    below = sample.below
    if len(rows[number]) > MOST_COLUMNS:
        raise Refusal(f"{name} has more than {MOST_COLUMNS} columns. Split it.")
    sample.check(name)
    names = tuple(
        " ".join(cell.split())
        or (f"column {place + 1}" if any(row[place : place + 1] != [""] for row in below) else None)
        for place, cell in enumerate(rows[number])
    )
    line_break = header[len(header.rstrip("\r\n")) :]
    opening = (declared[0] if declared else "") + header
    bytes_per_row = len(text.encode(encoding, "replace")) / max(int((~records.is_blank[number + 1 :]).sum()), 1)
    return Layout(
        encoding, records.separator, line_break, has_mark, bool(declared), opening, line, number, names, bytes_per_row
    )


def _encoding_of(path: Path, name: str, code_page: str | None) -> str:
    with path.open("rb") as file:
        sample = next((block for block in iter(partial(file.read, _SAMPLE_SIZE), b"") if not block.isascii()), None)
    if sample is None:
        return code_page or "utf-8"
    # Code pages look too alike to tell apart, so there is one candidate: the address's, or Western Europe's.
    legacy = code_page or "cp1252"
    candidates = ["utf-8", "utf-8-sig", "utf-16", legacy]
    found = chardet.detect(sample, max_bytes=len(sample), include_encodings=candidates, no_match_encoding=legacy)[
        "encoding"
    ]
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
