"""Plans a job whose source is a trail of change events."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from connections.catalogue import Catalogue, Table, selection
from connections.names import Names, Place
from connections.opening import (
    assess_target,
    read_catalogue,
)
from connections.stores.cdc.changes import PlannedFollow, signature_in
from connections.stores.files.debezium.encodings import BARE_NUMBER, BARE_WHOLE
from connections.stores.files.debezium.events import TrailCatalogue
from connections.stores.files.debezium.foreign import with_key
from connections.stores.loading import Loading
from connections.stores.portable import Family, Portable
from governance.errors import Refusal
from rules.rule import EMPTY
from rules.treatment import TreatedTable
from runs.jobs.binding import Tables
from runs.jobs.parameters import BoundJob

_TIMES = (Family.DATE, Family.TIME, Family.TIMESTAMP, Family.INSTANT)
_ENCODED = (Family.INTEGER, Family.DECIMAL, Family.FLOAT, Family.BINARY)
_WAY_OUT = "Have the trail written with schemas (schemas.enable=true)."


def rules_for(bound: BoundJob, catalogue: Catalogue) -> Tables:
    """Return the job's rules. A signed trail is masked already, so it keeps every column, or leaves a table empty."""
    rules = bound.rules(catalogue)
    if not signature_in(catalogue.objects):
        return rules
    kept = {"technique": "keep", "reason": "It was masked, or kept, under the plan that wrote the trail."}
    return {
        table.name: EMPTY if rules.get(table.name) == EMPTY else {column.name: dict(kept) for column in table.columns}
        for table in catalogue.tables
    }


class TrailMapping:
    """Maps the tables of another tool's trail to the target's tables. It leaves any other source as it is."""

    def __init__(self, bound: BoundJob, catalogue: Catalogue, problems: list[str]) -> None:
        self.catalogue = catalogue
        self._present = dict[str, Table]()
        self._is_foreign = isinstance(catalogue, TrailCatalogue) and not signature_in(catalogue.objects)
        if isinstance(catalogue, TrailCatalogue) and bound.job.follow is None:
            problems.append("A trail holds changes, not tables. Give the job follow.")
        elif bound.job.follow is not None and bound.job.match_on and not self._is_foreign:
            problems.append("match_on has no use here: this source says itself which row a change is for. Remove it.")
        if not self._is_foreign:
            return
        self._loading = bound.loading(catalogue, (), [])
        with suppress(Refusal):  # the assessment of the target reports it
            names = assess_target(bound.target, catalogue, self._loading).targets
            found = {table.name: table for table in read_catalogue(bound.target, selection(names.values())).tables}
            self._present = {table: found[name] for table, name in names.items() if name in found}
        self.catalogue = catalogue.model_copy(update={"tables": tuple(map(self._keyed, catalogue.tables))})

    def _pairs(self, table: Table) -> dict[str, str]:
        """Return the name in the target of each of the table's columns that the target has."""
        present = self._present.get(table.name)
        mapped = self._loading.column_map.get(table.name, {})
        names = Names((column.name for column in present.columns) if present else (), ignore_case=True)
        pairs = {}
        for column in table.columns:
            wanted = mapped.get(column.name, column.name)
            if wanted and (found := names.find(wanted)):
                pairs[column.name] = found
        return pairs

    def _keyed(self, table: Table) -> Table:
        """Return the table with a key: that of match_on, or else its own, or else the target's."""
        ours = {theirs: name for name, theirs in self._pairs(table).items()}
        targets = tuple(ours.get(name, "") for name in self._present[table.name].primary_key) if ours else ()
        return with_key(table, self._loading.match_on.get(table.name) or table.primary_key or targets)

    def pinned(self, loading: Loading) -> Loading:
        """Return the loading with the target's own spelling of names, which later changes to its tables must keep."""
        if not self._present or loading.load.rebuilds:
            return loading
        tables = dict(loading.target_tables)
        columns = dict(loading.column_map)
        for table in (table for table in self.catalogue.tables if table.name in self._present):
            if self._present[table.name].name != table.name:
                tables[table.name] = self._present[table.name].name
            if respelt := {name: theirs for name, theirs in self._pairs(table).items() if name != theirs}:
                columns[table.name] = columns.get(table.name, {}) | respelt
        return loading.model_copy(update={"target_tables": tables, "column_map": columns})

    def follow(self, loading: Loading, tables: Sequence[TreatedTable]) -> PlannedFollow | None:
        if not loading.follow:
            return None
        own = {
            "keys": {treated.name: treated.table.primary_key for treated in tables if treated.table.primary_key},
            "needed": {treated.name: needed for treated in tables if (needed := _required_columns(treated))},
        }
        return PlannedFollow.model_validate(loading.follow.model_dump() | (own if self._is_foreign else {}))

    def unknown_encodings(self, tables: Sequence[TreatedTable]) -> Iterator[str]:
        if not self._is_foreign or not isinstance(self.catalogue, TrailCatalogue):
            return
        for treated in tables:
            present = self._present.get(treated.name)
            pairs = self._pairs(treated.table)
            families = {column.name: Portable.of(column).family for column in present.columns} if present else {}
            for column in treated.table.columns:
                place = Place(treated.name, column.name)
                family = families.get(pairs.get(column.name, ""))
                how = treated.treatments.get(column.name)
                if not how or how.declaration.gives_null:
                    continue
                is_time = family in _TIMES or how.technique.startswith("date")
                if is_time and column.type in (BARE_WHOLE.type, BARE_NUMBER.type):
                    yield (
                        f"{place} is a date or a time, but its events have only a number, and no schema that says "
                        f"whether it counts days, milliseconds or smaller units. {_WAY_OUT}"
                    )
                elif family in _ENCODED and place in self.catalogue.maybe_encoded:
                    yield (
                        f"{place} goes to a {family}, but its events have only strings that may be Base64, and no "
                        f"schema that gives their encoding and scale. {_WAY_OUT}"
                    )


def _required_columns(treated: TreatedTable) -> tuple[str, ...]:
    """Return the columns that each event must carry, so that its row is masked as it would be in a copy."""
    needed = set[str]()
    for column, how in treated.columns:
        if others := {*how.columns_read.values(), *how.subject} - {column.name}:
            needed |= {column.name, *others}
        if any(step.declaration.finds for step in how.walk()):
            needed |= {name for name, other in treated.treatments.items() if other.masks and name != column.name}
    return tuple(sorted(needed))
