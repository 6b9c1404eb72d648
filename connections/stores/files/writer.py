"""Writes any source's tables as files, which are published together."""

import gzip
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from typing import cast

import polars as pl

from connections.catalogue import Column, Table
from connections.names import Place
from connections.stores.base import Receipt, Writer, positional
from connections.stores.files.formats.base import File, is_gzip
from connections.stores.files.places.base import Staging, Stream, explaining
from connections.stores.files.targets import Target, Targets
from connections.stores.portable import Misfit
from governance.errors import Refusal


class FileWriter(Writer):
    def __init__(self, staging: Staging, targets: Targets) -> None:
        self._staging, self._targets, self.findings = staging, targets.by_table, targets.findings

    def passes(self, table: Table, column: Column) -> bool:
        target = self._targets[table.name]
        return target.is_native or column.name not in target.names

    def encode(self, values: pl.Series, originals: pl.Series, table: Table, column: Column) -> pl.Series:
        target = self._targets[table.name]
        if not (name := target.names.get(column.name)):
            return values
        try:
            return target.sink.encode(values, originals if target.is_native else None, column, name)
        except Misfit as misfit:
            raise Refusal(
                f"{Place(table.name, column.name)} has {misfit}. It does not fit {name} in {target.name}: "
                "change the rule, or the target's format."
            ) from None

    def load(self, table: Table, batches: Iterable[pl.DataFrame]) -> int:
        target, earlier_rows = self._targets[table.name], 0
        name = target.blueprint.file

        def earlier() -> Iterator[pl.DataFrame]:
            nonlocal earlier_rows
            for batch in target.earlier.batches(target.earlier.columns) if target.earlier else ():
                earlier_rows += batch.height
                yield batch

        with explaining(f"Writing {target.name}"):
            with self._create(name) as stream:
                target.sink.write(stream, chain(earlier(), _arranged(batches, table, target)))
            return target.sink.count(File(name, 0, partial(self._staging.open, name))) - earlier_rows

    @contextmanager
    def _create(self, name: str) -> Iterator[Stream]:
        with self._staging.create(name) as stream:
            if not is_gzip(name):
                yield stream
                return
            with gzip.GzipFile("", "wb", compresslevel=3, fileobj=stream, mtime=0) as packed:
                yield cast(Stream, packed)

    def receipt(self) -> Receipt:
        with explaining("Preparing to publish"):
            return self._staging.receipt()

    def publish(self) -> None:
        with explaining("Publishing"):
            self._staging.publish()

    def interrupt(self) -> None:
        """Writing a file never waits for long."""


def _arranged(batches: Iterable[pl.DataFrame], table: Table, target: Target) -> Iterator[pl.DataFrame]:
    places = {target.names.get(column.name): place for place, column in enumerate(table.stored_columns)}
    for batch in batches:
        nulls = pl.Series(dtype=pl.String).clear(batch.height)
        cells = (batch.to_series(places[name]) if name in places else nulls for name in target.blueprint.columns)
        yield positional(cells, batch.height)
