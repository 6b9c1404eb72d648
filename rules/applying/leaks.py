"""Searches what a plan leaves of each batch for the values that it replaces anywhere."""

import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from math import sqrt
from typing import NamedTuple

import polars as pl

from connections.catalogue import Column
from connections.names import Place
from governance.errors import Refusal
from masking.columns import ColumnKind
from masking.distinctive import name_parts
from masking.documents.decoding import decodings_of
from masking.documents.reader import pieces_of
from masking.info_types import InfoType
from masking.inspection.corpus import Corpus
from masking.known.index import KnownValues
from masking.known.origin import Rarity
from masking.known.search import find_known, searchable
from masking.own_names import rows_with_own_name
from rules.applying.batch import Batch, naming
from rules.applying.short_columns import BatchColumn, columns_of, joined_cells
from rules.treatment import TreatedTable, Treatment

_TEXTS = (ColumnKind.TEXT, ColumnKind.JSON, ColumnKind.DOCUMENT, ColumnKind.IP_ADDRESS)
_SHORTEST_TEXT = 3
_SHORTEST_NUMBER = 9
_FULL_NAMES = 100_000_000
"""Two strangers are taken to share a common full name once in so many times."""
_NAMES = -1
_SURE = 0
_MOST_COUNTED = 10_000
_SPLIT_INTO = 8


class Hit(NamedTuple):
    place: Place | str
    """The place is a column, or the name of something in the schema."""
    info_type: InfoType
    origin: str
    values: int


@dataclass
class _Tally:
    """Counts one place's matches by group. A group is `_SURE`, `_NAMES`, or the length of a bare number."""

    matched: dict[tuple[int, InfoType, str], set[int]] = field(default_factory=lambda: defaultdict(set))
    expected: Counter[int] = field(default_factory=Counter)

    def beyond_chance(self) -> Counter[tuple[InfoType, str]]:
        """Count the matches that chance does not explain.

        Among a million order numbers, some will equal a customer's SSN.
        """
        totals = Counter[int]()
        for (group, _, _), hashes in self.matched.items():
            totals[group] += len(hashes)
        counts = Counter[tuple[InfoType, str]]()
        for (group, info_type, origin), hashes in self.matched.items():
            expected = self.expected[group]
            if expected < 0.01 or totals[group] > 1 + 3 * expected + 3 * sqrt(expected):
                counts[info_type, origin] += len(hashes)
        return counts


def is_text(column: Column) -> bool:
    return column.kind in _TEXTS or column.is_binary or column.is_array


def is_searched(column: Column, treatment: Treatment, *, with_uuids: bool = True) -> bool:
    """Return whether anything that the rule leaves of the column could be a distinctive value."""
    if treatment.masks:
        return any(step.declaration.is_scanned or step.declaration.has_parts for step in treatment.walk())
    if column.kind in (ColumnKind.INTEGER, ColumnKind.DECIMAL) and not column.is_array:
        return column.limit is None or column.limit > 10 ** (_SHORTEST_NUMBER - 1)
    if is_text(column):
        return (column.max_length or _SHORTEST_TEXT) >= _SHORTEST_TEXT
    return with_uuids and column.kind == ColumnKind.UUID


def kept_texts(batch: Batch, column: Column) -> pl.Series:
    """Return the distinct values of a kept column that are long enough to matter."""
    return _distinct_texts(batch, column, batch.cells[column.name])


def _distinct_texts(batch: Batch, column: Column, cells: pl.Series) -> pl.Series:
    shortest = _SHORTEST_TEXT if is_text(column) else _SHORTEST_NUMBER
    if not (cells.str.len_bytes() >= shortest).any():
        return pl.Series(dtype=pl.String)
    distinct = cells.unique()
    values = batch.decode(distinct, column.name)
    if values is not distinct:  # two cells may spell one value
        values = values.unique()
    return values.filter(values.str.len_bytes() >= shortest)


def _texts_left(columns: Sequence[BatchColumn]) -> Iterator[pl.Series]:
    """Yield the distinct texts that the rules leave of these columns."""
    kept = defaultdict(list)
    for one in columns:
        if one.treatment.masks:
            parts = [texts.unique().alias("") for _, texts in one.batch.stats(one.column.name).unreplaced]
            yield pl.concat([pl.Series(dtype=pl.String), *parts], rechunk=True)
        else:
            kept[one.type_key].append(one)
    for alike in kept.values():
        yield _distinct_texts(alike[0].batch, alike[0].column, joined_cells(alike))


