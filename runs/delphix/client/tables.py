"""Reads files as the planned tables that they stand for."""

from collections.abc import Iterator, Mapping

import polars as pl

from connections.catalogue import Catalogue, Column
from connections.names import Names, Place
from connections.stores.reading import Reader, TableScan, positional
from governance.errors import Refusal

Blanks = Mapping[Place, str | None]
"""This says whether an empty cell is NULL or "", in the columns where the extract leaves no doubt.

An engine may write the two alike.
"""


class TableFiles(Reader):
    """This reader presents files as tables. The cells that it yields are already decoded."""

    def __init__(self, catalogue: Catalogue, files: Mapping[str, tuple[Reader, str]], blanks: Blanks) -> None:
        self.catalogue = catalogue
        self._files = files
        self._blanks = blanks

    def read(self, scan: TableScan) -> Iterator[pl.DataFrame]:
        table = scan.table
        columns = scan.columns
        reader, name = self._files[table.name]
        file = next(found for found in reader.catalogue.tables if found.name == name)
        theirs = {column.name: column for column in file.columns}
        names = Names(theirs, ignore_case=True)
        found = {column.name: theirs[own] for column in table.stored_columns if (own := names.find(column.name))}
        if not len(found) == len(theirs) == len(table.stored_columns):  # what stands there instead may be a row
            raise Refusal(
                f"The first line of {name} does not name the columns of {table.name}. "
                "Have the engine's file format keep the header."
            )
        for frame in reader.read(TableScan(file, [found[column.name] for column in columns])):
            values = []
            for column, cells in zip(columns, frame.iter_columns(), strict=True):
                read = reader.decode(cells, found[column.name])
                place = Place(table.name, column.name)
                read = read.set(reader.is_null(cells), None)
                values.append(
                    read.set(read.fill_null("") == "", self._blanks[place]) if place in self._blanks else read
                )
            yield positional(values, frame.height)

    def decode(self, cells: pl.Series, column: Column) -> pl.Series:
        return cells

    def interrupt(self) -> None:
        """Reading a file never waits for long."""
