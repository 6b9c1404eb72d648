"""Estimates how long the model for names will take, from a sample of the columns that it is to read."""

from collections.abc import Mapping, Sequence
from contextlib import closing

import polars as pl

from connections.catalogue import Selection, Table
from connections.models import Connection
from connections.opening import read_source
from connections.stores.files.options import is_trail
from connections.stores.reading import Reader, RowSample, TableScan
from governance.errors import Refusal
from governance.queues import is_in_reach
from masking.inspection.template import Template
from rules.inspection.name_model.loading import NameModel, configured_model
from rules.inspection.name_model.passages import passages_in
from rules.inspection.redaction import redactions, wants_model
from runs.plan import ModelEstimate, ModelWork, Plan
from runs.planning.time_limit import time_limit

BYTES_A_SECOND = 2560
"""One core reads so many bytes of passages with a model like BERT base, by `benchmarks.name_model`."""
_SAMPLE = RowSample(most_bytes=2**20)
_MOST_SECONDS = 20


def estimate_model(
    plan: Plan, source: Connection, templates: Mapping[str, Template], rows: Mapping[str, int]
) -> ModelEstimate | None:
    """Return None if the model has no rows to read. A source that cannot be sampled does not stop the plan."""
    model = configured_model() if plan.name_model else None
    if not model or is_trail(plan.source.url):
        return None
    wanted = _columns_for_model(plan, templates)
    if not wanted:
        return None
    if not is_in_reach(source.queue):
        return ModelEstimate(unknown=f"Only the workers of the queue {source.queue} can read the source.")
    columns: dict[str, ModelWork] = {}
    try:
        with (
            read_source(source, Selection.only(wanted)) as reader,
            time_limit(reader, _MOST_SECONDS, f"Sampling the source took more than {_MOST_SECONDS} s.") as progress,
        ):
            for table in reader.catalogue.tables:
                progress.raise_if_stopped()
                columns |= _work_in(model, reader, table, wanted[table.name], rows.get(table.name, 0))
    except Refusal as refusal:
        return ModelEstimate(unknown=refusal.problems[0])
    return ModelEstimate(columns=columns, bytes_a_second=BYTES_A_SECOND)


def _columns_for_model(plan: Plan, templates: Mapping[str, Template]) -> dict[str, list[str]]:
    wanted = {
        table.name: [column.name for column, how in table.columns if wants_model(redactions([how]), templates)]
        for table in plan.tables
        if not table.empty
    }
    return {table: columns for table, columns in wanted.items() if columns}


def _work_in(model: NameModel, reader: Reader, table: Table, names: Sequence[str], rows: int) -> dict[str, ModelWork]:
    columns = [column for column in table.stored_columns if column.name in names]
    if not columns:  # they are yet to come with a migration
        return {}
    with closing(cells for cells in reader.read(TableScan(table, columns, _SAMPLE))) as batches:
        sample = next(batches, None)
    if sample is None or sample.is_empty():
        return {}
    if not reader.catalogue.row_estimates.get(table.name):  # the source has no statistics of it yet
        rows = sum(batch.height for batch in reader.read(TableScan(table, columns[:1])))
    return {
        f"{table.name}.{column.name}": _work_for(model, reader.decode(cells, column), rows)
        for column, cells in zip(columns, sample.iter_columns(), strict=True)
    }


def _work_for(model: NameModel, sample: pl.Series, rows: int) -> ModelWork:
    """Scale a sample up to so many rows.

    The model reads a passage only once. Further rows bring new ones about as often as the sample has some that occur
    once in it, which is the Good-Turing estimate.
    """
    sizes = sample.str.len_bytes().fill_null(0).cast(pl.Int64)
    text_bytes = round(int(sizes.sum()) * rows / len(sample))
    sample = sample.head(max(int((sizes.cum_sum() <= _SAMPLE.most_bytes).sum()), 1))
    passages = passages_in(sample, ignores_case=model.ignores_case)["text"]
    distinct = int(passages.unique().str.len_bytes().sum())
    once = int(passages.filter(passages.is_unique()).str.len_bytes().sum())
    scale = rows / len(sample)
    read_bytes = min(distinct + once * (scale - 1), int(passages.str.len_bytes().sum()) * scale)
    return ModelWork(text_bytes=text_bytes, read_bytes=round(read_bytes))
