"""The interface through which one kind of database spells its dump."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import ClassVar, Protocol

import polars as pl

from connections.catalogue import Column, Table
from connections.stores.dumps.constraints import Constraints


class Output(Protocol):
    def write(self, content: bytes, /) -> object: ...


class DumpFormat(ABC):
    """Its methods are called in the order in which they stand here, while the source's snapshot is open."""

    enforces_types: ClassVar[bool] = True
    """Whether a restore would fail on a text that is too long for its column, or a number that is too large."""

    @abstractmethod
    def constraints(self) -> Constraints: ...

    @abstractmethod
    def texts(self) -> dict[str, str]:
        """Return the source's definitions that the dump holds, by the name of what they define."""

    @abstractmethod
    def begin(self, title: str) -> None:
        """Write what comes before the rows. The title goes into the file's first bytes."""

    @abstractmethod
    def encode(self, values: pl.Series, originals: pl.Series, column: Column) -> pl.Series:
        """Encode canonical values as cells, spelt like the cells that they replace."""

    @abstractmethod
    def write_rows(self, table: Table, batches: Iterable[pl.DataFrame]) -> int:
        """Write all of a table's rows, and count them in the text that was written."""

    @abstractmethod
    def finish(self) -> str:
        """Write what follows the rows. Return any sentences for the evidence, each after a space."""
