"""One open connection to a database, whatever its driver: how statements are run, and how names are written."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, ClassVar, Protocol

JOURNAL = "maskgov_journal"
BOOKMARKS = "maskgov_streams"
TARGET_MARKER = "maskgov_target"
"""An administrator creates this table to say that a database may be overwritten."""
SCRATCH = re.compile(r"(?:.*\.)?maskgov_(?:new|old|stage)_[0-9]+")
"""Matches the tables that a run keeps in the target only while it lasts."""


class Result(Protocol):
    @property
    def rowcount(self) -> int: ...


class SqlConnection(ABC):
    """A table's name is `schema.table` where there is a `default_schema`, and otherwise bare."""

    label: ClassVar[str]
    dialect_name: ClassVar[str]
    """The `dialect` of this kind of database's catalogues."""
    quotes: ClassVar[str] = '""'
    begin: ClassVar[str] = "BEGIN"
    default_schema: str | None = None
    owner: str | None = None
    """The schema of the tables with bare names, if it is not the user's."""
    ignores_case = False
    """Whether the names of tables are the same in any letter case."""
    is_in_transaction = False
    """Whether a sink has a transaction open, which any other transaction then joins."""

    @abstractmethod
    def run(self, statement: str) -> Result: ...

    @abstractmethod
    def rows(self, query: str) -> Sequence[Any]: ...

    def value(self, query: str) -> Any:
        return self.rows(query)[0][0]

    def count(self, quoted_table: str) -> int:
        return int(self.value(f"SELECT count(*) FROM {quoted_table}"))

    @abstractmethod
    def explaining(self, doing: str, columns: Sequence[str] = ()) -> AbstractContextManager[None]:
        """Turn the driver's errors into refusals, which say what was being done and may name one of `columns`."""

    @abstractmethod
    def interrupt(self) -> None:
        """From another thread, make a statement that is waiting fail soon."""

    def quote(self, name: str) -> str:
        opening = self.quotes[0]
        closing = self.quotes[1]
        return opening + name.replace(closing, 2 * closing) + closing

    def quote_all(self, names: Sequence[str]) -> str:
        """Return the names as a list for a statement."""
        return ", ".join(map(self.quote, names))

    def split(self, name: str) -> tuple[str | None, str]:
        """Return a table's schema, and its own name."""
        schema, _, own = name.partition(".")
        return (schema, own) if self.default_schema else (self.owner, name)

    def table(self, name: str) -> str:
        """Return a table's name in quotes."""
        return ".".join(map(self.quote, filter(None, self.split(name))))

    def beside(self, name: str, own: str) -> str:
        """Return the name of the table `own` in the same schema as the table `name`."""
        return f"{self.split(name)[0]}.{own}" if self.default_schema else own

    def own_table(self, own: str, schema: str = "") -> str:
        """Return the name of one of maskgov's tables, which is in the default schema unless another is given."""
        return f"{schema or self.default_schema}.{own}" if self.default_schema else own

    def is_maskgovs(self, name: str) -> bool:
        return name in map(self.own_table, (JOURNAL, BOOKMARKS, TARGET_MARKER)) or bool(SCRATCH.fullmatch(name))
