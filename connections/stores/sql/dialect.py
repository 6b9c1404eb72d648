"""What the shared assessment, writer, sink and storage need to know of one kind of database."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from typing import ClassVar, Literal

import polars as pl

from connections.catalogue import Column
from connections.stores.mapping import Mapped, Present
from connections.stores.portable import Family
from connections.stores.sql.connection import SqlConnection
from connections.stores.sql.definitions import Definition
from connections.stores.sql.merging import Merge
from connections.stores.sql.table_plan import InboundKey, TablePlan
from connections.stores.sql.types import TypeMap
from governance.errors import Refusal
from masking.columns import ColumnKind


class Dialect(SqlConnection):
    """A connection to a target. Methods take names without quotes, and cells that have been through `encode`."""

    types: ClassVar[TypeMap]
    longest_name: ClassVar[int] = 128
    name_unit: ClassVar[Literal["characters", "bytes"]] = "characters"
    copies_schema: ClassVar[bool] = False
    """Whether `TableWriter` gives a copy within this kind the source's own definitions."""
    equal_nulls_key: ClassVar[str] = "UNIQUE"
    """How a unique key in which NULLs are equal is written."""
    checks_nulls: ClassVar[bool] = False
    """Whether the database always refuses NULL in a NOT NULL column. Some make a value up instead."""
    merges_at_once: ClassVar[bool] = False
    """Whether `merge` is one statement, so that the rows of its tables may refer to each other in any order."""
    columns_ignore_case: ClassVar[bool] = True
    checks_references = True
    """Whether the database checks foreign keys during a load. If not, the writer does so afterwards."""
    nulls_collide = False
    """Whether a unique constraint takes only one NULL."""
    table_options = ""

    # Inspecting the target

    @abstractmethod
    def present_tables(self) -> dict[str, Present]:
        """Read all tables but maskgov's own."""

    @abstractmethod
    def definitions(self) -> list[Definition]:
        """Read the views, triggers and the like that a load must look at itself."""

    @abstractmethod
    def new_column(self, like: Column, *, is_native: bool, is_keyed: bool) -> Column:
        """Return a column of this database that holds what a source's column holds."""

    @abstractmethod
    def dependants(self, plan: TablePlan) -> list[str]:
        """Name what would break if the plan's replaced tables were dropped."""

    @abstractmethod
    def inbound_keys(self, plan: TablePlan) -> Iterable[InboundKey]:
        """Return the foreign keys from other tables to the existing tables that the plan loads."""

    @abstractmethod
    def fired_triggers(self, plan: TablePlan) -> list[str]:
        """Name the triggers that the load sets off. The words are part of a plan's digest."""

    @abstractmethod
    def stream_triggers(self) -> Iterable[tuple[str, str]]:
        """Return the table of each trigger that a sink cannot hold back, with the statement that stops it."""

    def lacks_key(self, one: Mapped) -> bool:
        """Tell whether the database would refuse this new table for want of a key."""
        return False

    def check_target(self, plan: TablePlan) -> None:
        """Add to the plan's findings what only this database has against the load, such as missing privileges."""
        return

    # Creating tables

    @abstractmethod
    def has_table(self, name: str) -> bool: ...

    def create_table(self, name: str, columns: Sequence[Column], keys: Sequence[str]) -> None:
        parts = [f"{self.quote(c.name)} {c.type}{'' if c.nullable else ' NOT NULL'}" for c in columns]
        self.run(f"CREATE TABLE {self.table(name)} ({', '.join([*parts, *keys])}) {self.table_options}".strip())

    def ensure_own_table(self, name: str, lengths: dict[str, int | None], key: Sequence[str]) -> list[Column]:
        """Create one of maskgov's tables unless it is there, and return its columns: texts of these lengths."""
        columns = [
            Column(name=column, type=self.own_text_type(length), kind=ColumnKind.TEXT, nullable=False)
            for column, length in lengths.items()
        ]
        if self.has_table(name):
            return columns
        try:
            with self.explaining(f"Creating {name}"):
                self.create_table(name, columns, self.enforced([f"PRIMARY KEY ({self.quote_all(key)})"]))
        except Refusal as refusal:
            if refusal.is_transient or not self.has_table(name):  # another stream may have been first
                raise
        return columns

    def own_text_type(self, length: int | None) -> str:
        return self.types.text.format(length) if length else self.types.others[Family.TEXT]

    def enforced(self, keys: Sequence[str]) -> list[str]:
        """Return those of these key clauses that the database can hold a table to."""
        return list(keys)

    # Rows

    def own_rows(self, name: str) -> str:
        """Return a present table for a FROM clause, without the rows of any table that inherits from it."""
        return self.table(name)

    def fit(self, values: pl.Series, column: Column) -> pl.Series:
        """Raise `Misfit` for a value that fits this type in other databases, but would be changed by this one."""
        return values

    @abstractmethod
    def encode(self, values: pl.Series, column: Column, originals: pl.Series | None = None) -> pl.Series:
        """Return canonical values as cells. `originals` are the cells that they replace, if of the same type."""

    @abstractmethod
    def insert(self, name: str, columns: Sequence[Column], batch: pl.DataFrame) -> None: ...

    def fill(self, name: str, columns: Sequence[Column], batches: Iterable[pl.DataFrame], *, is_new: bool) -> int:
        """Load an empty table and count its rows. With `is_new`, the open transaction may have created it."""
        for batch in batches:
            if batch.height:
                self.insert(name, columns, batch)
        return self.count(self.table(name))

    @abstractmethod
    def insert_atomically(self, name: str, columns: Sequence[Column], batch: pl.DataFrame) -> None:
        """Insert all rows or none, and commit them."""

    @abstractmethod
    def insert_statement(self, name: str, columns: Sequence[str], query: str) -> str:
        """Return the statement that inserts a query's rows as they are, whatever the table would do by default."""

    @abstractmethod
    def look_up(self, name: str, wanted: Sequence[str], column: str, value: str) -> pl.DataFrame:
        """Return the `wanted` texts of the rows in one of maskgov's tables that have `value` in `column`."""

    # Staged rows

    def stage_name(self, name: str, number: int) -> str:
        """Return the name of the table in which the rows for the table `name` wait until they are checked."""
        return self.beside(name, f"maskgov_stage_{number}")

    @abstractmethod
    def create_stage(self, merge: Merge) -> None: ...

    def analyze(self, quoted_tables: Sequence[str]) -> None:
        """Gather statistics, if the database would plan badly without them."""
        return

    def can_update(self, table: str, column: Column) -> bool:
        return True

    @abstractmethod
    def merge(self, merges: Sequence[Merge]) -> list[int]:
        """Update and insert from the staged rows, and return how many rows each table gained."""
