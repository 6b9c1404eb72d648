"""Checks unique and foreign keys while rows pass, from hashes of their values."""

import secrets
from collections import defaultdict
from collections.abc import Set
from dataclasses import dataclass, field
from enum import Enum, auto

import numpy as np
import polars as pl
from numpy.typing import NDArray

from connections.catalogue import Column, Table
from connections.names import Place
from connections.stores.dumps.constraints import Constraints, ForeignConstraint, UniqueConstraint
from connections.stores.reading import Reader
from masking.columns import NUMBERS, ColumnKind

MOST_HASHES = 25_000_000
"""So many values of keys are held at once, in 200 MB."""
_BETWEEN_COLUMNS = "\0\x1f"
_NULL = "\0\x1e"
_LOOKED_UP_AT_ONCE = 2**20
Hashes = NDArray[np.uint64]
Key = UniqueConstraint | ForeignConstraint


class _Spelling(Enum):
    """Says how values are spelt before they are hashed, so that those which the database holds equal are equal."""

    CELL = auto()
    CANONICAL = auto()
    """The two ends of a foreign key may have different types."""
    LOOSE = auto()
    """Letter case, accents and trailing spaces are dropped too, as a collation may ignore them."""


@dataclass(eq=False)
class _KeyValues:
    columns: tuple[str, ...]
    spelling: _Spelling
    keeps_nulls: bool
    parts: list[Hashes] = field(default_factory=list)
    is_whole: bool = True
    waiting_keys: int = 0

    def in_order(self) -> Hashes:
        if len(self.parts) != 1:
            self.parts = [np.concatenate([np.empty(0, np.uint64), *self.parts])]
        self.parts[0].sort()
        return self.parts[0]


