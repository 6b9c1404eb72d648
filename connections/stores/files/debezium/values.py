"""How values are spelt in maskgov's own trails."""

import polars as pl

from connections.catalogue import Column
from connections.stores.files.formats.base import without_last_zeros
from connections.stores.files.formats.json_text import json_of
from connections.stores.portable import Family, Portable
from masking.columns import ColumnKind


def to_json(values: pl.Series, column: Column) -> pl.Series:
    family = Portable.of(column).family
    if family == Family.BINARY:
        values = Portable(family).fit(values).str.slice(2).str.decode("hex").bin.encode("base64")
    elif family in (Family.TIMESTAMP, Family.INSTANT):
        values = values.str.replace("^([0-9-]{10}) ", "${1}T").str.replace(r"\+00$", "Z")
    # As in Debezium, JSON is a string: so its own null is not NULL.
    return json_of(values, column.model_copy(update={"kind": ColumnKind.TEXT}) if family == Family.JSON else column)


def from_json(cells: pl.Series, column: Column) -> pl.Series:
    family = Portable.of(column).family
    if family == Family.BINARY:
        return "\\x" + cells.str.decode("base64").bin.encode("hex")
    if family in (Family.TIMESTAMP, Family.INSTANT):
        return cells.str.replace("^([0-9-]{10})T", "${1} ").str.replace("Z$", "+00")
    return without_last_zeros(cells) if family == Family.DECIMAL else cells
