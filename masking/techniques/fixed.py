"""Declares `constant` and `hash`, whose results have a form of their own, whatever the original's."""

import json
from collections.abc import Callable, Iterator
from datetime import datetime
from decimal import Decimal
from ipaddress import ip_interface
from typing import Any
from uuid import UUID

import polars as pl
from pydantic import Field

from masking.columns import NUMBERS, TEXT_ONLY, ColumnKind, ColumnType
from masking.context import Context
from masking.options import NO_NUL, BaseOptions, KeyedOptions
from masking.technique import Residue, Technique

_READERS: dict[ColumnKind, Callable[[str], object]] = {
    ColumnKind.INTEGER: int,
    ColumnKind.DECIMAL: Decimal,
    ColumnKind.FLOAT: float,
    ColumnKind.BOOLEAN: lambda text: ["true", "false", "t", "f"].index(text.lower()),
    ColumnKind.UUID: UUID,
    ColumnKind.DATE: datetime.fromisoformat,
    ColumnKind.IP_ADDRESS: ip_interface,
    ColumnKind.JSON: json.loads,
}


class ConstantOptions(BaseOptions, frozen=True):
    value: str = Field(max_length=10_000, pattern=NO_NUL, description="What every value becomes.")

    def in_words(self) -> str:
        return f"It is “{self.value}”."

    def incompatibilities(self, column: ColumnType) -> Iterator[str]:
        try:
            _READERS.get(column.kind, str)(self.value)
        except (ValueError, ArithmeticError, RecursionError):
            yield f"its value is no {column.kind}"
            return
        if len(self.value) > (column.max_length or len(self.value)) or (
            column.kind in NUMBERS and column.limit and abs(float(self.value)) >= column.limit
        ):
            yield "its value is too large for the column"


class HashOptions(KeyedOptions, frozen=True):
    length: int = Field(default=32, ge=8, le=32, description="In hexadecimal digits. From 20, it is one-to-one.")

    def traits(self) -> dict[str, Any]:
        return {"one_to_one": self.length >= 20, "is_sparse": self.length >= 20}

    def incompatibilities(self, column: ColumnType) -> Iterator[str]:
        if column.max_length and column.max_length < self.length:
            yield f"the column holds only {column.max_length} characters. Lower its length"


def mask_hash(values: pl.Series, options: HashOptions, context: Context) -> pl.Series:
    return context.key.hex_digest(values).str.head(options.length)


CONSTANT = Technique(
    name="constant",
    summary="Gives every row the same value.",
    reveals="Only which rows had a value.",
    example="Ida Quill",
    example_options={"value": "withheld"},
    residue=Residue.NOTHING,
    accepts=frozenset(ColumnKind),
    options=ConstantOptions,
    sets_length=True,
    trims=False,
    unchanged_pattern="",
    mask=lambda values, options, context: pl.repeat(options.value, len(values), dtype=pl.String, eager=True),
)
HASH = Technique(
    name="hash",
    summary="Gives a code that only the masking key can reproduce.",
    reveals="Nothing of the value's form.",
    example="ida.quill@northmail.test",
    accepts=TEXT_ONLY,
    options=HashOptions,
    one_to_one=True,
    sets_length=True,
    trims=False,
    mask=mask_hash,
)
