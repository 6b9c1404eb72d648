"""Keeps the rows that a subset excludes out of a preview."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import polars as pl
from django.db.models import Q

from connections.catalogue import Catalogue
from connections.models import Connection
from connections.stores.reading import Reader, TableScan
from governance.errors import Problems, refuse_if
from rules.inspection.redaction import throwaway_key
from rules.models import Ruleset
from rules.references import Reference
from rules.resolution.resolver import Resolution
from rules.treatment import TreatedTable
from runs.engine.progress import Progress
from runs.engine.subset.finder import RowFinder
from runs.engine.subset.selection import RowSelection
from runs.planning.subsets import resolve_subset
from runs.planning.time_limit import time_limit
from runs.subset.conditions import parameters_in
from runs.subset.graph import SubsetGraph
from runs.subset.settings import Subset

SECONDS = 25.0


@dataclass(frozen=True)
class JobExclusion:
    """This is what one job excludes."""

    job: str
    subset: Subset
    parameters: Mapping[str, Any]

    def resolved(self, catalogue: Catalogue, resolution: Resolution) -> "JobExclusion":
        """Return it under the source's own names."""
        exclude = self.subset.exclude
        written = Subset(exclude=exclude, cut=self.subset.cut if exclude else ())
        refuse_if(
            f"The job {self.job} excludes rows by ${name}. Give it a value, so that those are not shown."
            for name in written.parameters
            if not self.parameters.get(name)
        )
        problems = Problems()
        subset = resolve_subset(
            written, catalogue, resolution.tables, resolution.subset_references, self.parameters, problems
        )
        refuse_if(f"The rows that the job {self.job} excludes cannot be left out. {problem}" for problem in problems)
        return JobExclusion(self.job, subset, self.parameters)


def exclusions_of_jobs(source: Connection, ruleset: Ruleset) -> list[JobExclusion]:
    """Return the exclusions of all jobs that may copy this source under these rules.

    One that takes a parameter is left out, since it says nothing until a run is requested.
    """
    exclusions = []
    for job in ruleset.jobs.filter(Q(source=source) | Q(source=None)):
        subset = job.written_subset
        if fixed := {table: condition for table, condition in subset.exclude.items() if not parameters_in(condition)}:
            exclusions.append(JobExclusion(job.name, Subset(exclude=fixed, cut=subset.cut), {}))
    return exclusions


class ExcludingReader:
    """Reads one table without the rows that any of the exclusions leaves out."""

    def __init__(
        self,
        table: str,
        exclusions: Sequence[JobExclusion],
        tables: Sequence[TreatedTable],
        references: Sequence[Reference],
    ) -> None:
        self._graphs = []
        for exclusion in exclusions:
            subset = exclusion.subset
            ancestors = SubsetGraph(subset, tables, references).ancestors_of([table])
            if exclude := {name: condition for name, condition in subset.exclude.items() if name in ancestors}:
                consulted = [treated for treated in tables if treated.name in ancestors]
                graph = SubsetGraph(Subset(exclude=exclude, cut=subset.cut), consulted, references)
                self._graphs.append((exclusion, graph))
        self.jobs = [exclusion.job for exclusion, _ in self._graphs]
        self.tables = {name: treated for _, graph in self._graphs for name, treated in graph.tables.items()}
        """These must be open in the reader."""

    def first_rows(self, reader: Reader, scan: TableScan, most: int) -> pl.DataFrame | None:
        if not self._graphs:
            first = next(reader.read(scan), None)
            return None if first is None else first.head(most)
        too_slow = (
            f"Finding the excluded rows took more than {SECONDS:g} seconds, so no row is shown. Preview a table that "
            "does not lead to them, or index the columns that refer to them."
        )
        found: list[pl.DataFrame] = []
        with time_limit(reader, SECONDS, too_slow) as progress:
            for cells in self._batches(reader, scan, progress):
                found.append(cells)
                if sum(map(len, found)) >= most:
                    break
        return pl.concat(found).head(most) if found else None

    def _batches(self, reader: Reader, scan: TableScan, progress: Progress) -> Iterator[pl.DataFrame]:
        name = scan.table.name
        key = throwaway_key()
        today = datetime.now(UTC).date()
        selections = []
        for exclusion, graph in self._graphs:
            finder = RowFinder(graph, reader, key, exclusion.parameters, today, progress.raise_if_stopped)
            selections.append(RowSelection(graph, finder, key))
            selections[-1].select()
        # Each selection tells rows apart by columns of its own, and those may be generated ones.
        generated = [column for column in scan.table.columns if column not in scan.columns]
        for rows in selections[0].finder.find(name, scan=TableScan(scan.table, [*scan.columns, *generated])):
            for selection in selections:
                rows = selection.among_whole_rows(rows)
            yield rows.cells.select(pl.nth(range(len(scan.columns))))
