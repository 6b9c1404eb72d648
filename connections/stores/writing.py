"""The interfaces through which every target's rows are written."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Literal, Self

import polars as pl
from pydantic import BaseModel

from connections.catalogue import Column, Table
from connections.stores.findings import Findings
from connections.stores.reading import JoinToken, Reader
from governance.errors import Refusal

Receipt = dict[str, Any]


class Dump(BaseModel, frozen=True):
    """A dump is a whole database that a run published as one file."""

    file: str
    sha256: str
    size: int
    format: Literal["sql", "sql.gz", "pg_dump", "sqlite"]
    """`sqlite` is a database file, which needs no restoring."""
    dialect: Literal["postgresql", "mysql", "sqlite"]

    @classmethod
    def of(cls, receipt: Receipt | None) -> Self | None:
        return cls.model_validate(receipt["dump"]) if receipt and "dump" in receipt else None


class Loader(ABC):
    """Takes masked rows."""

    join_token: JoinToken = {}

    def chunk(self, number: int | None) -> AbstractContextManager["Loader"]:
        """Open one chunk. With a join token, chunks load side by side, and one that is loaded twice is there once."""
        return nullcontext(self)

    def loaded(self, table: Table) -> None:  # noqa: B027
        """Note that all of the table's chunks have been loaded."""

    def keeps_types(self, table: Table) -> bool:
        """Tell whether its columns' types arrive as the source spells them, which may be with a list of values."""
        return False

    def copied_texts(self, reader: Reader) -> dict[str, str]:
        """Return as much of the source's definitions as goes with the rows. By default, that is their names."""
        if reader.catalogue.has_files:
            return {}
        texts = {}
        for table in reader.catalogue.tables:
            types = [column.type for column in table.columns] if self.keeps_types(table) else []
            texts[f"table {table.name}"] = " ".join([table.name, *(column.name for column in table.columns), *types])
        return texts

    def passes(self, table: Table, column: Column) -> bool:
        """Tell whether the source's cells can be written as they are, without `encode`."""
        return True

    @abstractmethod
    def encode(self, values: pl.Series, originals: pl.Series, table: Table, column: Column) -> pl.Series:
        """Encode canonical values as cells, spelt like the cells that they replace."""

    @abstractmethod
    def load(self, table: Table, batches: Iterable[pl.DataFrame]) -> int:
        """Return the number of rows that the target says it holds. The source is already busy with the next tables."""

    @abstractmethod
    def interrupt(self) -> None:
        """From another thread, make a call that is waiting on the target fail soon."""


class Writer(Loader):
    """Builds a copy that nobody sees before `publish`. Leaving its context without that discards it."""

    findings: Findings
    """What the writer found in the target when it was opened."""

    def complete(self) -> str | None:
        """Build what goes with the rows. Return what held, if the store has constraints."""
        return None

    def formulas(self) -> str:
        """Count the cells that were written so far, and that a spreadsheet would run."""
        return ""

    def swap(self) -> str | None:
        """Do the part of `complete` that makes the target's readers wait, and so is put off until the last moment."""
        return None

    def after_load(self) -> int:
        """Run the job's own SQL on the new data, and return the number of statements."""
        raise Refusal("Only a database can run after_load.")

    def rows_in(self, name: str) -> int | None:
        """Count a table's rows after `after_load`, by its name in the target. None means that it cannot be read."""
        return None

    @abstractmethod
    def receipt(self) -> Receipt:
        """Return what `Target.settle` needs in order to tell, after a crash, whether `publish` took effect."""

    @abstractmethod
    def publish(self) -> None: ...

    def published(self) -> Receipt:
        """Return what is added to the receipt after `publish`, because it could not be known before."""
        return {}
