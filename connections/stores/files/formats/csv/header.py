"""Finds the header, and refuses one that is data: its cells become column names, which are stored and shown."""

from collections import Counter
from functools import cached_property

from connections.stores.files.formats.base import MOST_COLUMNS, looks_like_data
from connections.stores.files.formats.csv.names import Row, are_names, are_units, are_values, has_column_word
from connections.stores.files.formats.csv.records import Records
from connections.stores.files.formats.csv.rows import Body
from connections.stores.files.options import FileOptions
from governance.errors import Refusal

_SAMPLE_ROWS = 100
_CELLS_OF_A_DETAIL = 2
"""The most cells that a line such as "Account, 12345" above a table has."""


def _column_words(row: Row) -> int:
    return sum(map(has_column_word, row))


class CsvSample:
    """A file's first rows, as one separator cuts them."""

    def __init__(self, records: Records, *, skip_first: bool, options: FileOptions) -> None:
        self.records = records
        self._options = options
        widths = records.widths[:_SAMPLE_ROWS].tolist()
        cells = records.marks.read(records.cells.head(sum(widths))).fill_null("").to_list()
        raw = [cells[start : start + width] for start, width in zip(records.starts.tolist(), widths, strict=False)]
        raw[0] = [""] if skip_first else raw[0]
        self.rows = [[cell.strip() for cell in row] for row in raw]
        self.filled = [sum(map(bool, row)) for row in self.rows]
        self._used = [number for number, count in enumerate(self.filled) if count]
        self._is_prose = [all(cell.startswith(" ") for cell in row[1:]) for row in raw]

    def regularity(self) -> tuple[bool, int, int]:
        """A score that is greatest when the rows were cut with the right separator."""
        width = len(self.header)
        return width > 1, sum(len(row) == width for row in self.below), width

    @property
    def header(self) -> Row:
        return self.rows[self.header_number]

    @property
    def below(self) -> list[Row]:
        return [self.rows[number] for number in self._used if number > self.header_number]

    @cached_property
    def header_number(self) -> int:
        used = self._used
        if declared := self._options.header:
            return next((number for number in used if self.records.line_of(number) >= declared), used[-1])
        wide = [number for number in used if len(self.rows[number]) > 1]
        # Separators in a few cells of a one-column file do not make it a table with a title.
        if len(wide) < 2 or sum(number > wide[0] for number in used) >= 2 * len(wide) - 1:
            is_titled = len(wide) == 1 and wide[0] == used[-1] and not self.filled[wide[0] - 1]
            return wide[0] if is_titled else used[0]
        width = Counter(len(self.rows[number]) for number in reversed(wide)).most_common(1)[0][0]
        fullest = max(self.filled[number] for number in wide if len(self.rows[number]) == width)
        # Details above an empty row, each line with fewer cells than the row below it.
        after_gaps = [number for number in used if number and not self.filled[number - 1]]
        start = max(
            (n for n in after_gaps if max(self.filled[:n]) <= min(self.filled[n] - 1, _CELLS_OF_A_DETAIL)), default=0
        )
        return next((n for n in used if n >= start and not self._is_title(n, width, fullest)), used[0])

    def _is_title(self, number: int, width: int, fullest: int) -> bool:
        row = self.rows[number]
        count = self.filled[number]
        following = self.rows[number + 1 : number + 2]
        if 2 * count < fullest or (count == 1 < fullest and row[0]):
            return True
        is_sentence = self._is_prose[number] and not all(self._is_prose[number + 1 : number + 2])
        if len(row) != width:
            return count == 1 or row[0].startswith("#") or is_sentence
        return (is_sentence or not row[-1]) and any(
            _column_words(next_row) > _column_words(row) + 1 for next_row in following
        )

    @cached_property
    def _has_units(self) -> bool:
        following = self.rows[self.header_number + 1 : self.header_number + 2]
        return any(len(row) == len(self.header) and are_units(row, self.below[1:]) for row in following)

    def body(self, name: str) -> Body:
        options = self._options
        number = self.header_number
        first = number + 1 + (self._has_units and not options.is_exact)
        return Body(self._names(name), first, self.records.line_of(number), options.trailer, options.is_exact)

    def _names(self, name: str) -> tuple[str | None, ...]:
        """Return the columns' names. None stands for the empty column that a separator at each line's end makes."""
        if len(self.header) > MOST_COLUMNS:
            raise Refusal(f"{name} has more than {MOST_COLUMNS} columns. Split it.")
        self._check(name)
        below = self.below
        return tuple(
            " ".join(cell.split())
            or (f"column {place + 1}" if any(row[place : place + 1] != [""] for row in below) else None)
            for place, cell in enumerate(self.header)
        )

    def _check(self, name: str) -> None:
        """Refuse a header that cannot be trusted. The messages give positions, and never a cell."""
        place = f"{name}, line {self.records.line_of(self.header_number)}"
        if any("\0" in cell for cell in self.header):
            raise Refusal(
                f"{name} seems to be UTF-16 without a byte-order mark. Add ?encoding=utf-16-le to the address."
            )
        if looks_like_data(self.header):
            raise Refusal(
                f"{place}: this row should name the columns, but it looks like data. Add a header row above it."
            )
        if doubt := self._doubt():
            raise Refusal(
                f"{place}: {doubt}. If it is the header, add ?header={self.records.line_of(self.header_number)} to "
                "the address. If there is none, add one to the file, or ?header=none to the address. "
                "If this is no table, leave it out of the job's tables."
            )
        seen: dict[str, int] = {}
        for number, cell in enumerate(self.header, 1):
            folded = " ".join(cell.casefold().split())
            if cell and seen.setdefault(folded, number) != number:
                raise Refusal(
                    f"{place}: the header has a duplicate name, in columns {seen[folded]} and {number}. Rename one."
                )

    def _doubt(self) -> str:
        """Say why the row that was found may not be the header."""
        named = {cell.casefold() for cell in self.header if cell}
        expected = {name.casefold() for name in self._options.expected_names}
        if self._options.header or named <= expected or 2 * len(named & expected) >= len(expected) > 0:
            return ""
        below = self.below[1:] if self._has_units else self.below
        if are_values(self.header, below):
            return "this row should name the columns, but it looks like data"
        above = [number for number in self._used if number < self.header_number]
        if not are_names(self.header, below):
            if above:
                return "this row has more cells than the one above, which is a title or too short a header"
            if not self._options.is_upload:
                return "nothing shows that this row names the columns, and it may be data"
        if any(1 < self.filled[number] < 2 * _column_words(self.rows[number]) for number in above[:-1]):
            return "this row and one further up could each be the header"
        return ""
