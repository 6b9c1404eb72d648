"""Finds the header, and refuses one that is data: its cells become column names, which are stored and shown."""

import re
from collections import Counter
from functools import cached_property
from itertools import pairwise

import polars as pl

from connections.stores.csv.records import Records, unquote
from governance.errors import Refusal
from masking.detectors import SHAPES
from masking.words import words

_SAMPLE_ROWS = 100
_LONGEST_NAME = 1000
_UUID = r"^(?i:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})$"
_FIGURE = re.compile(r"[-+$€£ ]*[0-9][0-9 .,:/T%-]*")
_YEAR = re.compile(r"(?:19|20)[0-9]{2}(?:[-/][01]?[0-9])?")
# First names that are also words in headers.
_ALSO_WORDS = {"April", "May", "June", "Jan", "Max", "Bill", "Mark", "Grant", "Grace", "Chase", "Miles", "Lane", "Dean"}


class Sample:
    """A file's first rows, as one separator cuts them."""

    def __init__(self, records: Records, *, skip_first: bool) -> None:
        self.records = records
        widths = records.widths[:_SAMPLE_ROWS].tolist()
        cells = unquote(records.cells.head(sum(widths))).to_list()
        raw = [cells[start : start + width] for start, width in zip(records.starts.tolist(), widths, strict=False)]
        raw[0] = [""] if skip_first else raw[0]
        self.rows = [[cell.strip() for cell in row] for row in raw]
        self.filled = [sum(map(bool, row)) for row in self.rows]
        self._is_prose = [all(cell.startswith(" ") for cell in row[1:]) for row in raw]

    def regularity(self) -> tuple[bool, int, int]:
        """Greatest for the right separator."""
        width = len(self.rows[self.header_number])
        return width > 1, sum(len(row) == width and any(row) for row in self.rows[self.header_number :]), width

    @cached_property
    def header_number(self) -> int:
        used = [number for number, count in enumerate(self.filled) if count]
        wide = [number for number in used if len(self.rows[number]) > 1]
        # Separators in a few cells of a one-column file do not make it a table with a title.
        if len(wide) < 2 or sum(number > wide[0] for number in used) >= 2 * len(wide) - 1:
            is_titled = len(wide) == 1 and wide[0] == used[-1] and not self.filled[wide[0] - 1]
            return wide[0] if is_titled else used[0]
        width = Counter(len(self.rows[number]) for number in reversed(wide)).most_common(1)[0][0]
        fullest = max(self.filled[number] for number in wide if len(self.rows[number]) == width)
        # Details above an empty row, each line with fewer cells than the row below it.
        blocks = [n for n in used if n and not self.filled[n - 1] and max(self.filled[:n]) < self.filled[n]]
        start = max(blocks, default=0)
        return next((n for n in used if n >= start and not self._is_title(n, width, fullest)), used[0])

    def _is_title(self, number: int, width: int, fullest: int) -> bool:
        row, count = self.rows[number], self.filled[number]
        if 2 * count < fullest or (count == 1 < fullest and row[0]):
            return True
        is_sentence = self._is_prose[number] and not all(self._is_prose[number + 1 : number + 2])
        return len(row) != width and (count == 1 or row[0].startswith("#") or is_sentence)


def check_header(header: list[str], below: list[list[str]], place: str) -> None:
    if _looks_like_data(header, below):
        raise Refusal(f"{place}: this row should name the columns, but it looks like data. Add a header row above it.")
    seen: dict[str, int] = {}
    for number, cell in enumerate(header, 1):
        if cell and seen.setdefault(name := " ".join(cell.casefold().split()), number) != number:
            raise Refusal(
                f"{place}: the header has a duplicate name, in columns {seen[name]} and {number}. Rename one."
            )


def _looks_like_data(header: list[str], below: list[list[str]]) -> bool:
    if pl.Series(header).str.contains("|".join([*SHAPES.values(), _UUID])).any():
        return True
    if max(map(len, header)) > _LONGEST_NAME or _names_a_person(header):
        return True
    # Figures can head columns (2024, 2025), but not in the first place, and not as long numbers or dates.
    figures = [
        (place, cell) for place, cell in enumerate(header) if _FIGURE.fullmatch(cell) and not _YEAR.fullmatch(cell)
    ]
    if any(place == 0 or len(cell) > 3 for place, cell in figures):
        return True
    return any(len(row) == len(header) and row != header and _repeats(header, row) for row in below)


def _repeats(header: list[str], row: list[str]) -> bool:
    """Values come up again in their column; names do not, except by chance in one."""
    return sum(bool(name) and name == cell for name, cell in zip(header, row, strict=True)) > 1


def _names_a_person(header: list[str]) -> bool:
    first_names, last_names = set(words("first_names")) - _ALSO_WORDS, set(words("last_names"))
    said = [word.capitalize() for cell in header for word in cell.replace(",", " ").split()]
    return any(
        (one in first_names and other in last_names) or (one in last_names and other in first_names)
        for one, other in pairwise(said)
    )
