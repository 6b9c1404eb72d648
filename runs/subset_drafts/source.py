"""Gathers what a subset is drafted from: the drafted rules, discovery's findings, and a few columns of the source."""

from collections.abc import Collection, Iterator, Sequence
from functools import cached_property

import polars as pl

from connections.catalogue import Column, selection
from connections.names import Place
from connections.stores.reading import Reader, RowSample, TableScan
from governance.errors import Problems
from masking.info_types import InfoType
from rules.discovery.drafts import Advice, RulesetDraft
from rules.references import Reference
from rules.resolution.resolver import Resolution
from runs.planning.subsets import resolve_subset
from runs.subset.graph import SubsetGraph
from runs.subset.settings import Subset

_MOST_SAMPLED = 200_000


class DraftedSource:
    def __init__(self, advice: Advice, draft: RulesetDraft, reader: Reader) -> None:
        self.catalogue = advice.catalogue
        self._advice = advice
        self._reader = reader
        labels = {place: found.label for place, found in advice.findings.items() if found.label}
        self._resolution = Resolution(
            self.catalogue, draft.tables, selection([]), advice.source.labels, labels, draft.references
        )
        self.tables = {treated.name: treated for treated in self._resolution.tables if not treated.empty}
        self._row_counts = {name: rows for name, rows in self.catalogue.row_estimates.items() if rows > 0}

    def graph(self, subset: Subset) -> SubsetGraph:
        return SubsetGraph(subset, self._resolution.tables, self._resolution.references)

    def problems_with(self, subset: Subset) -> Problems:
        """Return what a plan would say against the subset."""
        problems = Problems()
        resolve_subset(subset, self.catalogue, self._resolution.tables, self._resolution.references, {}, problems)
        return problems

    @cached_property
    def references(self) -> list[Reference]:
        """These are the references between tables whose rows are copied."""
        return [one for one in self.graph(Subset()).references if {one.table, one.parent} <= self.tables.keys()]

    @cached_property
    def _references_by_table(self) -> dict[str, list[Reference]]:
        found: dict[str, list[Reference]] = {name: [] for name in self.tables}
        for reference in self.references:
            found[reference.table].append(reference)
        return found

    def references_of(self, table: str) -> list[Reference]:
        return self._references_by_table[table]

    def column(self, table: str, name: str) -> Column:
        return self._advice.columns[Place(table, name)][1]

    def info_types(self, table: str) -> set[InfoType]:
        """Return what the table's own columns hold. What is found inside prose, or in a reference, does not count."""
        referring = {name for reference in self.references_of(table) for name in reference.columns}
        places = (Place(table, column.name) for column in self.tables[table].table.columns)
        own = [place for place in places if place.column not in referring and place in self._advice.findings]
        found = (self._advice.info_type(place) for place in own if not self._advice.findings[place].inside)
        return {info_type for info_type in found if info_type}

    def columns_with_typed_references(self, parents: Collection[str]) -> list[str]:
        """Return the columns whose cells, such as crm.person/17, name a row of these tables. No reference says so."""
        return [
            str(place)
            for place, found in self._advice.findings.items()
            if place.table in self.tables and any(key.table in parents for key in found.typed_references.values())
        ]

    def is_kept(self, table: str, column: str) -> bool:
        how = self.tables[table].treatments.get(column)
        return how is not None and not how.masks

    def has_own_mask(self, table: str) -> bool:
        treatments = self.tables[table].treatments.values()
        return any(how.masks and not how.follows and not how.declaration.finds for how in treatments)

    def row_count(self, table: str) -> int:
        """A table for which the source has no estimate is counted, up to the size of a sample."""
        if table not in self._row_counts:
            names = [column.name for column in self.tables[table].table.stored_columns[:1]]
            self._row_counts[table] = self.sample(table, names).height if names else 0
        return self._row_counts[table]

    def sample(self, table: str, names: Sequence[str]) -> pl.DataFrame:
        found = pl.DataFrame(schema=dict.fromkeys(names, pl.String))
        for batch in self.read(table, names, RowSample()):
            found = pl.concat([found, batch])
            if found.height >= _MOST_SAMPLED:
                break
        return found

    def read(self, table: str, names: Sequence[str], rows: RowSample | None = None) -> Iterator[pl.DataFrame]:
        """Yield batches of these columns, in canonical form."""
        columns = [self.column(table, name) for name in names]
        for batch in self._reader.read(TableScan(self.tables[table].table, columns, rows)):
            cells = zip(columns, batch.iter_columns(), strict=True)
            yield pl.DataFrame({column.name: self._reader.decode(series, column) for column, series in cells})
