"""Masks the samples with a draft, as a run would, and says which columns the run would fail on."""

import json
import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import chain

import polars as pl

from connections.catalogue import Column, Table, TableCheck
from connections.names import Place
from connections.stores.reading import Reader
from governance.errors import Refusal
from masking.context import Resources
from masking.info_types import InfoType
from masking.keys import KEY_BYTES, KeyMaterial
from masking.known.index import KnownValues
from rules.applying.batch import Batch, MaskingContext
from rules.applying.known_values import KnownSource, learn, learn_pools
from rules.applying.leaks import LeakSearch
from rules.applying.pooling import in_pools
from rules.discovery.sampling import TableSample
from rules.discovery.screening import tables_in_doubt
from rules.treatment import TreatedTable, Treatment

_MOST_ROWS_READ = 2_000_000
_KEYS_TRIED = 3
_POOL_BYTES = 16 * 2**20


@dataclass(frozen=True)
class RehearsalFailure:
    """This is a column on which a run would fail, because it leaks a value or breaks a check."""

    place: Place
    leaked: InfoType | None = None
    check: TableCheck | None = None
    """If neither `leaked` nor `check` is set, the rule cannot mask the column's values."""


@dataclass(frozen=True)
class _Decoded:
    """This stands in for a reader's decoding, since a sample's cells are decoded already."""

    source: Reader

    def decode(self, cells: pl.Series, column: Column) -> pl.Series:
        return cells

    def code_page(self, table: Table, column: Column) -> str:
        return self.source.code_page(table, column)


class Rehearsal:
    def __init__(self, reader: Reader, samples: Mapping[str, TableSample], tick: Callable[[], None]) -> None:
        self._reader = reader
        self._samples = samples
        self._tick = tick
        self._key = KeyMaterial(secrets.token_bytes(KEY_BYTES))
        self.known = KnownValues()
        self._learnt: dict[str, TreatedTable] = {}
        self._passed: dict[str, TreatedTable] = {}

    def learn(self, tables: Sequence[TreatedTable]) -> None:
        """Add the values that these rules replace to the known ones. A large table is read again, beyond its sample."""
        changed = [treated for treated in KnownSource(tables).tables if self._learnt.get(treated.name) != treated]
        count = len(self.known)
        try:
            self._learn(changed)
        except Refusal:  # the rehearsal itself meets the same fault, and names its column
            for treated in changed:
                with suppress(Refusal):
                    learn(self.known, self._batch(treated, self._key))
                    self._learn([treated])
        self._learnt |= {treated.name: treated for treated in changed}
        if len(self.known) > count:
            self._passed.clear()

    def _learn(self, tables: Sequence[TreatedTable]) -> None:
        """Read the tables that are new and have rows beyond their samples. For the others, the samples will do."""
        estimates = self._reader.catalogue.row_estimates
        unread = {t.name: t for t in tables if t.name not in self._learnt and not self._samples[t.name].is_whole}
        sampled = [t for t in tables if t.name not in unread or estimates.get(t.name, 0) > _MOST_ROWS_READ]
        # A source may refuse to read on while a read is left open.
        with closing(KnownSource(unread.values()).read(self._reader, self._key, self._tick, _MOST_ROWS_READ)) as read:
            learn_pools(self.known, in_pools(chain(self._batches(sampled), read), Batch.size, _POOL_BYTES))

    def faults(self, tables: Sequence[TreatedTable]) -> list[RehearsalFailure]:
        waiting = [treated for treated in tables if not treated.empty and self._passed.get(treated.name) != treated]
        batches = self._batches(map(_known_only, waiting))
        filled = [batch for batch in batches if any(map(len, batch.cells.values()))]
        doubtful = tables_in_doubt(filled, self._samples, self._context(self._key), self._tick)
        found = list[RehearsalFailure]()
        for treated in (batch.treated for batch in filled):
            self._tick()
            found += self._faults_of(treated) if treated.name in doubtful else self._faults_in_checks(treated)
        failed = {fault.place.table for fault in found}
        self._passed |= {treated.name: treated for treated in waiting if treated.name not in failed}
        return found

    def _context(self, key: KeyMaterial) -> MaskingContext:
        return MaskingContext(key, Resources(known_values=lambda texts: self.known))

    def _batches(self, tables: Iterable[TreatedTable]) -> Iterator[Batch]:
        for treated in tables:
            self._tick()
            yield self._batch(treated, self._key)

    def _batch(self, treated: TreatedTable, key: KeyMaterial) -> Batch:
        return Batch(treated, self._samples[treated.name].columns, _Decoded(self._reader), self._context(key))

    def _faults_of(self, treated: TreatedTable) -> Iterator[RehearsalFailure]:
        batch = self._batch(treated, self._key)
        unmasked = [column.name for column, how in treated.columns if how.masks and not _is_masked(batch, column.name)]
        yield from (RehearsalFailure(Place(treated.name, name)) for name in unmasked)
        if unmasked:
            return
        search = LeakSearch(lambda texts: self.known)
        with suppress(Refusal):  # cells past the reader's limits were taken for opaque already
            search.observe(batch)
        yield from (RehearsalFailure(hit.place, hit.info_type) for hit in search.hits() if isinstance(hit.place, Place))
        yield from self._faults_in_checks(treated)

    def _faults_in_checks(self, treated: TreatedTable) -> Iterator[RehearsalFailure]:
        for check in self._broken_checks(treated):
            masked = (name for name in check.columns if name in treated.treatments and treated.treatments[name].masks)
            yield from (RehearsalFailure(Place(treated.name, name), check=check) for name in masked)

    def _broken_checks(self, treated: TreatedTable) -> list[TableCheck]:
        """Return the checks that masking breaks.

        Several keys are tried, since a value near a bound fails under some.
        """
        masked = {name for name, how in treated.treatments.items() if how.masks}
        checks = [c for c in self._reader.catalogue.checks.get(treated.name, ()) if masked.intersection(c.columns)]
        names = {name for check in checks for name in check.columns if name in treated.treatments}
        for attempt in range(_KEYS_TRIED if checks else 0):
            batch = self._batch(treated, self._key.derive(str(attempt)))
            if broken := self._reader.broken_checks(treated.table, {name: batch.masked(name) for name in names}):
                anyway = self._reader.broken_checks(treated.table, {name: batch.original(name) for name in names})
                return [check for check in broken if check not in anyway]
        return []


def _is_masked(batch: Batch, name: str) -> bool:
    try:
        stats = batch.stats(name)
    except Refusal:
        return False
    return stats.missed <= 0.01 * stats.filled


def _known_only(treated: TreatedTable) -> TreatedTable:
    """Return the table with `redact` limited to known values. The detectors are slow, and can only remove more."""
    treatments = {}
    for name, how in treated.treatments.items():
        options = json.dumps(how.options)
        narrowed = options.replace('"scope": "prose"', '"scope": "known"')
        narrowed = narrowed.replace('"scope": "patterns"', '"scope": "known"')
        if narrowed == options:
            treatments[name] = how
        else:
            treatments[name] = Treatment(**how.model_dump() | {"options": json.loads(narrowed)})
    return treated.model_copy(update={"treatments": treatments})
