"""Keeps unique substitutions in files, one for each scope."""

import polars as pl

from connections.stores.files.places.base import FilePlace, explaining
from connections.stores.storage import ASSIGNMENTS, Storage
from governance.errors import Refusal


class FileStorage(Storage):
    def __init__(self, place: FilePlace) -> None:
        self._place = place

    def load(self, scope: str) -> pl.DataFrame:
        name = _name_of(scope)
        with explaining(f"Reading {self._place}/{name}"):
            if not self._place.find(name):
                return ASSIGNMENTS.to_frame()
            with self._place.open(name) as file:
                content = file.read()
        try:
            return pl.read_csv(content, schema=ASSIGNMENTS)
        except pl.exceptions.PolarsError:
            raise Refusal(f"{self._place}/{name} is damaged. Restore it from your backup.") from None

    def add(self, scope: str, pairs: pl.DataFrame) -> None:
        content = pl.concat([self.load(scope), pairs]).write_csv().encode()
        with explaining(f"Writing to {self._place}"), self._place.create(_name_of(scope)) as file:
            file.write(content)


def _name_of(scope: str) -> str:
    return f"assignments-{scope}.csv"
