"""Cuts text into records and cells, leaving each cell exactly as the file spells it.

Polars' and Python's CSV readers both unquote cells, and Polars pads short rows in silence.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TextIO

import numpy as np
import polars as pl

from connections.stores.files.formats.csv.marks import Marks, in_pattern
from connections.stores.files.formats.text import LONGEST_RECORD, read_more
from governance.errors import Refusal
from masking.arrays import Array, evaluate, ranks_within, starts_of

_LINE_BREAK = r"\r\n|\n|\r"


@dataclass(frozen=True)
class Records:
    tokens: pl.Series
    """Each cell with the separator or line break that ends it."""
    marks: Marks
    first_line: int
    is_plain: bool = False
    """Whether the text is known to have no quotes."""

    @cached_property
    def _ends_record(self) -> pl.Series:
        return ~self.tokens.str.ends_with(self.marks.separator)

    @cached_property
    def cells(self) -> pl.Series:
        return evaluate(self.tokens, pl.first().str.head(-1).str.strip_suffix("\r"))

    @cached_property
    def widths(self) -> Array:
        return np.diff(np.flatnonzero(self._ends_record.to_numpy()), prepend=-1)

    @cached_property
    def starts(self) -> Array:
        return starts_of(self.widths)

    @cached_property
    def is_blank(self) -> Array:
        found = self.has_first_cell_only.copy()
        found[self.has_first_cell_only] = ~self._is_filled(self.starts[found])
        return found

    def has_stray_quote(self, *, is_exact: bool) -> Array:
        """Flag the records in which a cell opens a quote and does not close it, so that its end is a guess."""
        mark = in_pattern(self.marks.separator)
        quote = in_pattern(self.marks.quote or '"')
        opens = None if self.is_plain or not self.marks.quote else self.cells.str.contains(f"^ *{quote}")
        if opens is None or not opens.any():
            return np.zeros(len(self.widths), bool)
        cells = self.cells.str.replace_all(r"(?s)\\.", "") if self.marks.backslash else self.cells
        is_stray = cells.str.count_matches(self.marks.quote, literal=True) % 2 == 1
        if not is_exact:
            # Two ditto marks read as one cell that swallows the row between them, masked columns and all.
            is_stray |= cells.str.contains(rf"(?s)\A{quote}(?:{mark}.*[\r\n](?:.*{mark})?|\r?\n.*{mark}){quote}\z")
        return self._any_cell(opens & is_stray)

    @cached_property
    def has_first_cell_only(self) -> Array:
        """Flags the records that are empty after their first cell. Most others are ruled out by their last cell."""
        found: Array = (self.widths == 1) | ~self._is_filled(self.starts + self.widths - 1)
        counts = self.widths[found]
        if len(counts):
            ranks = ranks_within(counts)
            later = self._is_filled(np.repeat(self.starts[found], counts) + ranks) & (ranks > 0)
            found[found.copy()] = ~np.logical_or.reduceat(later, starts_of(counts))
        return found

    def _is_filled(self, places: Array) -> Array:
        return (self.tokens.gather(places).str.head(-1).str.strip_chars().str.len_bytes() > 0).to_numpy()

    def _any_cell(self, flags: pl.Series) -> Array:
        found: Array = np.logical_or.reduceat(flags.to_numpy(), self.starts)
        return found

    def record(self, number: int) -> pl.Series:
        return self.cells.slice(int(self.starts[number]), int(self.widths[number]))

    def text(self, start: int, stop: int | None = None) -> str:
        tokens = self.tokens.slice(int(self.widths[:start].sum()), int(self.widths[start:stop].sum()))
        return str(tokens.str.join("").item())

    def line_of(self, number: int) -> int:
        return self.first_line + count_lines(self.text(0, number))


def count_lines(text: str) -> int:
    return text.count("\n") + (text.count("\r") - text.count("\r\n") if "\r" in text else 0)


def split(text: str, marks: Marks, first_line: int) -> tuple[Records | None, str]:
    """Return the whole records at the start of the text, if there are any, and the text that is left."""
    lines = text[: max(text.rfind("\n"), text.rfind("\r")) + 1]
    has_marks = any(mark in lines for mark in marks.quote + marks.escape)
    if lines and not has_marks and ("\r" not in lines or lines.count("\r") == lines.count("\r\n")):
        tokens = pl.Series([lines]).str.split("\n", inclusive=True).explode()  # far quicker than the pattern
        tokens = tokens.str.split(marks.separator, inclusive=True).explode()
        return Records(tokens, marks, first_line, is_plain=True), text[len(lines) :]
    end = f"(?:{in_pattern(marks.separator)}|{_LINE_BREAK})"
    quoted = [f"{marks.quoted}{end}", rf"{marks.opened}\z"] if marks.quote else []
    plain = [f"{marks.plain}*{end}"]
    if marks.backslash:
        plain.append(rf"{marks.plain}+\z")
    tokens = pl.Series([lines]).str.extract_all("|".join([*quoted, *plain])).explode().drop_nulls()
    is_whole = ~tokens.str.ends_with(marks.separator)
    unfinished = "|".join([*quoted[1:], *plain[1:]])
    if len(tokens) and unfinished and tokens.tail(1).str.contains(rf"\A(?:{unfinished})").item():
        is_whole = is_whole.scatter(len(tokens) - 1, False)
    count = int(np.flatnonzero(is_whole.to_numpy())[-1]) + 1 if is_whole.any() else 0
    rest = tokens.slice(count).str.join("").item() + text[len(lines) :]
    return (Records(tokens.head(count), marks, first_line) if count else None), rest


def read_records(file: TextIO, name: str, marks: Marks, size: int) -> Iterator[Records]:
    line = 1
    rest = ""
    at_end = False
    while not at_end:
        more = read_more(file, max(size, len(rest)), name, line)
        at_end = not more
        if at_end and not rest:
            return
        text = rest + (more or "\n")
        records, rest = split(text, marks, line)
        if records:
            yield records
            line += count_lines(text[: len(text) - len(rest)])
        if len(rest) > LONGEST_RECORD or (at_end and rest):
            raise Refusal(
                f"{name}, line {line}: a quote is never closed, or the row is over 32 million characters. "
                "Correct the file."
            )
