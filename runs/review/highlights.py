"""Cuts a previewed cell into segments, each marked by what masking did to it."""

import re
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import groupby

from masking.inspection.template import labels_of
from runs.planning.preview_schema import Cell, Preview

_MOST_TOKENS = 1500


@dataclass(frozen=True)
class Segment:
    text: str
    mark: str = ""
    """The mark is `changed`, `left` (it still looks personal), or empty."""


def segments_of(cell: Cell) -> tuple[list[Segment], list[Segment]]:
    """Return the segments of the original value, and those of the masked one."""
    sides = [re.findall(r"\w+|#+|\s+|.", text or "", re.S) for text in (cell.original, cell.masked)]
    marks = [["changed"] * len(tokens) for tokens in sides]
    if cell.original == cell.masked or " " in (cell.original or "") or "{" in (cell.original or ""):
        is_long = max(map(len, sides)) > _MOST_TOKENS
        for *starts, size in SequenceMatcher(None, sides[0], sides[1], autojunk=is_long).get_matching_blocks():
            # A space or a dot between two replaced words is part of the change.
            if any(map(str.isalnum, sides[0][starts[0] : starts[0] + size])) or size == len(sides[0]):
                for side, start in zip(marks, starts, strict=True):
                    side[start : start + size] = [""] * size
    by_character = [
        [mark for token, mark in zip(*side, strict=True) for _ in token] for side in zip(sides, marks, strict=True)
    ]
    for left in cell.left:
        by_character[1][left.start : left.end] = ["left"] * (left.end - left.start)
    return _joined(cell.original or "", by_character[0]), _joined(cell.masked or "", by_character[1])


def _joined(text: str, marks: list[str]) -> list[Segment]:
    runs = groupby(zip(marks, text, strict=True), key=lambda pair: pair[0])
    return [Segment("".join(character for _, character in run), mark) for mark, run in runs]


def left_in_words(preview: Preview) -> list[str]:
    return [
        f"{column.name} still shows {labels_of(found)}."
        for column in preview.columns
        if (found := sorted({left.info_type for cell in column.cells for left in cell.left}))
    ]


def leaks_in_words(preview: Preview) -> list[str]:
    said = []
    for column in preview.columns:
        origins = {leak.info_type.label: leak.origin for cell in column.cells for leak in cell.leaks}
        if found := " and ".join(f"{label} that are masked in {origin}" for label, origin in origins.items()):
            said.append(f"The leak scan would stop a run: {column.name} holds {found}.")
    return said
