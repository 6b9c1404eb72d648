"""Names the differences between what a plan describes and what a source holds."""

from collections.abc import Iterable, Iterator, Sequence

from connections.catalogue import SchemaObject, Table
from governance.errors import Refusal, listing
from runs.plan import Plan


class Drifted(Refusal):
    """The source is no longer what the plan describes."""


def drift(plan: Plan, tables: Sequence[Table], objects: Iterable[SchemaObject]) -> Iterator[str]:
    before = {treated.name: treated.table for treated in plan.tables}
    now = {table.name: table for table in tables}
    yield from _added_and_removed("table ", before, now)
    for name in sorted(before.keys() & now.keys()):
        yield from _table_drift(before[name], now[name])
    yield from _added_and_removed("", _other_than_tables(plan.objects), _other_than_tables(objects))


def refuse_drift(changes: Iterable[str]) -> None:
    if found := list(changes):
        raise Drifted(
            f"The source has changed since the plan was made: {listing(found, 30)}. "
            "Review the rules and request a new run."
        )


def _other_than_tables(objects: Iterable[SchemaObject]) -> list[str]:
    return [f"{found.kind} {found.name}" for found in objects if found.kind != "table"]


def _table_drift(before: Table, now: Table) -> Iterator[str]:
    old, new = ({f"{table.name}.{column.name}": column for column in table.columns} for table in (before, now))
    yield from _added_and_removed("column ", old, new)
    for name in (name for name in old if name in new and old[name] != new[name]):
        if old[name].type != new[name].type:
            yield f"column {name} was {old[name].type} and is now {new[name].type}"
        else:
            yield f"column {name} has a new definition"
    if (before.unique_keys, before.foreign_keys) != (now.unique_keys, now.foreign_keys):
        yield f"the keys of {before.name} have changed"


def _added_and_removed(kind: str, before: Iterable[str], now: Iterable[str]) -> Iterator[str]:
    yield from (f"{kind}{name} is new" for name in sorted(set(now) - set(before)))
    yield from (f"{kind}{name} is gone" for name in sorted(set(before) - set(now)))
