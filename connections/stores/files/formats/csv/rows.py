"""Tells a table's rows from the titles, empty lines and notes round them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from connections.catalogue import Column
from connections.stores.files.formats.base import LeftOut
from connections.stores.files.formats.csv.formulas import with_formulas
from connections.stores.files.formats.csv.records import Records
from connections.stores.files.formats.text import without_last
from connections.stores.reading import positional
from governance.errors import Refusal
from masking.arrays import Array

# Whole phrases only: a first word such as Page or Total, or a leading #, also starts names and keys.
_NOTE = (
    r"(?i)^\W*(?:(?:total\W+)?[\d,.]+ (?:rows?|records?|lines?)(?: \w+ed)?\W*$"
    r"|(?:total|(?:total |number of )?(?:rows|records|lines)|(?:row |record )?count) ?[:=] *\d"
    r"|(?:source|generated|exported|printed) ?:|(?:generated|exported|printed)(?: (?:by|on|at) | .*\d{4})"
    r"|page \d+(?: of |/)\d+\W*$|end of (?:report|file|data|export|list)\W*$|copyright (?:©|\(c\)|\d{4}))"
    r"|^©|^[-=*_]{3,}$"
)
_SHORT_NOTE = (
    r"(?i)^\W*(?:(?:totals?|rows|records|count|trailer|trl|page)\W+\d|notes?:|(?:end|eof|trailer|confidential)?\W*$)"
    r"|^(?:generated|exported|printed) .*\d|^# "
)
"""These patterns mark a note only on a line with too few cells to be a row."""
_TOTAL = re.compile(r"(?i)(?:(?:grand |sub-?)?totals?|sum|summe|gesamt|totale|totaal)(?: ?:| \(.*\))?")
_SUBTOTAL = r'(?i)^"?(?:grand |sub-?)total'
_MOST_TRAILER_LINES = 10
Parts = Iterator[tuple[Records, Array]]


@dataclass(frozen=True)
class Body:
    names: tuple[str | None, ...]
    first_record: int
    header_line: int
    trailer: int | None = None
    is_exact: bool = False

    def batches(
        self, records: Iterable[Records], columns: Sequence[Column], name: str, left_out: LeftOut
    ) -> Iterator[pl.DataFrame]:
        """Return the rows in batches. A cell with nothing in it, not even quotes, is NULL."""
        places = [self.names.index(column.name) for column in columns]
        width = len(self.names)
        for part, is_row in self.rows(records, name, left_out):
            cells = part.cells if is_row.all() else part.cells.filter(pl.Series(np.repeat(is_row, part.widths)))
            for place in (place for place, given in enumerate(self.names) if given is None):
                if (part.marks.read(cells.gather_every(width, place)).str.strip_chars() != "").any():
                    raise Refusal(f"{name} has values in column {place + 1}, which has no name. Name it in the header.")
            frame = positional((cells.gather_every(width, place) for place in places), len(cells) // width)
            yield frame.with_columns(pl.when(pl.all() != "").then(pl.all())) if places else frame

    def rows(self, records: Iterable[Records], name: str, left_out: LeftOut) -> Parts:
        for part, is_row in self._without_end(self._below_header(records, left_out), name):
            is_stray = part.has_stray_quote(is_exact=self.is_exact)
            wrong = np.flatnonzero(is_row & ((part.widths != len(self.names)) | is_stray))
            if len(wrong):
                raise self._wrong_row(part, wrong[0], name, is_stray=is_stray[wrong[0]])
            left_out.below -= int(is_row.sum())
            yield part, is_row

    def inspect(self, sample: Records, name: str, *, is_whole: bool) -> tuple[str, ...]:
        """Return the columns with formulas. Refuse a row of totals, if the sample reaches the end of the file."""
        parts = list(self._below_header([sample], LeftOut()))
        if is_whole:
            parts = list(self._without_end(iter(parts), name))
        is_row = np.zeros(len(sample.widths), bool)
        for _, flags in parts:
            is_row |= flags & (sample.widths == len(self.names))
        return with_formulas(self.names, sample.cells.filter(pl.Series(np.repeat(is_row, sample.widths))))

    def _without_end(self, parts: Parts, name: str) -> Parts:
        if self.is_exact:
            return without_last(parts, self.trailer or 0)
        return _refusing_totals(self._without_notes(parts), name)

    def _below_header(self, records: Iterable[Records], left_out: LeftOut) -> Parts:
        to_skip = self.first_record
        left_out.above -= bool(self.header_line)
        for part in records:
            is_row = ~part.is_blank
            left_out.empty += int(part.is_blank.sum())
            left_out.above += int(is_row[:to_skip].sum())
            is_row[:to_skip] = False
            left_out.below += int(is_row.sum())  # until they prove to be rows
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
    """Flag notes such as "Total: 12 rows", alone on their line or followed by bare separators."""
    is_short = records.widths < width
    is_note: Array = (records.has_first_cell_only | is_short) & (width > 1)
    firsts = records.marks.read(records.cells.gather(records.starts[is_note])).str.strip_chars()
    is_short_note = firsts.str.contains(_SHORT_NOTE).to_numpy() & is_short[is_note]
    is_note[is_note] = firsts.str.contains(_NOTE).to_numpy() | is_short_note
    return is_note


def _refusing_totals(parts: Parts, name: str) -> Parts:
    """Refuse a row of totals. Masked as data, it would add an invented person, and give the real sums away."""
    last: tuple[Records, int] | None = None
    for records, is_row in parts:
        is_subtotal = records.tokens.gather(records.starts).str.contains(_SUBTOTAL).to_numpy()
        for number in np.flatnonzero(is_row & is_subtotal):
            _refuse_total(records, int(number), name, "Remove it")
        if is_row.any():
            last = records, int(np.flatnonzero(is_row)[-1])
        yield records, is_row
    if last:
        _refuse_total(*last, name, "To leave it out, give the number of closing lines in the address, as in ?trailer=1")


def _refuse_total(records: Records, number: int, name: str, way_out: str) -> None:
    cells = records.marks.read(records.record(number)).str.strip_chars()
    words = cells.filter(cells.str.contains(r"^\D*\p{L}\D*$|^\p{L}{4}"))
    has_figures = len(words) < (cells != "").sum()
    if len(words) == 1 and has_figures and _TOTAL.fullmatch(words[0]):
        raise Refusal(
            f"{name}, line {records.line_of(number)}: this looks like a row of totals. {way_out}. "
            "If it is data, add ?trailer=0 to the address."
        )
