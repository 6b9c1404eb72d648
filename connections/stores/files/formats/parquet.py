"""Parquet. The copy is a new file, whose statistics and dictionaries come from its own values."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from connections.catalogue import Column
from connections.stores.files.formats.arrow_text import bare, column_of, from_text, to_text, type_for
from connections.stores.files.formats.base import File, FileBlueprint, FileSink, FileSource, LeftOut, check_names
from connections.stores.files.places.base import Stream
from connections.stores.portable import Misfit, Portable
from connections.stores.reading import BATCH_BYTES, joined_batches, positional
from governance.errors import Refusal

_MOST_BATCH_ROWS = 2**16
_FIRST_ROWS = 1024
_LONG_VALUE = 2**17
_ERRORS = (pa.ArrowException, ValueError, OverflowError, pl.exceptions.PolarsError)


@contextmanager
def _opened(file: File) -> Iterator[Stream]:
    with file.open() as stream:
        try:
            yield stream
        except (*_ERRORS, OSError) as error:
            if getattr(error, "errno", None):
                raise
            raise Refusal(
                f"{file.name} cannot be read as Parquet: it is damaged, cut short or encrypted. "
                "Export it again, or leave it out of the job's tables."
            ) from None


def _parquet(stream: Stream, **options: Any) -> Any:
    # Spark's INT96 moments would wrap round in nanoseconds, such as those of the year 9999.
    return pq.ParquetFile(stream, buffer_size=2**20, pre_buffer=False, coerce_int96_timestamp_unit="us", **options)


def _longest_entry(array: Any) -> int:
    """Return the length of the longest value in the array's dictionaries, however deep they lie."""
    if isinstance(array, pa.ExtensionArray):
        return _longest_entry(array.storage)
    if pa.types.is_dictionary(array.type):
        return int(pc.max(pc.binary_length(array.dictionary)).as_py() or 0)
    if pa.types.is_struct(array.type):
        return max(map(_longest_entry, array.flatten()), default=0)
    return _longest_entry(array.values) if pa.types.is_nested(array.type) else 0


def _rows_at_once(stream: Stream, facts: Any, number: int) -> int:
    """Return how many rows of a group are safe to decode. Its stated size counts a repeated value only once."""
    group = facts.row_group(number)
    size = group.total_byte_size
    for place in range(group.num_columns):
        chunk = group.column(place)
        width = max(facts.schema.column(place).length or 0, 16)
        if "DELTA_BYTE_ARRAY" in chunk.encodings:  # each value may repeat the one before
            width += min(chunk.total_uncompressed_size, _LONG_VALUE)
        elif chunk.physical_type == "BYTE_ARRAY" and chunk.has_dictionary_page:
            reader = _parquet(stream, metadata=facts, read_dictionary=[place]).reader
            firsts = reader.iter_batches(_FIRST_ROWS, [number], column_indices=[place], use_threads=False)
            entries = (_longest_entry(batch.column(0)) for batch in firsts)
            width += next(filter(None, entries), 0)  # the dictionary comes whole, with the first value
        size += width * chunk.num_values
    return int(max(min(2 * BATCH_BYTES * group.num_rows // max(size, 1), _MOST_BATCH_ROWS), 1))


class ParquetSource(FileSource):
    def __init__(self, file: File) -> None:
        with _opened(file) as stream:
            parquet = _parquet(stream)
            fields = list(parquet.schema_arrow)
            facts = parquet.metadata
        check_names([field.name for field in fields], file.name)
        self._file = file
        self.types = {field.name: bare(field.type) for field in fields}
        self.columns = tuple(column_of(f.name, self.types[f.name], nullable=f.nullable) for f in fields)
        self.row_estimate = facts.num_rows
        self.remark = "Parquet"

    def batches(self, columns: Sequence[Column], left_out: LeftOut) -> Iterator[pl.DataFrame]:
        frames = self._frames([column.name for column in columns])
        return joined_batches(
            (frame, int(frame.estimated_size()) + 16 * frame.height * max(frame.width, 8)) for frame in frames
        )

    def _frames(self, names: list[str]) -> Iterator[pl.DataFrame]:
        with _opened(self._file) as stream:
            parquet = _parquet(stream)
            for number in range(parquet.num_row_groups):
                rows = _rows_at_once(stream, parquet.metadata, number)
                for batch in parquet.iter_batches(rows, [number], columns=names, use_threads=False):
                    batch.validate(full=True)  # text that is not UTF-8 must not reach Polars
                    yield positional((to_text(batch.column(name)) for name in names), batch.num_rows)

    def decode(self, cells: pl.Series, column: Column) -> pl.Series:
        return cells


class ParquetSink(FileSink):
    def __init__(self, blueprint: FileBlueprint) -> None:
        like = blueprint.like
        self._name = blueprint.file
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
        with _opened(file) as stream:
            return int(_parquet(stream).metadata.num_rows)
