"""Checks a dictionary as a policy writes it, and turns its rows into entries."""

from typing import Annotated, Self

import polars as pl
from pydantic import BaseModel, Field, model_validator

from connections.names import NAME_PATTERN, Name
from connections.tables import read_upload
from masking.techniques.substitute import BUILT_IN

_Cell = Annotated[str, Field(max_length=10_000, pattern=r"^[^\x00]*$")]


class DictionarySpec(BaseModel, frozen=True, extra="forbid", coerce_numbers_to_str=True, str_strip_whitespace=True):
    name: str = Field(pattern=NAME_PATTERN, max_length=100)
    connection: str | None = None
    table: Name | None = None
    columns: list[Name] = Field(default=[], max_length=100)
    rows: list[list[_Cell]] = []

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.name in BUILT_IN:
            raise ValueError(f"{self.name} is built in. Choose another name")
        given = tuple(map(bool, (self.connection, self.table, self.columns, self.rows)))
        if given not in ((True, True, False, False), (False, False, True, True)):
            raise ValueError("A dictionary is either a connection and a table, or a file of columns and rows")
        if len({name.casefold() for name in self.columns}) < len(self.columns):
            raise ValueError("Two columns have one name. Rename one")
        for number, row in enumerate(self.rows, 1):
            if len(row) != len(self.columns):
                raise ValueError(f"Row {number} must have {len(self.columns)} values, one for each column")
        return self

    @classmethod
    def of_file(cls, name: str, content: bytes) -> Self:
        frame = read_upload(content)
        return cls(name=name, columns=frame.columns, rows=[list(row) for row in frame.rows()])


def written_entries(columns: list[str], rows: list[list[str]]) -> pl.DataFrame:
    return as_entries(pl.DataFrame(rows, dict.fromkeys(columns, pl.String), orient="row"))


def as_entries(frame: pl.DataFrame) -> pl.DataFrame:
    """Return the rows sorted and distinct, so that their stored order changes no result.

    A first column that only numbers the rows is left out.
    """
    serials = frame.to_series().cast(pl.Int64, strict=False).sort()
    if frame.width > 1 and serials.equals(pl.int_range(1, len(frame) + 1, eager=True)):
        frame = frame[:, 1:]
    return frame.unique().sort(pl.all())
