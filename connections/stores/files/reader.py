"""Reads a place's files as tables."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial

import polars as pl

from connections.catalogue import Catalogue, Column, Selection, Table
from connections.stores.files.formats import format_of
from connections.stores.files.formats.base import File, FileSource, LeftOut
from connections.stores.files.options import FileOptions
from connections.stores.files.places.base import FilePlace, explaining
from connections.stores.mapping import file_and_sheet
from connections.stores.reading import NativeSchema, Reader, TableScan
from governance.errors import Problems, Refusal, collecting, listing

LABEL = "Files"


@dataclass(frozen=True)
class FileSchema(NativeSchema):
    place: FilePlace
    sources: Mapping[str, FileSource]
    """By table, the file's format and layout, which a copy of it keeps."""


def _wants_a_sheet_of(workbook: str, selected: Selection) -> bool:
    return f"{workbook}#" in selected or any(name.startswith(f"{workbook}#") for name in selected.names)


class FileReader(Reader):
    survives_errors = True

    def __init__(self, place: FilePlace, options: FileOptions, selected: Selection) -> None:
        with explaining(f"Listing {place}"):
            self._place = place
            self._entries = place.files()
        self._left_out: dict[str, LeftOut] = {}
        found: dict[str, FileSource | None] = {}
        problems = Problems()
        for name, entry in self._entries.items():
            is_wanted = name in selected or (name.lower().endswith(".xlsx") and _wants_a_sheet_of(name, selected))
            if not (kind := format_of(name, options)):
                found |= {name: None} if is_wanted else {}
            elif is_wanted or name.lower().endswith(".xlsx"):  # only its sheets' names tell whether it is wanted
                with collecting(problems if is_wanted else Problems()), explaining(f"Reading {name}"):
                    found |= kind.sources(File(name, entry.size, partial(place.open, name)), options, selected)
        self._sources = sources = {name: source for name, source in found.items() if source}
        self._native_schema = FileSchema(place, sources)
        self._decoders = {column.type: source for source in sources.values() for column in source.columns}
        others = [name for name in found if name not in sources]
        warning = f"Only tables in a known format are copied, and no hidden sheets. Not copied: {listing(others)}."
        self.catalogue = Catalogue(
            tables=tuple(Table(name=name, columns=source.columns) for name, source in sources.items()),
            store=LABEL,
            has_files=True,
            ignores_case=True,
            row_estimates={name: source.row_estimate for name, source in sources.items()},
            remarks={name: source.remark for name, source in sources.items()},
            formulas={name: source.formulas for name, source in sources.items() if source.formulas is not None},
            problems=tuple(problems),
            warnings=(warning,) if others else (),
        )

    def read(self, scan: TableScan) -> Iterator[pl.DataFrame]:
        table = scan.table
        name = file_and_sheet(table.name)[0]
        left_out = LeftOut()
        with explaining(f"Reading {table.name}"):
            yield from self._sources[table.name].batches(scan.columns, left_out)
            self._left_out[table.name] = left_out
            if self._place.find(name) != self._entries[name]:
                raise Refusal(f"{name} changed while it was being read. Run again when it is complete.")

    def left_out(self) -> str:
        return " ".join(f"{name}: {counts}." for name, counts in sorted(self._left_out.items()) if str(counts))

    def decode(self, cells: pl.Series, column: Column) -> pl.Series:
        return self._decoders[column.type].decode(cells, column)

    def null_cell(self, column: Column) -> str | None:
        return self._decoders[column.type].null_cell

    def code_page(self, table: Table, column: Column) -> str:
        encoding = self._sources[table.name].encoding
        return "" if encoding.lower().startswith("utf") else encoding

    def interrupt(self) -> None:
        """Reading a file never waits for long."""