class KeyCheck:
    """A key is judged as soon as its tables have ended, and its hashes are then let go."""

    def __init__(self, constraints: Constraints, reader: Reader, masked: Set[Place]) -> None:
        """The caller adds to `masked` until a table's first batch."""
        self._reader = reader
        self._caseless = constraints.caseless
        self._masked = masked
        self._seed = secrets.randbits(64)  # so that two values with one hash do not fail a second run too
        self._columns = {Place(t.name, c.name): c for t in reader.catalogue.tables for c in t.stored_columns}
        self._values: dict[str, dict[object, _KeyValues]] = defaultdict(dict)
        self._waiting: dict[str, list[tuple[Key, list[_KeyValues]]]] = defaultdict(list)
        self._ended: set[str] = set()
        self._held = 0
        self.passed: list[Key] = []
        self.undecided: list[Key] = []
        self.too_large: list[Key] = []
        self.problems: list[str] = []
        for unique in constraints.unique:
            self._add_unique(unique)
        for foreign in constraints.foreign:
            self._add_foreign(foreign)

    def _add_unique(self, key: UniqueConstraint) -> None:
        if not self._stored(key.table, key.columns):
            self.undecided.append(key)
            return
        values = self._wanted(key.table, key.columns, _Spelling.CELL, keeps_nulls=not key.nulls_distinct)
        self._waiting[key.table].append((key, [values]))

    def _add_foreign(self, key: ForeignConstraint) -> None:
        ours = self._stored(key.table, key.columns)
        theirs = self._stored(key.parent, key.parent_columns)
        if not (ours and theirs and all(map(_are_spelt_alike, ours, theirs))):
            self.undecided.append(key)
            return
        is_loose = any(Place(key.parent, name) in self._caseless for name in key.parent_columns)
        spelling = _Spelling.LOOSE if is_loose else _Spelling.CANONICAL
        ends = [self._wanted(key.table, key.columns, spelling), self._wanted(key.parent, key.parent_columns, spelling)]
        for table in {key.table, key.parent}:
            self._waiting[table].append((key, ends))

    def _stored(self, table: str, names: tuple[str, ...]) -> list[Column]:
        """Return the columns, or none if one of them is computed by the database."""
        places = [Place(table, name) for name in names]
        return [self._columns[place] for place in places] if self._columns.keys() >= set(places) else []

    def _wanted(
        self, table: str, columns: tuple[str, ...], spelling: _Spelling, *, keeps_nulls: bool = False
    ) -> _KeyValues:
        described = (columns, spelling, keeps_nulls)
        values = self._values[table].setdefault(described, _KeyValues(*described))
        values.waiting_keys += 1
        return values

    def observe(self, table: Table, batch: pl.DataFrame) -> None:
        cells = dict(zip((column.name for column in table.stored_columns), batch.iter_columns(), strict=True))
        for values in self._values[table.name].values():
            if values.is_whole:
                texts = [self._spelt(Place(table.name, name), cells[name], values.spelling) for name in values.columns]
                hashes = _joined(texts, keeps_nulls=values.keeps_nulls).hash(self._seed).to_numpy(writable=True)
                values.parts.append(hashes)
                self._held += len(hashes)
        while self._held > MOST_HASHES:
            held = (values for by_table in self._values.values() for values in by_table.values())
            self._let_go(max(held, key=lambda values: sum(map(len, values.parts))))

    def _spelt(self, place: Place, cells: pl.Series, spelling: _Spelling) -> pl.Series:
        if spelling == _Spelling.CELL:
            # Kept values were unique in the source, whose index may have another collation than its column.
            return cells.str.to_lowercase() if place in self._caseless and place in self._masked else cells
        values = self._reader.decode(cells, self._columns[place])
        if spelling == _Spelling.CANONICAL:
            return values
        plain = values.str.normalize("NFKD").str.replace_all(r"\p{M}", "")
        return plain.str.to_uppercase().str.strip_chars_end(" ")

    def _let_go(self, values: _KeyValues) -> None:
        self._held -= sum(map(len, values.parts))
        values.parts = []
        values.is_whole = False

    def end(self, table: Table) -> None:
        self._ended.add(table.name)
        for key, ends in self._waiting.pop(table.name, ()):
            if isinstance(key, ForeignConstraint) and not {key.table, key.parent} <= self._ended:
                continue
            self._judge(key, ends)
            for values in ends:
                values.waiting_keys -= 1
                if not values.waiting_keys:
                    self._let_go(values)

    def _judge(self, key: Key, ends: list[_KeyValues]) -> None:
        if not all(values.is_whole for values in ends):
            self.too_large.append(key)
            return
        hashes = [values.in_order() for values in ends]
        broken = _orphans(*hashes) if isinstance(key, ForeignConstraint) else _duplicates(*hashes)
        if not broken:
            self.passed.append(key)
        elif not key.binds_all_rows:
            self.undecided.append(key)
        elif isinstance(key, ForeignConstraint):
            self.problems.append(
                f"Rows that break {key.name}, having no parent in {key.parent}: {broken:,}. "
                "Give both columns the same technique, and see that the source has the parents."
            )
        else:
            self.problems.append(
                f"Rows that break {key.name}, being duplicates: {broken:,}. Use a one-to-one technique, such as key."
            )


def _are_spelt_alike(ours: Column, theirs: Column) -> bool:
    """A date and a timestamp, say, can be equal in the database and never as text."""
    kinds = {ours.kind, theirs.kind}
    return ours.type == theirs.type or kinds <= NUMBERS | {ColumnKind.TEXT, ColumnKind.UUID}


def _joined(columns: list[pl.Series], *, keeps_nulls: bool) -> pl.Series:
    """Return one text for each row. A row with a NULL is left out, unless NULLs are kept."""
    if keeps_nulls:
        columns = [column.fill_null(_NULL) for column in columns]
    joined = columns[0]
    for column in columns[1:]:
        joined = joined + _BETWEEN_COLUMNS + column
    return joined.drop_nulls()


def _duplicates(hashes: Hashes) -> int:
    return int(np.count_nonzero(hashes[1:] == hashes[:-1]))


def _orphans(children: Hashes, parents: Hashes) -> int:
    if not len(parents):
        return len(children)
    orphans = 0
    for start in range(0, len(children), _LOOKED_UP_AT_ONCE):
        some = children[start : start + _LOOKED_UP_AT_ONCE]
        nearest = parents.take(np.searchsorted(parents, some), mode="clip")
        orphans += int(np.count_nonzero(nearest != some))
    return orphans
