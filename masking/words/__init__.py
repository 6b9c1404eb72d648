"""Word lists, ordered by length. They are frozen: an edit would change every masked value.

The names are those of Faker's en_US provider (MIT), which takes them from US government statistics.
"""

from functools import cache
from importlib.resources import files
from typing import Literal

import polars as pl

WordList = Literal["first_names", "last_names", "streets"]


@cache
def words(name: WordList) -> tuple[str, ...]:
    return tuple(files(__name__).joinpath(f"{name}.txt").read_text(encoding="ascii").split())


def word_series(name: WordList) -> pl.Series:
    return pl.Series(words(name))
