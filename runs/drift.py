"""Names the differences between what a plan describes and what a source holds."""

from collections.abc import Iterable, Iterator, Sequence

from connections.catalogue import SchemaObject, Table
from governance.errors import Refusal, listing
from runs.plan import Plan


class Drifted(Refusal):
    """The source is no longer what the plan describes."""


def drift(plan: Plan, tables: Sequence[Table], objects: Iterable[SchemaObject]) -> Iterator[str]:
    before, now = {treated.name: treated.table for treated in plan.tables}, {table.name: table for table in tables}
    yield from _added_and_removed("table ", before, now)
    for name in sorted(before.keys() & now.keys()):
        yield from _table_drift(before[name], now[name])
    named = (
        [f"{found.kind} {found.name}" for found in side if found.kind != "table"] for side in (plan.objects, objects)
    )
    yield from _added_and_removed("", *named)


def refuse_drift(changes: Iterable[str]) -> None:
    if found := list(changes):
        raise Drifted(
            f"The source has changed since the plan was made: {listing(found, 30)}. "
            "Review the rules and request a new run."
        )


def _table_drift(before: Table, now: Table) -> Iterator[str]:
    old, new = ({f"{table.name}.{column.name}": column for column in table.columns} for table in (before, now))
    yield from _added_and_removed("column ", old, new)
    for name in (name for name in old if name in new and old[name] != new[name]):
        retyped = old[name].type != new[name].type
        yield f"column {name} " + (
            f"was {old[name].type} and is now {new[name].type}" if retyped else "has a new definition"
        )
    if (before.unique_keys, before.foreign_keys) != (now.unique_keys, now.foreign_keys):
        yield f"the keys of {before.name} have changed"


def _added_and_removed(kind: str, before: Iterable[str], now: Iterable[str]) -> Iterator[str]:
    yield from (f"{kind}{name} is new" for name in sorted(set(now) - set(before)))
    yield from (f"{kind}{name} is gone" for name in sorted(set(before) - set(now)))
