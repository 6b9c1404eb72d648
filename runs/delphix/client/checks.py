"""Checks the engine's output against the extracts, before any of it leaves the share."""

from collections import defaultdict
from collections.abc import Iterator

import polars as pl

from connections.names import Place
from connections.stores.reading import Reader, TableScan
from governance.errors import counted, listing, refuse_if
from masking.info_types import InfoType
from rules.applying.batch import Batch, MaskingContext
from rules.applying.known_values import KnownSource
from rules.treatment import TreatedTable
from runs.delphix.client.comparison import Comparison, TableHashes
from runs.delphix.client.tables import Blanks
from runs.engine.checks.leak_scan import LeakScan
from runs.engine.progress import Check, Progress
from runs.handover.expectations import Expectation, expectation_of, kept
from runs.plan import Plan

_ROWS = "Rows from the engine"
_KEPT = "Kept columns"
_MASKED = "Masking by the engine"


def _as_scanned(treated: TreatedTable) -> TreatedTable:
    """Return the table's masked columns as if they were kept, so that the leak scan searches the engine's values.

    Streets are left out, because an invented street is too often somebody's real one.
    """
    columns = [c for c, how in treated.columns if how.masks and how.info_type != InfoType.STREET_ADDRESS]
    return TreatedTable(
        table=treated.table.model_copy(update={"name": f"The engine's {treated.name}", "columns": tuple(columns)}),
        treatments={column.name: kept(treated.treatments[column.name]) for column in columns},
    )


class OutputChecks:
    def __init__(
        self,
        plan: Plan,
        masking_context: MaskingContext,
        extracts: Reader,
        output: Reader,
        removed: KnownSource,
        progress: Progress,
    ) -> None:
        """`removed` has the values of the tables that are copied empty, which are in no extract."""
        self._masking_context = masking_context
        self._extracts = extracts
        self._output = output
        self._progress = progress
        self._tables = [treated for treated in plan.tables if not treated.empty]
        self._scanned = {treated.name: _as_scanned(treated) for treated in self._tables}
        known = KnownSource(self._tables, removed.values)
        if removed.tables:
            known.gather(extracts, masking_context.key, progress.raise_if_stopped)
            known.may_be_uuids |= removed.may_be_uuids
        served = known.serving(masking_context, extracts, progress.raise_if_stopped)
        self._scan = LeakScan([*self._tables, *self._scanned.values()], served, known)
        self._problems: dict[str, list[str]] = defaultdict(list)
        self._blanks: dict[Place, str | None] = {}
        self._unpaired: list[str] = []
        self._rows = self._filled = self._unchanged = 0

    def run(self) -> Blanks:
        for treated in self._tables:
            self._progress.enter(f"Checking the engine's {treated.name}")
            self._compare(treated, *self._read(treated))
        masks = [how.masks for treated in self._tables for _, how in treated.columns]
        unpaired = ""
        if self._unpaired:
            unpaired = (
                f" The kept columns of {listing(self._unpaired)} do not tell its rows apart, so a column that changed "
                "in only some rows could go unseen there."
            )
        details = {
            _ROWS: f"The files hold as many rows as were extracted, table by table: {self._rows:,}.",
            _KEPT: f"All values of {counted(masks.count(False), 'kept column')} are as they were, row by row.",
            _MASKED: f"Compared {counted(self._filled, 'value')} of {counted(sum(masks), 'masked column')} "
            "with the extracts. "
            f"Unchanged: {self._unchanged:,}.{unpaired}",
        }
        for name, detail in details.items():
            if name == _ROWS or not self._problems[_ROWS]:  # such a table was not compared
                self._progress.record(Check(name, not self._problems[name], " ".join(self._problems[name]) or detail))
        refuse_if(problem for name in details for problem in self._problems[name])
        self._progress.enter("Scanning for leaks")
        self._progress.record(self._scan.conclude(self._progress))
        return self._blanks

    def _batches(self, reader: Reader, treated: TreatedTable, hashes: TableHashes) -> Iterator[dict[str, pl.Series]]:
        columns = treated.table.stored_columns
        for frame in reader.read(TableScan(treated.table, columns)):
            self._progress.raise_if_stopped()
            hashes.add(frame)
            yield dict(zip((column.name for column in columns), frame.iter_columns(), strict=True))

    def _read(self, treated: TreatedTable) -> tuple[TableHashes, TableHashes]:
        before = TableHashes(treated)
        after = TableHashes(treated)
        scanned = self._scanned[treated.name]
        for cells in self._batches(self._extracts, treated, before):
            self._scan.observe(Batch(treated, cells, self._extracts, self._masking_context))
        for cells in self._batches(self._output, treated, after):
            # Bare numbers meet real ones by chance, which the comparison allows for.
            texts = {name: cells[name].filter(cells[name].str.contains(r"\pL{2}|@")) for name in scanned.treatments}
            self._scan.observe(Batch(scanned, texts, self._output, self._masking_context))
        return before, after

    def _compare(self, treated: TreatedTable, before: TableHashes, after: TableHashes) -> None:
        self._rows += before.rows
        if before.rows != after.rows:
            self._problems[_ROWS].append(
                f"{treated.name}: {before.rows:,} rows were extracted, but the engine's file holds {after.rows:,}."
            )
            return
        comparison = Comparison(before, after)
        altered = []
        for column, how in treated.columns:
            name = column.name
            place = Place(treated.name, column.name)
            if not before.empties[name] and (before.nulls[name] or how.masks) and column.nullable:
                self._blanks[place] = None
            elif not before.nulls[name] and not how.declaration.gives_null:
                self._blanks[place] = ""
            if how.masks:
                self._problems[_MASKED] += self._unmasked(place, expectation_of(how), how.info_type, comparison, after)
            elif before.sums[name] != after.sums[name]:
                altered.append(
                    f"{place} is ruled keep, but the engine changed it. Correct the rule, or the engine's job."
                )
            elif place not in self._blanks and before.nulls[name] != after.nulls[name]:
                altered.append(f"{place} has both NULLs and empty texts, which the engine's file does not tell apart.")
        if not altered and not comparison.keeps_rows_together:
            altered.append(f"The engine moved kept values of {treated.name} between rows. Rule such a column masked.")
        self._problems[_KEPT] += altered
        if not comparison.is_paired and any(how.masks for _, how in treated.columns):
            self._unpaired.append(treated.name)

    def _unmasked(
        self, place: Place, expectation: Expectation, holds: InfoType | None, comparison: Comparison, after: TableHashes
    ) -> Iterator[str]:
        name = place.column
        advice = "Have one of the engine's jobs mask it"
        filled = comparison.filled(name)
        self._filled += filled
        if expectation == Expectation.REMOVE:
            if left := after.rows - after.nulls[name] - after.empties[name]:
                values = counted(left, "value")
                yield f"{place} is ruled nullify, but the engine left {values}. Have it empty the column."
        elif comparison.is_same(name):
            way_out = "" if comparison.is_paired else ", or keep a column that tells the rows apart"
            yield f"{place}: all {filled:,} values came back unchanged. {advice}{way_out}."
        elif expectation == Expectation.CHANGE:
            unchanged, is_too_many = comparison.unchanged(name, holds)
            self._unchanged += unchanged
            if is_too_many:
                yield f"{place}: {unchanged:,} of {filled:,} values came back unchanged. {advice} in every row."
