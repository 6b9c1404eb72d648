"""Finds the cells that a spreadsheet would run on opening a CSV file."""

from collections.abc import Sequence

import polars as pl

SIGNS = ["=", "(", "|", "!"]
"""Every formula holds at least one of these characters."""
# After + or -, only a call or a link counts: phone numbers and amounts start so too.
_FORMULA = r"""^\s*["']?\s*(?:=[^"']|=.{2}|[-+@].*[A-Za-z][(|!])"""


def count_formulas(cells: pl.Series) -> int:
    return int(cells.str.contains(_FORMULA).sum())


def with_formulas(names: Sequence[str | None], cells: pl.Series) -> tuple[str, ...]:
    """Return the names of the columns that hold one. The cells are those of whole rows, one after another."""
    places = set((cells.str.contains(_FORMULA).arg_true() % len(names)).unique())
    return tuple(name for place, name in enumerate(names) if name and place in places)
