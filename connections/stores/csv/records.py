"""Cuts text into records and cells, leaving each cell exactly as the file spells it.

Polars' and Python's CSV readers both unquote cells, and Polars pads short rows in silence.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TextIO

import numpy as np
import polars as pl

from governance.errors import Refusal
from masking.arrays import Array, evaluate, starts_of, where

LONGEST_RECORD = 32 * 2**20
_OPENED = r' *"(?:[^"]|"")*'
_QUOTED = rf'{_OPENED}" *'
_LINE_BREAK = r"\r\n|\n|\r"


@dataclass(frozen=True)
class Records:
    tokens: pl.Series
    """Each cell with the separator or line break that ends it."""
    separator: str
    first_line: int

    @cached_property
    def _ends_record(self) -> pl.Series:
        return ~self.tokens.str.ends_with(self.separator)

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
        return ~self._any_cell(pl.Series(self._is_filled))

    @cached_property
    def has_stray_quote(self) -> Array:
        """A cell opens a quote that it does not close, so where it ends is a guess."""
        opens = self.cells.str.contains('^ *"')
        if not opens.any():
            return np.zeros(len(self.widths), bool)
        # Two ditto marks read as one cell that swallows the row between them, masked columns and all.
        mark = _escaped(self.separator)
        swallows = self.cells.str.contains(rf'(?s)\A"(?:{mark}.*[\r\n](?:.*{mark})?|\r?\n.*{mark})"\z')
        return self._any_cell(opens & (swallows | (self.cells.str.count_matches('"', literal=True) % 2 == 1)))

    @cached_property
    def has_first_cell_only(self) -> Array:
        later = self._is_filled.copy()
        later[self.starts] = False
        found: Array = ~np.logical_or.reduceat(later, self.starts)
        return found

    @cached_property
    def _is_filled(self) -> Array:
        return (self.cells.str.strip_chars().str.len_bytes() > 0).to_numpy()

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


def _escaped(separator: str) -> str:
    return f"\\x{ord(separator):02x}"


def count_lines(text: str) -> int:
    return text.count("\n") + text.count("\r") - text.count("\r\n")


def split(text: str, separator: str, first_line: int) -> tuple[Records | None, str]:
    """The whole records at the start of the text, if there are any, and the rest of it."""
    mark = _escaped(separator)
    end = f"(?:{mark}|{_LINE_BREAK})"
    lines = text[: max(text.rfind("\n"), text.rfind("\r")) + 1]
    tokens = (
        pl.Series([lines]).str.extract_all(rf"{_QUOTED}{end}|{_OPENED}\z|[^{mark}\r\n]*{end}").explode().drop_nulls()
    )
    is_whole = ~tokens.str.ends_with(separator)
    if len(tokens) and tokens.tail(1).str.contains(rf"\A{_OPENED}\z").item():
        is_whole = is_whole.scatter(len(tokens) - 1, False)
    count = int(np.flatnonzero(is_whole.to_numpy())[-1]) + 1 if is_whole.any() else 0
    rest = tokens.slice(count).str.join("").item() + text[len(lines) :]
    return (Records(tokens.head(count), separator, first_line) if count else None), rest


def read_records(file: TextIO, name: str, separator: str, size: int) -> Iterator[Records]:
    line, rest, at_end = 1, "", False
    while not at_end:
        try:
            more = file.read(max(size, len(rest)))
            more += file.read(1) if more.endswith("\r") else ""
        except UnicodeError:
            raise Refusal(
                f"{name} is not {file.encoding} text at or after line {line}. "
                "Save it as UTF-8, or name its encoding in the address, as in ?encoding=cp1251."
            ) from None
        at_end = not more
        text = rest + (more or "\n")
        records, rest = split(text, separator, line)
        if records:
            yield records
            line += count_lines(text[: len(text) - len(rest)])
        if len(rest) > LONGEST_RECORD or (at_end and rest):
            raise Refusal(
                f"{name}, line {line}: a quote is never closed, or the row is over 32 million characters. "
                "Correct the file."
            )


def unquote(cells: pl.Series) -> pl.Series:
    def inside(quoted: pl.Series) -> pl.Series:
        return quoted.str.strip_chars(" ").str.slice(1).str.head(-1).str.replace_all('""', '"', literal=True)

    return where(cells, is_quoted(cells), inside)


def is_quoted(cells: pl.Series) -> pl.Series:
    return cells.str.contains(rf"\A{_QUOTED}\z")


def quote(values: pl.Series, wanted: pl.Series, separator: str) -> pl.Series:
    needed = wanted | values.str.contains_any([separator, '"', "\n", "\r"])
    return where(values, needed, lambda some: '"' + some.str.replace_all('"', '""', literal=True) + '"')
