"""Cuts a previewed cell into segments, each marked by what masking did to it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import accumulate, groupby

from masking.inspection.template import labels_of
from runs.planning.preview_schema import Cell, Preview

_TOKEN = re.compile(r"\w+|#+|\s+|.", re.S)
_MOST_TOKENS = 1500


@dataclass(frozen=True)
class Segment:
    text: str
    mark: str = ""
    """The mark is `changed`, `left` (it still looks personal), or empty."""


def segments_of(cell: Cell) -> tuple[list[Segment], list[Segment]]:
    """Return the segments of the original value, and those of the masked one."""
    original = cell.original or ""
    masked = cell.masked or ""
    original_marks = ["changed"] * len(original)
    masked_marks = ["changed"] * len(masked)
    if cell.original == cell.masked or " " in original or "{" in original:
        for in_original, in_masked, length in _unchanged_spans(original, masked):
            original_marks[in_original : in_original + length] = [""] * length
            masked_marks[in_masked : in_masked + length] = [""] * length
    for left in cell.left:
        masked_marks[left.start : left.end] = ["left"] * (left.end - left.start)
    return _joined(original, original_marks), _joined(masked, masked_marks)


def _unchanged_spans(original: str, masked: str) -> Iterator[tuple[int, int, int]]:
    """Yield each stretch that the texts share, as its start in each and its length, in characters."""
    before = _TOKEN.findall(original)
    after = _TOKEN.findall(masked)
    starts_before = [0, *accumulate(map(len, before))]
    starts_after = [0, *accumulate(map(len, after))]
    is_long = max(len(before), len(after)) > _MOST_TOKENS
    for in_before, in_after, size in SequenceMatcher(None, before, after, autojunk=is_long).get_matching_blocks():
        shared = before[in_before : in_before + size]
        # A space or a dot between two replaced words is part of the change.
        if any(map(str.isalnum, shared)) or size == len(before):
            yield starts_before[in_before], starts_after[in_after], sum(map(len, shared))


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
