"""Finds the header, and refuses one that is data: its cells become column names, which are stored and shown."""

import re
from collections import Counter
from functools import cached_property
from itertools import pairwise

from connections.stores.files.formats.base import MOST_COLUMNS, looks_like_data
from connections.stores.files.formats.csv.records import Records
from governance.errors import Refusal
from masking.distinctive import NAMES_THAT_ARE_WORDS
from masking.words import words

Row = list[str]

_SAMPLE_ROWS = 100
_SHAPES = {
    "year": re.compile(r"(?:19|20)[0-9]{2}(?:[-/][01]?[0-9])?"),
    "date": re.compile(r"[0-9]{1,4}[./-][0-9]{1,2}[./-][0-9]{1,4}(?:[ T][0-9].*)?"),
    "number": re.compile(r"[-+$€£ ]*[0-9][0-9 .,]*%?"),
    "address": re.compile(r"\S+@\S+"),
}
_COLUMN_WORDS = frozenset(
    """
    account address age amount birth born category city code comment company country created currency customer date
    description dob email employee first gender group id item key kind last location mail mobile month name no note
    notes number order owner patient phone postcode price product qty quantity reference region sex ssn start state
    status surname tel text time title total type updated user value year zip adresse apellido datum fecha nom
    nombre ort plz prénom vorname
    """.split()  # noqa: SIM905
)


def _shape(cell: str) -> str:
    return next((shape for shape, pattern in _SHAPES.items() if pattern.fullmatch(cell)), "text")


def _column_words(row: Row) -> int:
    """How many cells read like the name of a column."""
    said = [re.findall(r"[^\W\d_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", cell).lower()) for cell in row]
    return sum(len(cell) <= 4 and not _COLUMN_WORDS.isdisjoint(cell) for cell in said)


class Sample:
    """A file's first rows, as one separator cuts them."""

    def __init__(self, records: Records, *, skip_first: bool, header_line: int | None) -> None:
        self.records, self._header_line = records, header_line
        widths = records.widths[:_SAMPLE_ROWS].tolist()
        cells = records.marks.read(records.cells.head(sum(widths))).fill_null("").to_list()
        raw = [cells[start : start + width] for start, width in zip(records.starts.tolist(), widths, strict=False)]
        raw[0] = [""] if skip_first else raw[0]
        self.rows = [[cell.strip() for cell in row] for row in raw]
        self.filled = [sum(map(bool, row)) for row in self.rows]
        self._used = [number for number, count in enumerate(self.filled) if count]
        self._is_prose = [all(cell.startswith(" ") for cell in row[1:]) for row in raw]

    def regularity(self) -> tuple[bool, int, int]:
        """Greatest for the right separator."""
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
        if self._header_line:
            return next((number for number in used if self.records.line_of(number) >= self._header_line), used[-1])
        wide = [number for number in used if len(self.rows[number]) > 1]
        # Separators in a few cells of a one-column file do not make it a table with a title.
        if len(wide) < 2 or sum(number > wide[0] for number in used) >= 2 * len(wide) - 1:
            is_titled = len(wide) == 1 and wide[0] == used[-1] and not self.filled[wide[0] - 1]
            return wide[0] if is_titled else used[0]
        width = Counter(len(self.rows[number]) for number in reversed(wide)).most_common(1)[0][0]
        fullest = max(self.filled[number] for number in wide if len(self.rows[number]) == width)
        # Details above an empty row, each line with fewer cells than the row below it.
        start = max(
            (n for n in used if n and not self.filled[n - 1] and max(self.filled[:n]) < self.filled[n]), default=0
        )
        return next((n for n in used if n >= start and not self._is_title(n, width, fullest)), used[0])

    def _is_title(self, number: int, width: int, fullest: int) -> bool:
        row, count, following = self.rows[number], self.filled[number], self.rows[number + 1 : number + 2]
        if 2 * count < fullest or (count == 1 < fullest and row[0]):
            return True
        is_sentence = self._is_prose[number] and not all(self._is_prose[number + 1 : number + 2])
        if len(row) != width:
            return count == 1 or row[0].startswith("#") or is_sentence
        return (is_sentence or not row[-1]) and any(
            _column_words(next_row) > _column_words(row) + 1 for next_row in following
        )

    def names(self, name: str) -> tuple[str | None, ...]:
        """None for a column with neither name nor values, as a separator at the end of each line makes."""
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
        """The messages give places, never cells."""
        place = f"{name}, line {self.records.line_of(self.header_number)}"
        way_out = "If it is the header, say so in the address, as in ?header=" + place.rpartition(" ")[2]
        if any("\0" in cell for cell in self.header):
            raise Refusal(
                f"{name} seems to be UTF-16 without a byte-order mark. Add ?encoding=utf-16-le to the address."
            )
        if looks_like_data(self.header):
            raise Refusal(
                f"{place}: this row should name the columns, but it looks like data. Add a header row above it."
            )
        if not self._header_line and self._looks_like_data():
            raise Refusal(
                f"{place}: this row should name the columns, but it looks like data. Add a header row above it. "
                f"{way_out}"
            )
        if not self._header_line and self.header_number != self._used[0] and not self._looks_like_names():
            raise Refusal(
                f"{place}: this row has more cells than the one above, which is a title or too short a header. "
                f"{way_out}"
            )
        seen: dict[str, int] = {}
        for number, cell in enumerate(self.header, 1):
            if cell and seen.setdefault(folded := " ".join(cell.casefold().split()), number) != number:
                raise Refusal(
                    f"{place}: the header has a duplicate name, in columns {seen[folded]} and {number}. Rename one."
                )

    def _columns(self) -> list[tuple[str, list[str]]]:
        """Each cell of the header, with the values under it."""
        full = [row for row in self.below if len(row) == len(self.header)]
        return [(cell, [row[place] for row in full if row[place]]) for place, cell in enumerate(self.header)]

    def _looks_like_names(self) -> bool:
        heads_figures = (
            _shape(cell) == "text" and values and "text" not in map(_shape, values) for cell, values in self._columns()
        )
        return (
            bool(_column_words(self.header))
            or any(heads_figures)
            or all(cell.islower() for cell in self.header if cell)
        )

    def _looks_like_data(self) -> bool:
        columns = self._columns()
        # Figures can head columns, but then those below are of another kind, or the first column has a name.
        alike = [
            place
            for place, (cell, values) in enumerate(columns)
            if _shape(cell) in ("date", "number") and (not values or _shape(cell) in map(_shape, values))
        ]
        if any(place == 0 or len(self.header[place]) > 3 for place in alike) or _names_a_person(self.header):
            return True
        if any(
            row != self.header and sum(bool(a) and a == b for a, b in zip(self.header, row, strict=False)) > 1
            for row in self.below
        ):
            return True  # values come up again in their column; names do not, except by chance in one
        like_people = (
            values and all(re.fullmatch(r"[^\W\d]+ [^\W\d]+", text) and text.istitle() for text in [cell, *values[:3]])
            for cell, values in columns
        )
        return any(like_people) and not self._looks_like_names()


def _names_a_person(header: Row) -> bool:
    first_names = {name for name in words("first_names") if name.lower() not in NAMES_THAT_ARE_WORDS}
    last_names = set(words("last_names"))
    said = [word.capitalize() for cell in header for word in cell.replace(",", " ").split()]
    return any(
        (one in first_names and other in last_names) or (one in last_names and other in first_names)
        for one, other in pairwise(said)
    )
