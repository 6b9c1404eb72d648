"""Reduces a table's changes to rows that go and rows that come, which a database can apply in two statements."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from connections.stores.cdc.changes import Changes, Operation
from connections.stores.errors import NeedsResync


@dataclass(frozen=True)
class Net:
    is_emptied: bool
    gone: pl.DataFrame
    """The keys of the target's rows that go. An updated row goes and comes, so unique values can swap."""
    come: pl.DataFrame
    heirs_of: list[int | None]
    """For each row that comes, the row of `gone` that it updates."""
    inherited: dict[int, list[bool]]
    """By column, the rows that take their cell from that row."""


def key_places(changes: Changes, key: Sequence[str]) -> list[int]:
    names = [column.name for column in changes.table.stored_columns]
    return [names.index(name) for name in key or names]


def net_effect(changes: Changes, key: Sequence[str]) -> Net:
    places = key_places(changes, key)
    old_keys, new_keys = changes.before[:, places].rows(), changes.after[:, places].rows()
    olds, news = iter(old_keys), enumerate(new_keys)
    is_emptied, gone = False, list[tuple[Any, ...]]()
    standing: dict[tuple[Any, ...], list[int]] = {}
    heir_of: dict[int, int | None] = {}
    previous: dict[int, int | None] = {}
    going: dict[tuple[Any, ...], int] = {}

    def remove(row_key: tuple[Any, ...]) -> int:
        """Once only where changes may repeat, or its heir might not find it."""
        if not (changes.may_repeat and key and row_key in going):
            going[row_key] = len(gone)
            gone.append(row_key)
        return going[row_key]

    for operation in changes.operations:
        earlier = origin = None
        if operation == Operation.TRUNCATE:
            is_emptied, gone, standing, going = True, [], {}, {}
            continue
        if operation != Operation.INSERT:
            old = next(olds)
            earlier = rows.pop() if (rows := standing.get(old)) else None
            origin = remove(old) if earlier is None else heir_of[earlier]
        if operation != Operation.DELETE:
            row, new = next(news)
            heir_of[row], previous[row] = origin, earlier
            if changes.may_repeat and key:
                standing[new] = []
                remove(new)
            standing.setdefault(new, []).append(row)
    # By masked key, so that a row's place in the target does not tell when it came.
    kept = [row for _, rows in sorted(standing.items(), key=lambda entry: str(entry[0])) for row in rows]
    come, inherited = changes.after[kept], {}
    for place, unsent in changes.unsent.items():
        holders: dict[int | None, int | None] = {}
        for row in unsent:
            holders[row] = holders.get(previous[row], previous[row])
        wanted = [holders.get(row, row) for row in kept]
        come = come.with_columns(changes.after[:, place].gather(pl.Series(wanted, dtype=pl.UInt32)))
        inherited[place] = [row is None for row in wanted]
    keys = pl.DataFrame(gone, changes.before[:, places].schema, orient="row")
    return Net(is_emptied, keys, come, [heir_of[row] for row in kept], inherited)


def check_removed(changes: Changes, net: Net, removed: int, name: str) -> None:
    if removed != net.gone.height and not changes.may_repeat:
        raise NeedsResync(
            f"{name} in the target has {removed:,} of {net.gone.height:,} rows that the source changed, so something "
            "else has written to it. Request the job again: that copies the table anew.",
            tables={changes.table.name},
        )
