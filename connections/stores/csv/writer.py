"""Writes each file in the dialect of its original."""

from collections.abc import Iterable

import polars as pl

from connections.catalogue import Column, Table
from connections.stores.base import Receipt, Writer
from connections.stores.csv.folder import explaining
from connections.stores.csv.layout import Layout
from connections.stores.csv.reader import read_rows
from connections.stores.csv.records import is_quoted, quote
from connections.stores.csv.staging import Staging
from governance.errors import Refusal


class CsvWriter(Writer):
    def __init__(self, staging: Staging, layouts: dict[str, Layout]) -> None:
        self._staging, self._layouts = staging, layouts

    def encode(self, values: pl.Series, originals: pl.Series, table: Table, column: Column) -> pl.Series:
        return quote(values.fill_null(""), is_quoted(originals), self._layouts[table.name].separator)

    def load(self, table: Table, batches: Iterable[pl.DataFrame]) -> int:
        layout = self._layouts[table.name]
        with explaining(f"Writing {table.name}"):
            path = self._staging.add(table.name)
            with layout.create(path) as file:
                for batch in batches:
                    try:
                        file.write(_render(batch, layout))
                    except UnicodeError:
                        raise Refusal(
                            f"A masked value cannot be written in {layout.encoding}. Save {table.name} as UTF-8."
                        ) from None
            # Counted by reading the file back, so that the check does not take the writer's word.
            rows = read_rows(path, f"The copy of {table.name}", layout, int(layout.declares_separator))
            return sum(map(len, rows)) // len(layout.names)

    def receipt(self) -> Receipt:
        with explaining("Preparing to publish"):
            return self._staging.receipt()

    def publish(self) -> None:
        with explaining("Publishing"):
            self._staging.publish()

    def interrupt(self) -> None:
        """Writing a file never waits for long."""


def _render(batch: pl.DataFrame, layout: Layout) -> str:
    named = iter(batch.columns)
    cells = [pl.col(next(named)) if name else pl.lit("") for name in layout.names]
    # A row that masking has emptied must not read as an empty line.
    is_blank = pl.all_horizontal(pl.all().str.strip_chars() == "")
    cells[0] = pl.when(is_blank).then(pl.lit('""')).otherwise(cells[0])
    lines = pl.concat_str(cells, separator=layout.separator) + layout.line_break
    return str(batch.select(lines.str.join("")).item())
