"""Declares `substitute`, which replaces each value with an entry of a dictionary."""

from typing import Any, Self

import numpy as np
import polars as pl
from pydantic import Field, model_validator

from masking.columns import ColumnKind
from masking.context import Context
from masking.errors import Unmaskable
from masking.keys import KeyMaterial
from masking.options import NO_NUL, KeyedOptions
from masking.shapes import compose, match_case
from masking.technique import Residue, Technique
from masking.words import us_places, word_series

BUILT_IN = ["first_names", "last_names", "cities", "streets", "us_places"]


def built_in(name: str) -> pl.DataFrame:
    return us_places() if name == "us_places" else word_series(name).to_frame("value")


class SubstituteOptions(KeyedOptions, frozen=True):
    dictionary: str = Field(pattern=r"^[\w.-]+$", description=f"One of yours, or {', '.join(BUILT_IN)}.")
    column: str | None = Field(
        default=None, pattern=NO_NUL, description="The dictionary's column. By default its first."
    )
    by: str | None = Field(
        default=None,
        pattern=NO_NUL,
        description="The column whose value picks the dictionary's row. Columns with the same one agree.",
    )
    storage: str | None = Field(
        default=None,
        pattern=r"^[\w.-]+$",
        description="A storage connection, which remembers who got which row so that no two share one.",
    )
    unique: bool = Field(
        default=False, description="Gives each original a row of its own. Needs storage, here or on the job."
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.storage and not self.unique:
            raise ValueError("storage goes with unique: give both or neither.")
        return self

    def values_in(self, entries: pl.DataFrame) -> pl.Series | None:
        wanted = (self.column or entries.columns[0]).strip().casefold()
        return next((values for values in entries.iter_columns() if values.name.strip().casefold() == wanted), None)

    def in_words(self) -> str:
        column = f" ({self.column})" if self.column else ""
        chosen = f", from the row that {self.by} picks" if self.by else ""
        unique = " No two values get the same entry." if self.unique else ""
        return f"The list is {self.dictionary}{column}{chosen}.{unique}"

    def traits(self) -> dict[str, Any]:
        return {
            "one_to_one": self.unique and not self.by,
            "residue": Residue.PSEUDONYM if self.unique else Residue.SUBSTITUTE,
            "reads": (self.by,) if self.by else (),
            "is_scanned": self.dictionary not in BUILT_IN,
            # A row that another column picks, or the last free one, may hold this very value.
            **({"unchanged_pattern": ""} if self.by or self.unique else {}),
        }


def entry_digests(entries: pl.DataFrame, key: KeyMaterial) -> pl.Series:
    """Return a digest of each entry's content, which identifies it even if the dictionary grows or is reordered."""
    return key.derive("entry").hex_digest(entries.select(pl.concat_str(pl.all(), separator="\x1f")).to_series())


def contents_digest(entries: pl.DataFrame, key: KeyMaterial) -> str:
    """Return a digest of a whole dictionary. It is keyed, so that a plan's readers cannot test guesses against it."""
    return key.derive("contents").derive(entries.write_csv()).fingerprint


def mask_substitute(values: pl.Series, options: SubstituteOptions, context: Context) -> pl.Series:
    entries = (
        built_in(options.dictionary)
        if options.dictionary in BUILT_IN
        else context.resources.dictionaries.get(options.dictionary)
    )
    if entries is None:
        raise Unmaskable(f"needs the dictionary {options.dictionary}, which only a run reads.")
    key = context.key.derive(options.dictionary)
    picking = context.original(options.by).str.strip_chars().fill_null("") if options.by else values
    results = options.values_in(entries)
    if results is None:
        raise Unmaskable(f"names a column that {options.dictionary} lacks. Choose from {', '.join(entries.columns)}.")
    if options.unique:
        if not context.resources.assign:
            raise Unmaskable("needs its storage connection.")
        rows = context.resources.assign(
            options.storage or "", key.fingerprint, key.hex_digest(picking), lambda: entry_digests(entries, key)
        )
        return results.gather(rows)
    folded = compose(picking).str.to_lowercase()
    drawn = key.digest(folded)[:, 0] % np.uint64(len(entries))
    for _ in range(min(len(entries) - 1, 10)):
        is_own = (
            entries[drawn]
            .select(pl.any_horizontal(pl.all().str.to_lowercase() == pl.lit(folded)))
            .to_series()
            .to_numpy()
        )
        if not is_own.any():
            break
        drawn = (drawn + is_own) % np.uint64(len(entries))
    picked = results.gather(drawn)
    return match_case(picked, values) if context.kind == ColumnKind.TEXT else picked


SUBSTITUTE = Technique(
    name="substitute",
    summary="Gives an entry from a list.",
    reveals="Letter case, and which values are common.",
    example="Marrowby",
    example_options={"dictionary": "us_places"},
    residue=Residue.SUBSTITUTE,
    accepts=frozenset(ColumnKind),
    options=SubstituteOptions,
    sets_length=True,
    mask=mask_substitute,
)
