"""The characters that give delimited text its structure, and how a cell is spelt with them."""

from dataclasses import dataclass

import polars as pl

from connections.stores.portable import Misfit
from masking.arrays import where

NULL = "\\N"
"""How NULL is spelt in a file with backslash escapes."""
_ESCAPE = r"\\(?:\r\n|(?s:.))"


def in_pattern(character: str) -> str:
    return f"\\x{ord(character):02x}"


@dataclass(frozen=True)
class Marks:
    separator: str = ","
    quote: str = '"'
    backslash: bool = False

    @property
    def escape(self) -> str:
        return "\\" if self.backslash else ""

    @property
    def opened(self) -> str:
        """The pattern of a quoted cell, up to its closing quote."""
        mark = in_pattern(self.quote)
        inner = rf"[^{mark}\\]|{_ESCAPE}" if self.backslash else f"[^{mark}]"
        return f" *{mark}(?:{inner}|{mark}{mark})*"

    @property
    def quoted(self) -> str:
        return f"{self.opened}{in_pattern(self.quote)} *"

    @property
    def plain(self) -> str:
        """The pattern of one character of a cell without quotes."""
        mark = in_pattern(self.separator)
        return rf"(?:[^{mark}\r\n\\]|{_ESCAPE})" if self.backslash else rf"[^{mark}\r\n]"

    def is_quoted(self, cells: pl.Series) -> pl.Series:
        if not self.quote or not (cells.str.starts_with(self.quote).any() or cells.str.starts_with(" ").any()):
            return pl.repeat(False, len(cells), eager=True)
        return cells.str.contains(rf"\A{self.quoted}\z").fill_null(False)

    def read(self, cells: pl.Series) -> pl.Series:
        # Writers disagree on what \n and the like mean, so these stay as they are.
        escapes = {f"\\{mark}": mark for mark in f"\\{self.separator}{self.quote}\r\n" if self.backslash}

        def inside(quoted: pl.Series) -> pl.Series:
            bare = quoted.str.strip_chars(" ").str.slice(1).str.head(-1)
            return bare.str.replace_many(escapes | {self.quote * 2: self.quote})

        def unescaped(plain: pl.Series) -> pl.Series:
            return plain.str.replace_many(escapes).set((plain == NULL).fill_null(False), None)

        return where(cells, self.is_quoted(cells), inside, unescaped if self.backslash else None)

    def spell(self, values: pl.Series, wants_quotes: pl.Series) -> pl.Series:
        special = [*self.separator, *self.quote, "\n", "\r", *self.escape]
        is_special = values.str.contains_any(special)
        if not self.quote and not self.backslash and is_special.any():
            raise Misfit("a separator or a line break, in a file without quotes or escapes")
        if not self.quote:
            return where(values, is_special, lambda some: some.str.replace_many({m: f"\\{m}" for m in special}))
        inner = {"\\": "\\\\", self.quote: f"\\{self.quote}"} if self.backslash else {self.quote: self.quote * 2}
        return where(
            values, wants_quotes | is_special, lambda some: self.quote + some.str.replace_many(inner) + self.quote
        )
