"""Reduces a table's changes to deletes and inserts, which a database can apply in two statements."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from connections.stores.cdc.changes import Changes, Operation
from connections.stores.errors import NeedsResync


@dataclass(frozen=True)
class Compacted:
    is_emptied: bool
    deletes: pl.DataFrame
    """The keys of the rows to delete. An updated row is deleted and inserted, so that unique values can swap."""
    inserts: pl.DataFrame
    origins: list[int | None]
    """For each inserted row, the row of `deletes` that it updates."""
    carried_cells: dict[int, list[bool]]
    """By column, whether each inserted row takes its cell from the row that it updates."""


def key_places(changes: Changes, key: Sequence[str]) -> list[int]:
    names = [column.name for column in changes.table.stored_columns]
    return [names.index(name) for name in key or names]


def compact(changes: Changes, key: Sequence[str]) -> Compacted:
    places = key_places(changes, key)
    old_keys = changes.before[:, places].rows()
    new_keys = changes.after[:, places].rows()
    olds = iter(old_keys)
    news = enumerate(new_keys)
    is_emptied = False
    deletes = list[tuple[Any, ...]]()
    surviving: dict[tuple[Any, ...], list[int]] = {}
    origin_of: dict[int, int | None] = {}
    previous: dict[int, int | None] = {}
    deleted_at: dict[tuple[Any, ...], int] = {}

    def remove(row_key: tuple[Any, ...]) -> int:
        """Return the number of the delete. Where changes may repeat, a key gets only one, so that updates find it."""
        if not (changes.may_repeat and key and row_key in deleted_at):
            deleted_at[row_key] = len(deletes)
            deletes.append(row_key)
        return deleted_at[row_key]

    for operation in changes.operations:
        earlier = origin = None
        if operation == Operation.TRUNCATE:
            is_emptied = True
            deletes = []
            surviving = {}
            deleted_at = {}
            continue
        if operation != Operation.INSERT:
            old = next(olds)
            rows = surviving.get(old)
            earlier = rows.pop() if rows else None
            origin = remove(old) if earlier is None else origin_of[earlier]
        if operation != Operation.DELETE:
            row, new = next(news)
            origin_of[row] = origin
            previous[row] = earlier
            if changes.may_repeat and key:
                surviving[new] = []
                remove(new)
            surviving.setdefault(new, []).append(row)
    # By masked key, so that a row's place in the target does not tell when it came.
    kept = [row for _, rows in sorted(surviving.items(), key=lambda entry: str(entry[0])) for row in rows]
    inserts = changes.after[kept]
    carried_cells = {}
    for place, unsent in changes.unsent.items():
        holders: dict[int | None, int | None] = {}
        for row in unsent:
            holders[row] = holders.get(previous[row], previous[row])
        wanted = [holders.get(row, row) for row in kept]
        inserts = inserts.with_columns(changes.after[:, place].gather(pl.Series(wanted, dtype=pl.UInt32)))
        carried_cells[place] = [row is None for row in wanted]
    keys = pl.DataFrame(deletes, changes.before[:, places].schema, orient="row")
    return Compacted(is_emptied, keys, inserts, [origin_of[row] for row in kept], carried_cells)


def check_removed(changes: Changes, compacted: Compacted, removed: int, name: str) -> None:
    wanted = compacted.deletes.height
    if removed != wanted and not changes.may_repeat:
        raise NeedsResync(
            f"{name} in the target has {removed:,} of {wanted:,} rows that the source changed, so something "
            "else has written to it. Request the job again: that copies the table anew.",
            tables={changes.table.name},
        )
