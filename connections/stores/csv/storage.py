"""Keeps unique substitutions in a folder, a file for each scope."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from connections.stores.base import ASSIGNMENTS, STORAGE_IS_BUSY, Storage
from connections.stores.csv.folder import explaining
from governance.errors import Refusal


class FolderStorage(Storage):
    def __init__(self, folder: Path, descriptor: int) -> None:
        self._folder, self._descriptor = folder, descriptor

    def _path(self, scope: str) -> Path:
        return self._folder / f"assignments-{scope}.csv"

    def load(self, scope: str) -> pl.DataFrame:
        path = self._path(scope)
        try:
            with explaining(f"Reading {path}"):
                return pl.read_csv(path.read_bytes(), schema=ASSIGNMENTS) if path.exists() else ASSIGNMENTS.to_frame()
        except pl.exceptions.PolarsError:
            raise Refusal(f"{path} is damaged. Restore it from your backup.") from None

    def add(self, scope: str, pairs: pl.DataFrame) -> None:
        draft = self._folder / f".assignments-{scope}"
        with explaining(f"Writing to {self._folder}"):
            with draft.open("wb") as file:
                pl.concat([self.load(scope), pairs]).write_csv(file)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(self._path(scope))
            os.fsync(self._descriptor)


@contextmanager
def open_storage(folder: Path) -> Iterator[Storage]:
    with explaining(f"Opening {folder}"):
        folder.mkdir(exist_ok=True)
        descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Refusal(STORAGE_IS_BUSY) from None
        yield FolderStorage(folder, descriptor)
    finally:
        os.close(descriptor)
