"""Gives a preview the known values of a sample of the source, and finds the cells that would stop a run."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress

import polars as pl

from connections.catalogue import Selection
from connections.models import Connection
from connections.names import Place
from connections.opening import read_source
from connections.stores.reading import Reader
from governance.errors import Refusal
from masking.distinctive import name_parts
from masking.info_types import InfoType
from masking.known.index import KnownValues
from masking.known.selection import REPORTED_AS
from masking.own_names import rows_with_own_name
from rules.applying.batch import Batch
from rules.applying.known_values import KnownSource, learn
from rules.applying.leaks import Hit, LeakSearch
from rules.treatment import TreatedTable

MOST_ROWS = 5_000
SECONDS = 3.0


class _OutOfTime(Exception):
    """The time for sampling is up, and the preview goes on with the values that it has."""


class SampledValues:
    """Holds a sample of the source's known values. It reads them only once a previewed text could contain one."""

    def __init__(self, source: Connection, tables: Sequence[TreatedTable], shown: Batch) -> None:
        self._source = source
        self._shown = shown
        self._known = KnownSource(sorted(tables, key=_identifying_columns, reverse=True))
        self._values: KnownValues | None = None
        self.with_uuids = self._known.may_be_uuids
        self.is_partial = False

    def for_texts(self, texts: pl.Series) -> KnownValues | None:
        if self._values is None and self._known.could_match(texts):
            self._values = KnownValues()
            learn(self._values, self._shown)
            names = {treated.name for treated in self._known.tables}
            self.is_partial = True
            # A fault in another table is the plan's to report.
            with suppress(_OutOfTime, Refusal), read_source(self._source, Selection.only(names)) as reader:
                self.is_partial = self._gather(reader, self._values)
        return self._values

    def _gather(self, reader: Reader, values: KnownValues) -> bool:
        """Return whether any rows were left out."""
        deadline = time.monotonic() + SECONDS

        def tick() -> None:
            if time.monotonic() > deadline:
                raise _OutOfTime

        present = {table.name: table.columns for table in reader.catalogue.tables}
        tables = [treated for treated in self._known.tables if present.get(treated.name) == treated.table.columns]
        KnownSource(tables, values).gather(reader, self._shown.key, tick, most_rows=MOST_ROWS)
        is_sampled = any(rows > MOST_ROWS for rows in reader.catalogue.row_estimates.values())
        return is_sampled or len(tables) < len(self._known.tables)


def _identifying_columns(treated: TreatedTable) -> int:
    return sum(how.masks and how.info_type in REPORTED_AS for how in treated.treatments.values())


def leaks_in(batch: Batch, values: SampledValues) -> dict[tuple[str, int], list[Hit]]:
    """Return, by column and row, what the leak scan finds and the column's rule does not allow."""
    whole = LeakSearch(values.for_texts, with_uuids=values.with_uuids)
    whole.observe(batch)
    by_column = defaultdict(list)
    for hit in whole.hits():
        if isinstance(hit.place, Place) and hit.info_type not in batch.treated.treatments[hit.place.column].allow:
            by_column[hit.place.column].append(hit)
    found: dict[tuple[str, int], list[Hit]] = defaultdict(list)
    for name, hits in by_column.items():
        for row, text in _texts_left(batch, name):
            search = LeakSearch(values.for_texts, with_uuids=values.with_uuids)
            search.search(name, text)
            causes = {(hit.info_type, hit.origin) for hit in search.hits()}
            for hit in hits:
                is_here = (hit.info_type, hit.origin) in causes or _has_own_name(batch, row, text, hit)
                if is_here and hit not in found[name, row]:
                    found[name, row].append(hit)
    return found


def _texts_left(batch: Batch, name: str) -> Iterator[tuple[int, pl.Series]]:
    """Yield each row with what its rule leaves of the cell."""
    if not batch.treated.treatments[name].masks:
        texts = batch.text(name)
        yield from ((row, texts.slice(row, 1)) for row in range(len(texts)) if texts[row])
        return
    by_row = defaultdict(list)
    for rows, texts in batch.stats(name).unreplaced:
        for row, text in zip(rows, texts, strict=True):
            by_row[int(row)].append(text)
    yield from ((row, pl.Series(texts, dtype=pl.String)) for row, texts in by_row.items())


def _has_own_name(batch: Batch, row: int, texts: pl.Series, hit: Hit) -> bool:
    """Return whether the texts contain their own row's name. The hit's origin lists the columns that hold it."""
    columns = [name for name in hit.origin.split(" and ") if name in batch.columns]
    if hit.info_type != InfoType.PERSON_NAME or not columns:
        return False
    parts = [part for name in columns for part in name_parts(batch.text(name).gather([row] * len(texts)))]
    return bool(rows_with_own_name(texts, parts))
