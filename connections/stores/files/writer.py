"""Writes any source's tables as files, which are published together."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from itertools import chain

import polars as pl

from connections.catalogue import Column, Table
from connections.names import Place
from connections.stores.files.formats.base import File, LeftOut, Opener
from connections.stores.files.places.base import Staging, explaining
from connections.stores.files.targets import TargetFile, TargetFiles
from connections.stores.portable import Misfit
from connections.stores.reading import positional
from connections.stores.writing import Receipt, Writer
from governance.errors import Refusal, refuse_if


@dataclass
class _Draft:
    closing: ExitStack
    open: Opener
    written: list[tuple[TargetFile, int]] = field(default_factory=list)


class FileWriter(Writer):
    def __init__(self, staging: Staging, targets: TargetFiles, closing: ExitStack) -> None:
        self._staging = staging
        self._targets = targets.by_table
        self.findings = targets.findings
        self._closing = closing
        self._drafts = dict[str, _Draft]()
        self._sheets = defaultdict(list)
        for target in self._targets.values():
            self._sheets[target.blueprint.file].append(target.blueprint.sheet)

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
        target = self._targets[table.name]
        rows = Counter[bool]()
        name = target.blueprint.file
        sheet = target.blueprint.sheet

        def counted(frames: Iterable[pl.DataFrame], *, is_new: bool) -> Iterator[pl.DataFrame]:
            for frame in frames:
                rows[is_new] += frame.height
                yield frame

        with explaining(f"Writing {target.name}"):
            draft = self._drafts.get(name) or self._begin(target)
            present = target.earlier.batches(target.earlier.columns, LeftOut()) if target.earlier else ()
            earlier = counted(present, is_new=False)
            with draft.open(sheet) as stream:
                target.sink.write(stream, chain(earlier, counted(_arranged(batches, table, target), is_new=True)))
            if len(draft.written) + 1 < len(self._sheets[name]):  # a workbook can be read back only when it is whole
                draft.written.append((target, rows.total()))
                return rows[True]
            draft.closing.close()
            file = File(name, 0, partial(self._staging.open, name))
            refuse_if(
                f"{t.name} does not hold the rows that were written."
                for t, n in draft.written
                if t.sink.count(file) != n
            )
            return target.sink.count(file) - rows[False]

    def _begin(self, target: TargetFile) -> _Draft:
        name = target.blueprint.file
        closing = self._closing.enter_context(ExitStack())
        stream = closing.enter_context(self._staging.create(name))
        opener = closing.enter_context(target.format.packing(stream, name, self._sheets[name]))
        return self._drafts.setdefault(name, _Draft(closing, opener))

    def formulas(self) -> str:
        counts = {target.name: target.sink.formulas for target in self._targets.values()}
        said = " ".join(f"{name}: {count:,}." for name, count in counts.items() if count)
        return said and f"Cells that a spreadsheet would run as formulas were written as they are. {said}"

    def receipt(self) -> Receipt:
        with explaining("Preparing to publish"):
            return self._staging.receipt()

    def publish(self) -> None:
        with explaining("Publishing"):
            self._staging.publish()

    def interrupt(self) -> None:
        """Writing a file never waits for long."""


def _arranged(batches: Iterable[pl.DataFrame], table: Table, target: TargetFile) -> Iterator[pl.DataFrame]:
    places = {target.names.get(column.name): place for place, column in enumerate(table.stored_columns)}
    for batch in batches:
        nulls = pl.Series(dtype=pl.String).clear(batch.height)
        cells = (batch.to_series(places[name]) if name in places else nulls for name in target.blueprint.columns)
        yield positional(cells, batch.height)
