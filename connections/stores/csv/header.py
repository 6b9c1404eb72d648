"""Refuses a header that is not one. Its cells become column names, which are stored and shown."""

import re
from itertools import pairwise

import polars as pl

from governance.errors import Refusal
from masking.detectors import SHAPES
from masking.words import words

_LONGEST_NAME = 1000
_UUID = r"^(?i:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})$"
_FIGURE = re.compile(r"[-+$€£ ]*[0-9][0-9 .,:/T%-]*")
_YEAR = re.compile(r"(?:19|20)[0-9]{2}(?:[-/][01]?[0-9])?")
# First names that are also words in headers.
_ALSO_WORDS = {"April", "May", "June", "Jan", "Max", "Bill", "Mark", "Grant", "Grace", "Chase", "Miles", "Lane", "Dean"}


def check_header(header: list[str], below: list[list[str]], place: str) -> None:
    if _looks_like_data(header, below):
        raise Refusal(f"{place}: this row should name the columns, but it looks like data. Add a header row above it.")
    seen: dict[str, int] = {}
    for number, cell in enumerate(header, 1):
        if cell and seen.setdefault(name := " ".join(cell.casefold().split()), number) != number:
            raise Refusal(f"{place}: the header has a duplicate name, in columns {seen[name]} and {number}. Rename one.")


def _looks_like_data(header: list[str], below: list[list[str]]) -> bool:
    if pl.Series(header).str.contains("|".join([*SHAPES.values(), _UUID])).any():
        return True
    if max(map(len, header)) > _LONGEST_NAME or _names_a_person(header):
        return True
    # Figures can head columns (2024, 2025), but not in the first place, and not as long numbers or dates.
    figures = [(place, cell) for place, cell in enumerate(header) if _FIGURE.fullmatch(cell) and not _YEAR.fullmatch(cell)]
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