class LeakSearch:
    """Searches masked batches for known values and counts the matches. Several threads may share one."""

    def __init__(self, known_values: Callable[[pl.Series], KnownValues | None], *, with_uuids: bool = True) -> None:
        self._known_values = known_values
        self._with_uuids = with_uuids
        self._lock = threading.Lock()
        self._tallies: dict[Place | str, _Tally] = defaultdict(_Tally)
        self._own_names = Counter[tuple[Place, str]]()
        self.cells = 0
        self.unread: set[Place] = set()
        """These columns hold bytes in which only stray text could be read."""

    def observe(self, *batches: Batch, whole_tables: Collection[str] = ()) -> None:
        """Search the batches. `whole_tables` names the tables that have no other batch."""
        short = []
        for batch in batches:
            columns = [one for one in columns_of([batch]) if self._is_searched(one)]
            self._look_for_own_names(batch, columns)
            for one in columns:
                if one.is_short:
                    short.append(one)
                else:
                    self._search_columns([one], whole_tables)
            with self._lock:
                self.cells += sum(len(one.cells) for one in columns)
        self._search_columns(short, whole_tables)

    def _is_searched(self, one: BatchColumn) -> bool:
        return is_searched(one.column, one.treatment, with_uuids=self._with_uuids)

    def _look_for_own_names(self, batch: Batch, columns: list[BatchColumn]) -> None:
        with_names = name_columns(batch.treated)
        # A name's own rule may leave part of it, which the approver is told.
        columns = [one for one in columns if is_text(one.column) and not _masks_names(one.treatment)]
        if not (with_names and columns):
            return
        names = [part for name in with_names for part in name_parts(batch.text(name))]
        for one in columns:
            name = one.column.name
            named = 0
            if one.treatment.masks:
                for rows, texts in batch.stats(name).unreplaced:
                    named += rows_with_own_name(texts, [part.gather(rows) for part in names])
            elif (one.cells.str.len_bytes() >= _SHORTEST_TEXT).any():
                named = rows_with_own_name(batch.text(name), names)
            if named:
                with self._lock:
                    self._own_names[one.place, " and ".join(with_names)] += named

    def _search_columns(self, columns: list[BatchColumn], whole_tables: Collection[str]) -> None:
        """Search the columns together. Only where that finds something are they told apart."""
        if len(columns) == 1:
            for texts in _texts_left(columns):
                self.search(columns[0].place, texts)
        elif columns and not self._leave_no_trace(columns, whole_tables):
            size = -(-len(columns) // _SPLIT_INTO)
            for start in range(0, len(columns), size):
                self._search_columns(columns[start : start + size], whole_tables)

    def _leave_no_trace(self, columns: list[BatchColumn], whole_tables: Collection[str]) -> bool:
        """Tell whether searching each of these columns would note nothing that matters."""
        texts = pl.concat([pl.Series(dtype=pl.String), *_texts_left(columns)]).unique()
        place = columns[0].place
        trial = LeakSearch(self._known_values, with_uuids=self._with_uuids)
        with suppress(Refusal):  # it will come again, with the right column's name
            trial.search(place, texts)
            tally = trial._tallies[place]
            # What chance would explain in this batch is weighed against the matches in a column's other batches.
            needs_chances = any(tally.expected.values()) and any(one.place.table not in whole_tables for one in columns)
            return not (tally.matched or trial.unread or needs_chances)
        return False

    def search(self, place: Place | str, texts: pl.Series) -> None:
        texts = texts.filter(searchable(texts, with_uuids=self._with_uuids))
        if texts.is_empty():
            return
        known = self._known_values(texts)
        if not known:  # bytes are still opened, to tell which cannot be read
            texts = texts.filter(texts.str.starts_with("\\x"))
        if texts.is_empty():
            return
        for rows in pieces_of(texts):
            with naming(place):
                for reading in decodings_of(texts.gather(rows)):
                    if known:
                        self._count(place, reading.texts, known)
                    if reading.opaque_cells and isinstance(place, Place):
                        self.unread.add(place)

    def _count(self, place: Place | str, texts: pl.Series, known: KnownValues) -> None:
        matches = find_known(Corpus(texts), known)
        groups = _grouped(matches.found) if len(matches.found) else []
        phrases = int(texts.str.contains(r"\pL[ ._-]\pL").sum()) if known.common_names else 0
        with self._lock:
            tally = self._tallies[place]
            tally.expected.update({**matches.chances, _NAMES: phrases * known.common_names / _FULL_NAMES})
            for kind, number, hashes in groups:
                origin = known.origins[number]
                matched = tally.matched[kind, origin.info_type, origin.column]
                if kind != _SURE or len(matched) < _MOST_COUNTED:
                    matched.update(hashes)

    def count_chance_matches(self) -> int:
        """Return how many matches of bare numbers and common names were no more than chance explains."""
        with self._lock:
            matched = sum(len(hashes) for tally in self._tallies.values() for hashes in tally.matched.values())
            return matched - sum(tally.beyond_chance().total() for tally in self._tallies.values())

    def hits(self) -> Iterator[Hit]:
        with self._lock:
            found = [Hit(place, InfoType.PERSON_NAME, origin, n) for (place, origin), n in self._own_names.items()]
            for place, tally in self._tallies.items():
                if tally.matched:
                    found += [Hit(place, *cause, count) for cause, count in tally.beyond_chance().items()]
        return iter(found)


def _grouped(found: pl.DataFrame) -> list[tuple[int, int, list[int]]]:
    """Return the hashes of the matches that count, by their group in a `_Tally` and their origin."""
    quote = pl.col("quote")
    digits = quote.str.count_matches("[0-9]")
    # Nobody groups an order number like a phone number.
    is_bare_number = ~quote.str.contains(r"\pL") & ((quote.str.count_matches("[0-9]+") < 3) | (digits < 9))
    is_bare_number &= pl.col("info_type") != InfoType.IP_ADDRESS.value
    group = (
        pl.when(pl.col("rarity") == Rarity.COMMON_NAME).then(_NAMES).when(is_bare_number).then(digits.cast(pl.Int32))
    )
    found = found.filter(pl.col("rarity") != Rarity.COMMON_LOGIN).with_columns(group=group.otherwise(_SURE))
    # The longest match stands for the shorter ones inside it.
    found = found.sort("start", "end", descending=[False, True])
    found = found.filter((pl.col("group") == _SURE) | (pl.col("end") > pl.col("end").cum_max().shift(fill_value=0)))
    return found.group_by("group", "origin").agg(pl.col("hash").unique()).rows()


def _masks_names(treatment: Treatment) -> bool:
    return treatment.masks and treatment.info_type == InfoType.PERSON_NAME


def name_columns(treated: TreatedTable) -> list[str]:
    return [
        column.name
        for column, treatment in treated.columns
        if _masks_names(treatment) and not treatment.declaration.has_parts and not column.is_array
    ]
