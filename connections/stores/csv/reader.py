"""Reads a folder's files as tables."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from connections.catalogue import Catalogue, Column, Selection, Table
from connections.stores.base import BATCH_BYTES, Reader, positional
from connections.stores.csv.folder import explaining, list_files
from connections.stores.csv.layout import Dialect, Layout, detect_layout
from connections.stores.csv.records import Records, read_records, unquote
from governance.errors import Refusal, collecting, listing
from masking.arrays import Array
from masking.columns import ColumnKind

SUFFIXES = (".csv", ".tsv")
_TRAILER = (
    r"(?i)^\W*(?:[\d,.]+ (?:rows?|records?|lines?)\b|(?:(?:grand )?totals?|rows?|records?|count|end"
    r"|trailer|trl|generated|exported|printed|source|notes?|copyright|confidential|page)(?::| +\S)"
    r"|(?:end|eof)\W*$)|^[#©]|^\W+$"
)
_MOST_TRAILER_LINES = 10


class CsvReader(Reader):
    survives_errors = True

    def __init__(self, folder: Path, dialect: Dialect, selected: Selection) -> None:
        self.folder = folder
        self.layouts: dict[str, Layout] = {}
        self._stamps: dict[str, tuple[int, int, int]] = {}
        problems: list[str] = []
        names = list_files(folder)
        for name in names:
            if name.lower().endswith(SUFFIXES) and selected(name):
                with collecting(problems), explaining(f"Reading {name}"):
                    if not (folder / name).resolve().is_relative_to(folder):
                        raise Refusal(f"{name} is a link to somewhere outside the folder. Put the file itself there.")
                    self._stamps[name] = self._stamp(name)
                    self.layouts[name] = detect_layout(folder / name, name, dialect)
        others = [name for name in names if not name.lower().endswith(SUFFIXES) and selected(name)]
        self.catalogue = Catalogue(
            tables=tuple(
                Table(
                    name=name,
                    columns=tuple(Column(name=n, type="text", kind=ColumnKind.TEXT) for n in layout.names if n),
                )
                for name, layout in self.layouts.items()
            ),
            store="CSV files",
            has_files=True,
            ignores_case=True,
            row_estimates={
                name: round(self._stamps[name][0] / layout.bytes_per_row) for name, layout in self.layouts.items()
            },
            remarks={name: str(layout) for name, layout in self.layouts.items()},
            problems=tuple(problems),
            warnings=(f"Only .csv and .tsv files are copied. Not copied: {listing(others)}.",) if others else (),
        )

    def _stamp(self, name: str) -> tuple[int, int, int]:
        status = (self.folder / name).stat()
        return status.st_size, status.st_mtime_ns, status.st_ino

    def batches(self, table: Table, columns: Sequence[Column]) -> Iterator[pl.DataFrame]:
        layout = self.layouts[table.name]
        places = [layout.names.index(column.name) for column in columns]
        with explaining(f"Reading {table.name}"):
            for cells in read_rows(self.folder / table.name, table.name, layout, layout.header_record):
                width = len(layout.names)
                for place, name in enumerate(layout.names):
                    if name is None and (unquote(cells.gather_every(width, place)).str.strip_chars() != "").any():
                        raise Refusal(
                            f"{table.name} has values in column {place + 1}, which has no name. Name it in the header."
                        )
                yield positional((cells.gather_every(width, place) for place in places), len(cells) // width)
            if self._stamp(table.name) != self._stamps[table.name]:
                raise Refusal(f"{table.name} changed while it was being read. Run again when it is complete.")

    def decode(self, cells: pl.Series, column: Column) -> pl.Series:
        return unquote(cells)

    def interrupt(self) -> None:
        """Reading a file never waits for long."""


def read_rows(path: Path, name: str, layout: Layout, header_record: int) -> Iterator[pl.Series]:
    """The cells of the rows below the header, end to end, without empty rows and trailer lines."""
    width, to_skip = len(layout.names), header_record + 1
    held: list[tuple[Records, Array]] = []  # what is a trailer only if no row follows
    with layout.open(path) as file:
        for records in read_records(file, name, layout.separator, BATCH_BYTES // 2):  # cutting needs room of its own
            is_row = ~records.is_blank
            is_row[:to_skip] = False
            to_skip = max(to_skip - len(is_row), 0)
            body = np.flatnonzero(is_row & ~_reads_like_trailer(records, width))
            is_last = np.arange(len(is_row)) > (body[-1] if len(body) else -1)
            if len(body):
                yield from (_cells(part, rows, name, layout) for part, rows in [*held, (records, is_row & ~is_last)])
                held = []
            if (is_row & is_last).any():
                held.append((records, is_row & is_last))
            if sum(rows.sum() for _, rows in held) > _MOST_TRAILER_LINES:
                yield from (_cells(part, rows, name, layout) for part, rows in held)
                held = []


def _reads_like_trailer(records: Records, width: int) -> Array:
    """A note such as "Total: 12 rows", alone on its line or followed by bare separators."""
    is_note: Array = (records.has_first_cell_only | (records.widths < width)) & (width > 1)
    is_note[is_note] = unquote(records.cells.gather(records.starts[is_note])).str.contains(_TRAILER).to_numpy()
    return is_note


def _cells(records: Records, is_row: Array, name: str, layout: Layout) -> pl.Series:
    wrong = np.flatnonzero(is_row & ((records.widths != len(layout.names)) | records.has_stray_quote))
    if len(wrong):
        raise _wrong_row(records, wrong[0], name, layout)
    return records.cells.filter(pl.Series(np.repeat(is_row, records.widths)))


def _wrong_row(records: Records, number: int, name: str, layout: Layout) -> Refusal:
    place = f"{name}, line {records.line_of(number)}"
    if records.has_stray_quote[number]:
        return Refusal(f'{place}: a quote is not closed where its cell ends. Inside quotes, write a quote as "".')
    return Refusal(
        f"{place}: the row has {records.widths[number]} cells, but the header on line {layout.header_line} has "
        f"{len(layout.names)}. Correct the row, and put quotes round any cell that holds a separator."
    )
