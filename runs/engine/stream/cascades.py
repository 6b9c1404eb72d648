"""Replays in the target the foreign-key cascades that the source's log leaves out, in order among the changes."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

import polars as pl

from connections.stores.cdc.changes import (
    Action,
    Cascade,
    CascadingKey,
    ChangeChunk,
    Changes,
    Keys,
    Listener,
    Operation,
    SchemaChanged,
    Sink,
    onward,
)
from connections.stores.reading import positional
from rules.applying.batch import MaskingContext
from rules.treatment import TreatedTable
from runs.engine.masker import Masker
from runs.plan import Plan

_END = 2**62
_LABELS = {"follows", "info_type", "allow", "reason"}


class _PendingChanges:
    """This hands out one table's changes in order, up to a given position each time."""

    def __init__(self, changes: Changes) -> None:
        self._changes = changes
        self._taken = 0
        self._olds, self._news = (
            [0, *accumulate(operation in (Operation.UPDATE, other) for operation in changes.operations)]
            for other in (Operation.DELETE, Operation.INSERT)
        )

    def up_to(self, order: int) -> Iterator[Changes]:
        changes = self._changes
        start = self._taken
        self._taken = stop = bisect_right(changes.order, order)
        if start < stop:
            before = changes.before[self._olds[start] : self._olds[stop]]
            after = changes.after[self._news[start] : self._news[stop]]
            yield Changes(changes.table, changes.operations[start:stop], before, after, order=changes.order[start:stop])


@dataclass
class CascadeReplay:
    """This applies a chunk of changes together with its cascades.

    Where the masked rows cannot show which of them a cascade reached, their tables are copied again.
    """

    plan: Plan
    masking_context: MaskingContext
    listener: Listener
    sink: Sink
    keys: Keys
    chunk: ChangeChunk

    def apply(self, tick: Callable[[], None]) -> None:
        chunk = self.chunk
        self._tables = {treated.name: treated for treated in self.plan.tables}
        cascades = [*map(self._masked, chunk.cascades)]
        reached = {other.child for one in cascades for other in onward(chunk.references, one.reference)}
        ordered = [changes for changes in chunk.changes if changes.table.name in reached]
        self.sink.apply(replace(chunk, changes=[c for c in chunk.changes if c.table.name not in reached]), self.keys)
        pending = [*map(_PendingChanges, ordered)]

        def catch_up(order: int) -> None:
            self.sink.apply(replace(chunk, changes=[c for rest in pending for c in rest.up_to(order)]), self.keys)

        for order, rows in self._steps(cascades, ordered):
            tick()
            catch_up(order)
            for number, some in rows.items():
                one = cascades[number]
                self._follow(one.reference, one.old[some], None if one.new is None else one.new[some])
        catch_up(_END)

    def _steps(
        self, cascades: Sequence[Cascade], ordered: Sequence[Changes]
    ) -> Iterator[tuple[int, dict[int, list[int]]]]:
        """Yield the cascades' rows in groups that can be applied at once, each with its position among the changes.

        Deletions form one group, unless a change between them could add or remove a row that they reach.
        """
        barriers = sorted(
            order
            for changes in ordered
            for order, operation in zip(changes.order, changes.operations, strict=True)
            if operation != Operation.DELETE or not self.keys[changes.table.name]
        )
        references = self.chunk.references
        triggers_updates = any(
            one.on_delete == Action.SET_NULL and _is_triggered(other, one) for one in references for other in references
        )
        rows: dict[int, list[int]] = {}
        last = 0
        last_group = None
        for order, number, row in sorted(
            (order, number, row) for number, one in enumerate(cascades) for row, order in enumerate(one.order)
        ):
            group = (
                bisect_right(barriers, order),
                order if triggers_updates or cascades[number].new is not None else None,
            )
            if rows and group != last_group:
                yield last, rows
                rows = {}
            rows.setdefault(number, []).append(row)
            last = order
            last_group = group
        yield last, rows

    def _masked(self, cascade: Cascade) -> Cascade:
        reference = cascade.reference
        self._check(reference)
        treated = self._tables[reference.child]
        masker = Masker(treated, self.masking_context, self.listener, self.sink)
        names = [column.name for column in treated.table.stored_columns]

        def masked(keys: pl.DataFrame) -> pl.DataFrame:
            given = dict(zip(reference.columns, keys, strict=True))
            nothing = keys[:, 0].clear(keys.height)
            whole = masker.mask_only(positional((given.get(n, nothing) for n in names), keys.height), given)
            return positional((whole[:, names.index(name)] for name in given), keys.height)

        return replace(cascade, old=masked(cascade.old), new=None if cascade.new is None else masked(cascade.new))

    def _check(self, reference: CascadingKey) -> None:
        """Raise `SchemaChanged` unless both ends are masked alike, one to one, and by their own values alone."""
        child, parent = (self._tables[name].treatments for name in (reference.child, reference.parent))
        for ours, theirs in zip(reference.columns, reference.parent_columns, strict=True):
            how = child[ours]
            is_plain = how.declaration.one_to_one and not how.subject and not how.columns_read
            if not is_plain or how.model_dump(exclude=_LABELS) != parent[theirs].model_dump(exclude=_LABELS):
                raise self._schema_changed(reference)

    def _schema_changed(self, reference: CascadingKey) -> SchemaChanged:
        return SchemaChanged(*(other.child for other in onward(self.chunk.references, reference)))

    def _follow(self, reference: CascadingKey, old: pl.DataFrame, new: pl.DataFrame | None) -> None:
        treated = self._tables[reference.child]
        columns = reference.columns
        if (reference.on_delete if new is None else reference.on_update) == Action.SET_NULL:
            new = old.clear(1)
        if new is not None and _is_read(treated, columns):
            raise self._schema_changed(reference)
        further = [
            (other, self.sink.find(treated.table, columns, old, other.parent_columns).drop_nulls())
            for other in self.chunk.references
            if other.parent == reference.child
            if (other.on_delete if new is None else _is_triggered(other, reference))
        ]
        self.sink.overwrite(treated.table, columns, old, new)
        given = {} if new is None else dict(zip(columns, new, strict=True))
        for other, keys in further:
            if keys.height:
                self._check(other)
            if keys.height and new is None:
                self._follow(other, keys, None)
            for key in keys.iter_slices(1) if given else ():
                new_key = positional((given.get(n, cell) for n, cell in zip(other.parent_columns, key, strict=True)), 1)
                if new_key.rows() != key.rows():
                    self._follow(other, key, new_key)


def _is_triggered(reference: CascadingKey, first: CascadingKey) -> bool:
    """Tell whether `reference` cascades an update when `first` changes its child's columns."""
    return bool(
        reference.parent == first.child and reference.on_update and {*reference.parent_columns} & {*first.columns}
    )


def _is_read(treated: TreatedTable, names: Sequence[str]) -> bool:
    """Tell whether another column's rule reads one of these columns.

    A rule that finds values in text reads all the masked columns of its row.
    """
    is_masked = any(treated.treatments[name].masks for name in names)
    return any(
        {*how.subject, *how.columns_read.values()} & {*names}
        or (is_masked and any(step.declaration.finds for step in how.walk()))
        for _, how in treated.columns
    )
