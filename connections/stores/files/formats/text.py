"""What the formats that are lines of text share."""

import codecs
import io
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TextIO, TypeVar

import numpy as np
import polars as pl

from connections.stores.files.formats.base import File
from connections.stores.files.places.base import Stream
from connections.stores.reading import BATCH_BYTES
from governance.encodings import BYTE_ORDER_MARK, NotText, encoding_in
from governance.errors import Refusal
from masking.arrays import Array

Part = TypeVar("Part")
SAMPLE_SIZE = 2**18
LONGEST_RECORD = 32 * 2**20


def encoding_of(file: File, declared: str | None) -> str:
    with file.open() as stream:
        try:
            return encoding_in(stream, declared)
        except NotText:
            raise Refusal(
                f"{file.name} is not a text file, or is UTF-16 without a byte-order mark. Export it again, or add "
                "?encoding=utf-16-le to the address."
            ) from None


@contextmanager
def open_text(file: File, encoding: str, errors: str = "strict") -> Iterator[tuple[TextIO, bool]]:
    """Open the file as text, after its byte-order mark. Also tell whether it has one."""
    with file.open() as stream:
        mark = BYTE_ORDER_MARK.encode(encoding) if encoding.startswith("utf") else b""
        has_mark = bool(mark) and stream.read(len(mark)) == mark
        stream.seek(len(mark) if has_mark else 0)
        yield io.TextIOWrapper(stream, encoding, errors, newline=""), has_mark


def read_more(text: TextIO, size: int, name: str, line: int) -> str:
    try:
        more = text.read(size)
        return more + (text.read(1) if more.endswith("\r") else "")
    except UnicodeError:
        raise Refusal(
            f"{name} is not {text.encoding} text at or after line {line}. "
            "Save it as UTF-8, or name its encoding in the address, as in ?encoding=cp1251."
        ) from None


def read_lines(file: File, encoding: str) -> Iterator[tuple[int, pl.Series]]:
    """Return batches of lines without their breaks, each with the number of its first line."""
    line = 1
    rest = ""
    with open_text(file, encoding) as (text, _):
        while (more := read_more(text, max(BATCH_BYTES // 2, len(rest)), file.name, line)) or rest:
            whole = (rest + (more or "\n")).replace("\r\n", "\n").replace("\r", "\n")
            lines = pl.Series([whole]).str.split("\n").explode()
            rest = lines[-1]
            if len(rest) > LONGEST_RECORD:
                raise Refusal(f"{file.name} has a line of more than 32 million characters. Put each row on its own.")
            if len(lines) > 1:
                yield line, lines.head(-1)
            line += len(lines) - 1


def without_last(parts: Iterable[tuple[Part, Array]], count: int) -> Iterator[tuple[Part, Array]]:
    """Clear the flags of the last `count` rows. Each part comes with a flag for each of its lines that is a row."""
    held: list[tuple[Part, Array]] = []
    for part in parts:
        held += [part] if part[1].any() else []
        while held and sum(is_row.sum() for _, is_row in held[1:]) >= count:
            yield held.pop(0)
    for _, is_row in reversed(held):
        last = np.flatnonzero(is_row)[::-1][:count]
        is_row[last], count = False, count - len(last)
    yield from held


def write_lines(stream: Stream, texts: Iterable[str], encoding: str, name: str) -> None:
    encoder = codecs.getincrementalencoder(encoding)()
    for text in texts:
        try:
            stream.write(encoder.encode(text))
        except UnicodeError:
            raise Refusal(f"A value cannot be written in {encoding}. Save {name} as UTF-8.") from None


def framed(opening: str, batches: Iterable[pl.Series], line_break: str, trailer: int | None) -> Iterator[str]:
    """Return a file's whole text. The original's trailer is never copied, so a declared one counts the rows."""
    rows = 0
    yield opening
    for lines in batches:
        rows += len(lines)
        yield lines.str.join(line_break).item() + line_break if len(lines) else ""
    yield from (line + line_break for line in [f"Rows: {rows}", *["End"] * 99][: trailer or 0])
