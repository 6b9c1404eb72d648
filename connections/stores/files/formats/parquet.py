"""Parquet. The copy is a new file, whose statistics and dictionaries come from its own values."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from connections.catalogue import Column
from connections.stores.base import BATCH_BYTES, positional
from connections.stores.files.formats.arrow_text import bare, column_of, from_text, to_text, type_for
from connections.stores.files.formats.base import Blueprint, File, Sink, Source, check_names
from connections.stores.files.places.base import Stream
from connections.stores.portable import Misfit, Portable
from governance.errors import Refusal

_MOST_BATCH_ROWS = 2**16
_ERRORS = (pa.ArrowException, ValueError, OverflowError, pl.exceptions.PolarsError)


@contextmanager
def _opened(file: File) -> Iterator[Any]:
    with file.open() as stream:
        try:
            # Spark's INT96 moments would wrap round in nanoseconds, such as those of the year 9999.
            yield pq.ParquetFile(stream, buffer_size=2**20, pre_buffer=False, coerce_int96_timestamp_unit="us")
        except (*_ERRORS, OSError) as error:
            if getattr(error, "errno", None):
                raise
            raise Refusal(
                f"{file.name} cannot be read as Parquet: it is damaged, cut short or encrypted. "
                "Export it again, or leave it out of the job's tables."
            ) from None


class ParquetSource(Source):
    def __init__(self, file: File) -> None:
        with _opened(file) as parquet:
            fields, facts = list(parquet.schema_arrow), parquet.metadata
            size = sum(facts.row_group(number).total_byte_size for number in range(facts.num_row_groups))
        check_names([field.name for field in fields], file.name)
        self._file, self.types = file, {field.name: bare(field.type) for field in fields}
        self.columns = tuple(column_of(f.name, self.types[f.name], nullable=f.nullable) for f in fields)
        self.row_estimate, self.remark = facts.num_rows, "Parquet"
        row_bytes = max(size // max(facts.num_rows, 1), 16 * len(fields))
        self._batch_rows = max(min(BATCH_BYTES // row_bytes, _MOST_BATCH_ROWS), 1)

    def batches(self, columns: Sequence[Column]) -> Iterator[pl.DataFrame]:
        names = [column.name for column in columns]
        with _opened(self._file) as parquet:
            for batch in parquet.iter_batches(self._batch_rows, columns=names, use_threads=False):
                batch.validate(full=True)  # text that is not UTF-8 must not reach Polars
                yield positional((to_text(batch.column(name)) for name in names), batch.num_rows)

    def decode(self, cells: pl.Series, column: Column) -> pl.Series:
        return cells


class ParquetSink(Sink):
    def __init__(self, blueprint: Blueprint) -> None:
        like, self._name = blueprint.like, blueprint.file
        kept = like.types if isinstance(like, ParquetSource) else {}
        self.takes_cells = bool(kept)
        self._schema = pa.schema(
            pa.field(name, kept[column.name], column.nullable) if kept else pa.field(name, type_for(column))
            for name, column in blueprint.columns.items()
        )

    def encode(self, values: pl.Series, originals: pl.Series | None, column: Column, name: str) -> pl.Series:
        field = self._schema.field(name)
        if values.has_nulls() and not field.nullable:
            raise Misfit("a NULL")
        if originals is not None and pa.types.is_floating(field.type):
            return values  # a masked float takes the precision of its original
        return Portable.of(column_of(name, field.type)).fit(values)

    def write(self, stream: Stream, batches: Iterable[pl.DataFrame]) -> None:
        with pq.ParquetWriter(stream, self._schema) as writer:
            for batch in batches:
                arrays = [self._array(cells, field) for cells, field in zip(batch, self._schema, strict=True)]
                writer.write_batch(pa.RecordBatch.from_arrays(arrays, schema=self._schema))

    def _array(self, cells: pl.Series, field: Any) -> Any:
        try:
            if cells.has_nulls() and not field.nullable:
                raise ValueError
            return from_text(cells, field.type)
        except _ERRORS:
            raise Refusal(
                f"A value does not fit {field.name} in {self._name}, which is {field.type}. "
                "Change its rule, or the target's format."
            ) from None

    def count(self, file: File) -> int:
        with _opened(file) as parquet:
            return int(parquet.metadata.num_rows)
