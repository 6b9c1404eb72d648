"""Masks a few real rows with a throwaway key, to be shown once and never stored."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import polars as pl

from connections.catalogue import Selection, selection
from connections.models import Connection, Side
from connections.names import Names, Place
from connections.opening import read_catalogue, read_source
from connections.services import aliases_of, identify, named_connection
from connections.stores.reading import Reader, TableScan
from governance.audit.chain import record
from governance.errors import NotFound, Refusal, refuse_if
from governance.models import User
from governance.roles import Permission, require
from governance.web.shortcuts import find
from masking.binary import texts_in
from masking.context import Resources
from masking.info_types import InfoType
from masking.inspection.corpus import Corpus
from masking.inspection.findings import find as find_in_text
from masking.inspection.findings import merged
from masking.inspection.template import Template
from masking.techniques.substitute import BUILT_IN
from rules.applying.batch import Batch, MaskingContext
from rules.applying.known_values import as_removed, with_emptied
from rules.applying.leaks import Hit
from rules.dictionaries import dictionary_at, entries_of
from rules.discovery.plan_checks import DiscoveredColumns
from rules.inspection.redaction import redactions, templates_and_model_for, text_resources, throwaway_key
from rules.models import Ruleset
from rules.references import Reference
from rules.resolution.resolver import Resolution
from rules.rule import WrittenTable
from rules.treatment import TreatedTable, Treatment
from runs.models import Run
from runs.planning.preview_exclusions import ExcludingReader, JobExclusion, exclusions_of_jobs
from runs.planning.preview_scan import SampledValues, leaks_in
from runs.planning.preview_schema import Cell, Leak, Left, Preview, PreviewColumn, PreviewSpec
from runs.planning.resources import text_resources_of

LONGEST_SHOWN = 5000


def preview_rows(*, actor: User, spec: PreviewSpec) -> Preview:
    require(actor, Permission.PREVIEW_ROWS)
    if spec.run is None:
        source = named_connection(spec.source or "", Side.SOURCE)
        ruleset = find(Ruleset.objects.all(), name=spec.ruleset)
        return preview_with(
            actor=actor,
            source=source,
            rules=ruleset.written,
            references=ruleset.written_references,
            table=spec.table,
            rows=spec.rows,
            exclusions=exclusions_of_jobs(source, ruleset),
        )
    run = find(Run.objects.all(), pk=spec.run)
    source = run.ends[0]
    plan = run.plan.content
    if plan.delphix:
        raise Refusal("A Delphix engine does this run's masking, so maskgov cannot preview it.")
    plan.source.refuse_if_changed(source)
    treated = next((table for table in plan.tables if table.name == spec.table), None)
    if not treated:
        raise NotFound(f"The plan has no table {spec.table}.")
    connection = max((pinned.connection for pinned in plan.dictionaries.values()), default="")
    tables = with_emptied(plan.tables, run.notes.emptied)
    resources = _with_dictionaries(text_resources_of(plan), treated, tables, connection)
    exclusions = [JobExclusion(plan.job, plan.subset, plan.parameters)] if plan.subset else []
    excluding = ExcludingReader(treated.name, exclusions, plan.tables, plan.references)
    return _with_references(_preview(actor, source, treated, tables, resources, spec.rows, excluding), plan.references)


def preview_with(
    *,
    actor: User,
    source: Connection,
    rules: dict[str, WrittenTable],
    references: Sequence[Reference],
    table: str,
    rows: int,
    exclusions: Sequence[JobExclusion],
    dictionary_connection: str = "",
) -> Preview:
    require(actor, Permission.PREVIEW_ROWS)
    identity = identify(source).identity
    catalogue = read_catalogue(source, selection([]))
    names = Names((found.name for found in catalogue.tables), ignore_case=catalogue.ignores_case)
    if not (name := names.find(table)):
        raise NotFound(f"{source} has no table {table} that can be read.", *catalogue.problems[:5])
    discovered = DiscoveredColumns(aliases_of(source, identity), catalogue)
    held = {place: finding.label for place, finding in discovered.sensitive.items()}
    resolution = Resolution(catalogue, rules, selection([]), source.labels, held, references=references)
    treated = next(found for found in resolution.tables if found.name == name)
    refuse_if(resolution.conflicts(name))
    resources = text_resources(*templates_and_model_for(redactions(treated.treatments.values())))
    tables = [_as_in_a_run(one, held) for one in resolution.tables if not resolution.conflicts(one.name)]
    resources = _with_dictionaries(resources, treated, tables, dictionary_connection)
    exclusions = [exclusion.resolved(catalogue, resolution) for exclusion in exclusions]
    excluding = ExcludingReader(name, exclusions, resolution.tables, resolution.subset_references)
    return _with_references(_preview(actor, source, treated, tables, resources, rows, excluding), resolution.references)


def _as_in_a_run(treated: TreatedTable, held: Mapping[Place, InfoType | None]) -> TreatedTable:
    if not treated.empty:
        return _with_the_rest_kept(treated)
    labels = {column.name: held.get(Place(treated.name, column.name)) for column in treated.table.stored_columns}
    return as_removed(treated, {name: label for name, label in labels.items() if label})


def _with_the_rest_kept(treated: TreatedTable) -> TreatedTable:
    kept = {column.name: Treatment(technique="keep") for column in treated.table.stored_columns}
    return treated.model_copy(update={"treatments": kept | treated.treatments})


def _with_references(preview: Preview, references: Sequence[Reference]) -> Preview:
    own = [reference for reference in references if reference.table == preview.table]
    return preview.model_copy(update={"references": own})


def _preview(
    actor: User,
    source: Connection,
    treated: TreatedTable,
    tables: Sequence[TreatedTable],
    resources: Resources,
    rows: int,
    excluding: ExcludingReader,
) -> Preview:
    """Read and mask the first rows of `treated`. A run would know the replaced values of `tables`."""
    if treated.empty:
        return Preview(table=treated.name, columns=[], is_empty=True)
    columns = treated.table.stored_columns
    # Recorded first, so that no row is ever read without it.
    record("preview.viewed", actor=actor, subject=source, table=treated.name, rows=rows)
    consulted = excluding.tables | {treated.name: treated}
    with read_source(source, Selection.only(consulted)) as reader:
        refuse_if(reader.catalogue.unreadable.values())
        present = {table.name: table.columns for table in reader.catalogue.tables}
        refuse_if(
            f"{name} has changed since the plan was made. Request a new run."
            for name, planned in consulted.items()
            if present.get(name) != planned.table.columns
        )
        whole = _with_the_rest_kept(treated)
        cells = _first_rows(reader, excluding, treated, rows)
        key = throwaway_key()
        known = SampledValues(source, tables, Batch(whole, cells, reader, MaskingContext(key)))
        batch = Batch(whole, cells, reader, MaskingContext(key, replace(resources, known_values=known.for_texts)))
        leaks = leaks_in(batch, known)
        shown = [_column(batch, treated, column.name, leaks) for column in columns]
        _mark_what_is_left(shown, treated)
        return Preview(
            table=treated.name,
            columns=shown,
            is_empty=False,
            knows_a_sample=known.is_partial,
            excluded_by=excluding.jobs,
        )


def _first_rows(reader: Reader, excluding: ExcludingReader, treated: TreatedTable, rows: int) -> dict[str, pl.Series]:
    columns = treated.table.stored_columns
    first = excluding.first_rows(reader, TableScan(treated.table, columns), rows)
    cells = [pl.Series(dtype=pl.String)] * len(columns) if first is None else first.get_columns()
    return dict(zip((column.name for column in columns), cells, strict=True))


def _dictionaries_of(treated: TreatedTable) -> set[str]:
    names = {step.options.get("dictionary") for how in treated.treatments.values() for step in how.walk()}
    return {name for name in names if name and name not in BUILT_IN}


def _with_dictionaries(
    resources: Resources, treated: TreatedTable, tables: Sequence[TreatedTable], connection: str
) -> Resources:
    dictionaries = {name: entries_of(dictionary_at(name, connection)) for name in _dictionaries_of(treated)}
    # A known value gets the fake of its own column, which may be in another table.
    if any(redactions(treated.treatments.values())):
        for name in {name for other in tables for name in _dictionaries_of(other)} - set(dictionaries):
            with suppress(Refusal):
                dictionaries[name] = entries_of(dictionary_at(name, connection))

    def assign(storage: str, scope: str, originals: pl.Series, entries: Callable[[], pl.Series]) -> pl.Series:
        return originals.rank("dense") % len(entries())

    return replace(resources, dictionaries=dictionaries, assign=assign)


def _column(
    batch: Batch, treated: TreatedTable, name: str, leaks: Mapping[tuple[str, int], list[Hit]]
) -> PreviewColumn:
    how = treated.treatments.get(name)
    is_binary = batch.columns[name].is_binary
    originals = batch.text(name).str.head(LONGEST_SHOWN)
    results = (texts_in(batch.masked(name)) if is_binary else batch.masked(name)).str.head(LONGEST_SHOWN)
    cells = [
        Cell(original=original, masked=masked if how else None)
        for original, masked in zip(originals, results, strict=True)
    ]
    for row, cell in enumerate(cells if how else ()):
        cell.leaks = [Leak(info_type=hit.info_type, origin=hit.origin) for hit in leaks.get((name, row), ())]
    return PreviewColumn(name=name, technique=how.technique if how else None, cells=cells, is_binary=is_binary)


def _mark_what_is_left(columns: Sequence[PreviewColumn], treated: TreatedTable) -> None:
    """Mark what still looks personal in the masked cells.

    All columns are searched at once, because compiling the patterns costs more than running them.
    """
    searched = {name for name, how in treated.treatments.items() if not how.masks or how.declaration.has_parts}
    cells = [cell for column in columns if column.name in searched for cell in column.cells]
    if not cells:
        return
    corpus = Corpus(pl.Series([cell.masked for cell in cells], dtype=pl.String))
    found = merged(find_in_text(corpus, Template()))
    spans = found.select("start", "end", "info_type").rows()
    rows = corpus.rows_of(found["start"])
    for row, quote, (start, end, info_type) in zip(rows, corpus.quotes(found), spans, strict=True):
        if quote in (cells[row].original or ""):
            offset = int(corpus.starts[row])
            cells[row].left.append(Left(info_type=info_type, start=start - offset, end=end - offset))
