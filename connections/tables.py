"""Reads a small table whole, from a connection or an uploaded file."""

import re
import tempfile
from pathlib import Path

import polars as pl

from connections.catalogue import Selection
from connections.stores.access import AccessPolicy
from connections.stores.capabilities import (
    Source,
)
from connections.stores.files.folder_store import FolderStore
from connections.stores.files.options import FileOptions
from connections.stores.reading import TableScan
from governance.errors import Refusal, refuse_if

LARGEST_UPLOAD = 20 * 2**20
MOST_ROWS = 5_000_000
_MOST_BYTES = 500 * 2**20
_UPLOAD = "upload.csv"
_ABOUT_ADDRESS = re.compile(r"(?<=[.] )(?:(?![.] ).)*\bthe address\b.*")
"""The CSV reader's advice, from the first sentence that speaks of a connection's address."""


class _UploadStore(FolderStore):
    @property
    def options(self) -> FileOptions:
        return FileOptions(is_upload=True)


def read_table(store: Source, name: str) -> pl.DataFrame:
    """Read the table as text, without spaces round the cells and without empty rows."""
    with store.read(Selection.only([name])) as reader:
        if not reader.catalogue.tables:
            raise Refusal(f"There is no table or file {name}. Name it as the connection's inventory does.")
        refuse_if(reader.catalogue.unreadable.values())
        table = reader.catalogue.tables[0]
        columns = table.stored_columns
        frames = []
        rows = 0
        size = 0.0
        for batch in reader.read(TableScan(table, columns)):
            cells = [
                reader.decode(series, column) for series, column in zip(batch.iter_columns(), columns, strict=True)
            ]
            frames.append(pl.DataFrame(dict(zip(batch.columns, cells, strict=True))))
            rows = rows + batch.height
            size = size + batch.estimated_size()
            if rows > MOST_ROWS or size > _MOST_BYTES:
                raise Refusal(f"{name} has more than {MOST_ROWS:,} rows or 500 MB. Use a smaller one.")
    if not rows or not columns:
        raise Refusal(f"{name} has no rows under its header. Its first line must name the columns.")
    frame = pl.concat(frames).select(pl.all().fill_null("").str.strip_chars()).filter(pl.any_horizontal(pl.all() != ""))
    frame.columns = [column.name for column in columns]
    return frame


def read_upload(content: bytes) -> pl.DataFrame:
    """Read an upload with the reader of CSV sources, so that it may have any dialect that they may."""
    if len(content) > LARGEST_UPLOAD:
        raise Refusal("The file is larger than 20 MB. Split it, or put it on a connection.")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, _UPLOAD).write_bytes(content)
        try:
            return read_table(_UploadStore(Path(folder).as_uri(), "", AccessPolicy([Path(folder)])), _UPLOAD)
        except Refusal as refusal:
            raise Refusal(*map(_of_upload, refusal.problems)) from None


def _of_upload(problem: str) -> str:
    """Reword a problem for an upload, which has no address in which to declare its format."""
    advice = "Save it as plain CSV in UTF-8: one line of column names, then only rows, with no totals."
    return _ABOUT_ADDRESS.sub(advice, problem).replace(_UPLOAD, "The file", 1)
