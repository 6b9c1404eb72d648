"""Holds the sampled values that may be another table's keys, and looks them up there."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from connections.catalogue import Column, Table
from connections.names import Place
from connections.stores.reading import Reader, RowSample, TableScan
from masking.arrays import Array, evaluate
from rules.applying.pooling import pooled
from rules.discovery.link_names import NameMatch
from rules.discovery.link_pairs import ColumnPair

_MOST_VALUES = 200
_MOST_KEYS = 5_000_000
_MOST_GROUPS = 500
_DISTINCTIVE_LENGTH = 12
LEAST_SHARE = 0.8
_LONGEST_CODE = 64
_SEPARATOR = re.compile("[ @:/,]")
NUMBER = r"^-?[0-9]+$"
_NO_PARENT = ["0", "-1", "00000000-0000-0000-0000-000000000000"]


@dataclass(eq=False)
class Candidate:
    """This holds the values of a column, or of some of its rows, which may be another table's keys."""

    place: Place
    values: pl.Series
    selector: Column | None = None
    selected: str = ""
    """This is the selector's value in these rows, or the prefix of a typed reference."""
    name_matches: dict[Place, NameMatch] = field(default_factory=dict)
    may_guess: bool = False
    """If this is true, the name says that the column refers but not to what, so its values alone may decide."""
    shares: dict[Place, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.is_number = are_numbers(self.values)
        self.is_distinctive = are_distinctive(self.values)


class LookupBatch:
    """This joins the values of several candidates, so that they can be looked up in a key at once."""

    def __init__(self, candidates: Iterable[Candidate]) -> None:
        self.candidates = list(candidates)
        values, self._owners = pooled([found.values for found in self.candidates])
        self._hashes, self._positions = np.unique(values.hash().to_numpy(), return_inverse=True)

    def none_found(self) -> Array:
        return np.zeros(len(self._hashes), bool)

    def mark(self, is_found: Array, keys: Array) -> None:
        """Mark the values that are among these hashed keys. The time hardly grows with the candidates."""
        nearest = np.searchsorted(self._hashes, keys).clip(max=len(self._hashes) - 1)
        is_found[nearest[self._hashes[nearest] == keys]] = True

    def counts(self, is_found: Array) -> Array:
        """Return how many of each candidate's values are marked."""
        return np.bincount(self._owners[is_found[self._positions]])


def is_code(values: pl.Expr) -> pl.Expr:
    # A pattern that counted the characters would take five times as long.
    return values.str.contains(r"^[\w.-]+$") & (values.str.len_chars() <= _LONGEST_CODE)


def are_codes(values: pl.Series) -> bool:
    if not len(values):
        return True
    # The first value rules out most columns of text.
    return not _SEPARATOR.search(values[0]) and bool(evaluate(values, is_code(pl.first())).all())


def are_numbers(values: pl.Series) -> bool:
    return not len(values) or bool(values.str.contains(NUMBER).all())


def are_distinctive(values: pl.Series) -> bool:
    if not len(values) or len(values[0]) < _DISTINCTIVE_LENGTH:
        return False
    is_mixed = values.str.contains(r"\pL.*[0-9]|[0-9].*\pL") & (values.str.len_bytes() >= _DISTINCTIVE_LENGTH)
    return bool(is_mixed.all())


def distinct_ids(values: pl.Series) -> pl.Series:
    ids = [value for value in dict.fromkeys(values.to_list()) if value not in _NO_PARENT]
    return pl.Series(ids[:_MOST_VALUES], dtype=pl.String)


def groups_of(selectors: pl.Series, values: pl.Series) -> dict[str, pl.Series]:
    """Return the values beside each selector, where nearly all are codes."""
    rows = pl.DataFrame({"selector": selectors, "value": values}).drop_nulls()
    if rows.is_empty():
        return {}
    value = pl.col("value")
    groups = (
        rows.filter(~value.is_in(_NO_PARENT))
        .group_by("selector")
        .agg(
            codes=value.filter(is_code(value)).unique(maintain_order=True).head(_MOST_VALUES),
            share=is_code(value).mean(),
            rows=pl.len(),
        )
        .filter(pl.col("share") >= LEAST_SHARE)
        .sort("rows", "selector", descending=[True, False])
        .head(_MOST_GROUPS)
    )
    return {
        selector: pl.Series(codes, dtype=pl.String) for selector, codes in groups.select("selector", "codes").rows()
    }


def read_groups(reader: Reader, table: Table, pair: ColumnPair, tick: Callable[[], None]) -> dict[str, pl.Series]:
    """Read the values beside each selector.

    A sample of just two columns has rare keys that one of whole rows misses.
    """
    groups: dict[str, pl.Series] = {}
    for batch in reader.read(TableScan(table, [pair.selector, pair.column], RowSample())):
        tick()
        selectors = reader.decode(batch.to_series(0), pair.selector).str.strip_chars()
        values = reader.decode(batch.to_series(1), pair.column).str.strip_chars().replace("", None)
        found = groups_of(selectors, values)
        groups |= {selector: found[selector] for selector in list(found)[: _MOST_GROUPS - len(groups)]}
    return groups


def measure_shares(
    reader: Reader, table: Table, key: Place, wanted: list[LookupBatch], tick: Callable[[], None]
) -> None:
    """Tell each candidate what share of its sampled values the key has."""
    if not wanted:
        return
    column = next(column for column in table.columns if column.name == key.column)
    total = reader.catalogue.row_estimates.get(table.name, 0)
    is_too_large = total > _MOST_KEYS
    batches = reader.read(TableScan(table, [column], RowSample(most_bytes=2**30) if is_too_large else None))
    found = [some.none_found() for some in wanted]
    rows = 0
    for batch in batches:
        tick()
        present = reader.decode(batch.to_series(), column).str.strip_chars().hash().to_numpy()
        for some, is_found in zip(wanted, found, strict=True):
            some.mark(is_found, present)
        rows += batch.height
    read = min(rows / total, 1) if is_too_large and rows else 1
    for some, is_found in zip(wanted, found, strict=True):
        counts = some.counts(is_found)
        for number in np.flatnonzero(counts):
            candidate = some.candidates[number]
            candidate.shares[key] = min(counts[number] / len(candidate.values) / read, 1)
