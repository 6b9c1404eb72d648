"""Tries a subset's condition while the plan is made, so that one that cannot work is refused before approval."""

from contextlib import closing

import polars as pl
from sqlglot import exp

from connections.catalogue import Table
from connections.stores.reading import Reader, RowFilter, RowSample, TableScan
from masking.errors import Unmaskable
from masking.keys import KeyMaterial
from runs.engine.subset.links import columns_named
from runs.engine.subset.rows import Rows
from runs.subset.conditions import operands_of

_SAMPLE = RowSample(most_bytes=2**20)


def try_condition(reader: Reader, table: Table, condition: exp.Expr, key: KeyMaterial) -> None:
    """Raise Refusal if the source refuses its part of the condition, or the rest fails on a sample of rows."""
    tests = operands_of(condition, exp.And)
    for_source = [test for test in tests if reader.can_test(table, test)]
    for_here = [test for test in tests if not reader.can_test(table, test)]
    columns = columns_named(table, list(dict.fromkeys(column.name for column in condition.find_all(exp.Column))))
    if for_source:
        list(reader.read(TableScan(table, columns, RowFilter([*for_source, exp.false()]))))
    if not for_here or not columns:
        return
    with closing(cells for cells in reader.read(TableScan(table, columns, _SAMPLE))) as batches:
        cells: pl.DataFrame | None = next(batches, None)
    if cells is None:
        return
    rows = Rows(table, columns, cells, reader, key)
    try:
        for test in for_source:
            rows = rows.where(rows.evaluate(test))
    except Unmaskable:  # only the source can tell which of these rows the other tests would get
        return
    for test in for_here:
        rows = rows.where(rows.meet(rows.with_blanks_as_null(test)))
