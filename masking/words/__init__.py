"""Loads the word lists by locale, ordered by length. They are frozen: an edit would change every masked value.

The first and last names are those of Faker's providers (MIT) that have three to eight letters.
"""

from functools import cache
from importlib.resources import files
from typing import Literal

import polars as pl

WordList = Literal["first_names", "last_names", "streets", "cities"]
Locale = Literal["en", "de", "es", "fr", "it", "nl"]


@cache
def words(name: WordList, locale: Locale = "en") -> tuple[str, ...]:
    return tuple(files(__name__).joinpath(locale, f"{name}.txt").read_text(encoding="utf-8").splitlines())


@cache
def word_series(name: WordList, locale: Locale = "en") -> pl.Series:
    return pl.Series(words(name, locale))


@cache
def us_places() -> pl.DataFrame:
    return pl.read_csv(files(__name__).joinpath("en", "places.csv").read_bytes(), infer_schema=False)
