"""Tells a table's rows from the titles, empty lines and notes round them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from connections.catalogue import Column
from connections.stores.base import positional
from connections.stores.files.formats.csv.records import Records
from connections.stores.files.formats.text import without_last
from governance.errors import Refusal
from masking.arrays import Array

_TRAILER = (
    r"(?i)^\W*(?:[\d,.]+ (?:rows?|records?|lines?)\b|(?:(?:grand )?totals?|rows?|records?|count|end"
    r"|trailer|trl|generated|exported|printed|source|notes?|copyright|confidential|page)(?::| +\S)"
    r"|(?:end|eof)\W*$)|^[#©]|^\W+$"
)
_MOST_TRAILER_LINES = 10
Parts = Iterator[tuple[Records, Array]]


@dataclass(frozen=True)
class Body:
    names: tuple[str | None, ...]
    first_record: int
    header_line: int
    trailer: int | None = None
    is_exact: bool = False

    def batches(self, records: Iterable[Records], columns: Sequence[Column], name: str) -> Iterator[pl.DataFrame]:
        """A cell with nothing in it, not even quotes, is NULL."""
        places, width = [self.names.index(column.name) for column in columns], len(self.names)
        for part, is_row in self.rows(records, name):
            cells = part.cells if is_row.all() else part.cells.filter(pl.Series(np.repeat(is_row, part.widths)))
            for place in (place for place, given in enumerate(self.names) if given is None):
                if (part.marks.read(cells.gather_every(width, place)).str.strip_chars() != "").any():
                    raise Refusal(f"{name} has values in column {place + 1}, which has no name. Name it in the header.")
            frame = positional((cells.gather_every(width, place) for place in places), len(cells) // width)
            yield frame.with_columns(pl.when(pl.all() != "").then(pl.all())) if places else frame

    def rows(self, records: Iterable[Records], name: str) -> Parts:
        parts = self._below_header(records)
        for part, is_row in without_last(parts, self.trailer or 0) if self.is_exact else self._without_notes(parts):
            is_stray = part.has_stray_quote(is_exact=self.is_exact)
            if len(wrong := np.flatnonzero(is_row & ((part.widths != len(self.names)) | is_stray))):
                raise self._wrong_row(part, wrong[0], name, is_stray=is_stray[wrong[0]])
            yield part, is_row

    def _below_header(self, records: Iterable[Records]) -> Parts:
        to_skip = self.first_record
        for part in records:
            is_row = ~part.is_blank
            is_row[:to_skip] = False
            to_skip = max(to_skip - len(is_row), 0)
            yield part, is_row

    def _without_notes(self, parts: Parts) -> Parts:
        held: list[tuple[Records, Array]] = []  # what is a trailer only if no row follows
        for records, is_row in parts:
            body = np.flatnonzero(is_row & ~_reads_like_trailer(records, len(self.names)))
            is_last = np.arange(len(is_row)) > (body[-1] if len(body) else -1)
            if len(body):
                yield from [*held, (records, is_row & ~is_last)]
                held = []
            if (is_row & is_last).any():
                held.append((records, is_row & is_last))
            if sum(rows.sum() for _, rows in held) > _MOST_TRAILER_LINES:
                yield from held
                held = []

    def _wrong_row(self, records: Records, number: int, name: str, *, is_stray: bool) -> Refusal:
        place = f"{name}, line {records.line_of(number)}"
        if is_stray:
            return Refusal(
                f'{place}: a quote is not closed where its cell ends. Inside quotes, write a quote as "", '
                "or declare the format in the address, as in ?escape=backslash or ?trailer=0."
            )
        measure = f"the header on line {self.header_line}" if self.header_line else "the table"
        return Refusal(
            f"{place}: the row has {records.widths[number]} cells, but {measure} has {len(self.names)}. "
            "Correct the row, and put quotes round any cell that holds a separator."
        )


def _reads_like_trailer(records: Records, width: int) -> Array:
    """A note such as "Total: 12 rows", alone on its line or followed by bare separators."""
    is_note: Array = (records.has_first_cell_only | (records.widths < width)) & (width > 1)
    is_note[is_note] = (
        records.marks.read(records.cells.gather(records.starts[is_note])).str.contains(_TRAILER).to_numpy()
    )
    return is_note
