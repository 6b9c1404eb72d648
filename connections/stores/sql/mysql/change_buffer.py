"""Collects the followed tables' rows, and the cascades that they set off."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from connections.catalogue import Table
from connections.stores.cdc.changes import Cascade, CascadingKey, Changes, Operation, SchemaChanged, onward
from connections.stores.sql.mysql.images import RowLayout, no_rows
from connections.stores.sql.mysql.values import Cells, Decoding


@dataclass(frozen=True)
class FollowedTables:
    database: str
    tables: dict[str, Table]
    copied: frozenset[str]
    """The other tables are only watched."""
    decodings: dict[str, dict[str, Decoding]]
    references: Sequence[CascadingKey]
    fold: Callable[[str], str]
    """This gives one spelling to the names that the server takes for the same."""

    def reached(self, references: Iterable[CascadingKey]) -> set[str]:
        return {other.child for one in references for other in onward(self.references, one)} & self.copied

    def can_trace(self, reference: CascadingKey) -> bool:
        return all(
            one.is_exact and one.parent in self.copied and one.child in self.copied
            for one in onward(self.references, reference)
        )


@dataclass
class _PendingRows:
    operations: list[Operation] = field(default_factory=list)
    order: list[int] = field(default_factory=list)
    before: Cells = field(default_factory=list)
    after: Cells = field(default_factory=list)


class ChangeBuffer:
    def __init__(self, followed: FollowedTables) -> None:
        self._followed = followed
        self._traceable = set(filter(followed.can_trace, followed.references))
        self.layouts: dict[str, RowLayout] = {}
        self._tables = defaultdict[str, _PendingRows](_PendingRows)
        self._parents = defaultdict[tuple[CascadingKey, Operation], _PendingRows](_PendingRows)
        self.count = self.size = 0

    def describe(self, name: str, description: bytes) -> None:
        if name not in self.layouts:
            self.layouts[name] = RowLayout(self._followed.tables[name], description, self._followed.decodings[name])
        elif self.layouts[name].description != description:
            raise SchemaChanged(name)

    def add(
        self, name: str, operation: Operation, bitmaps: Sequence[bytes], data: bytes, acting: Iterable[CascadingKey]
    ) -> None:
        layout = self.layouts[name]
        rows = self._tables[name]
        old = Cells()
        new = Cells()
        count = layout.read(
            data, list(zip(bitmaps, [new] if operation == Operation.INSERT else [old, new], strict=False))
        )
        for reference in acting:
            self._cascade(reference, operation, layout.names, old, new)
        rows.before += old
        rows.after += new
        self.note(name, operation, count)
        self.size += len(data)

    def note(self, name: str, operation: Operation, count: int = 1) -> None:
        rows = self._tables[name]
        rows.operations += [operation] * count
        rows.order += range(self.count, self.count + count)
        self.count += count

    def _cascade(self, reference: CascadingKey, operation: Operation, names: list[str], old: Cells, new: Cells) -> None:
        is_stored = set(reference.parent_columns) <= set(names)
        places = [names.index(name) for name in (reference.parent_columns if is_stored else names)]
        for number, start in enumerate(range(0, len(old), len(names))):
            key = [old[start + at] for at in places]
            new_key = [new[start + at] for at in places if new]
            if key != new_key and (None not in key or not is_stored):
                if reference not in self._traceable:
                    raise SchemaChanged(*self._followed.reached([reference]))
                parents = self._parents[reference, operation]
                parents.order.append(self.count + number)
                parents.before += key
                parents.after += new_key

    def drain(self) -> tuple[list[Changes], list[Cascade]]:
        changes = []
        cascades = []
        for name, rows in self._tables.items():
            table = self._followed.tables[name]
            layout = self.layouts.get(name)
            before, after = (
                layout.frame(cells, layout.names) if layout else no_rows(table) for cells in (rows.before, rows.after)
            )
            changes.append(Changes(table, rows.operations, before, after, order=rows.order))
        for (reference, operation), parents in self._parents.items():
            frame = self.layouts[reference.parent].frame
            names = reference.parent_columns
            new = frame(parents.after, names) if operation == Operation.UPDATE else None
            cascades.append(Cascade(reference, parents.order, frame(parents.before, names), new))
        self._tables.clear()
        self._parents.clear()
        self.count = self.size = 0
        return changes, cascades
