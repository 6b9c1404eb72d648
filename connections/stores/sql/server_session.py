"""A session on a database server, where a copy is built beside the target's tables and then takes their names."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from connections.catalogue import Column
from connections.stores.sql.session import SqlSession


class ServerSession(SqlSession):
    if_not_primary: ClassVar[str] = ""
    """Tells the user what to do where `is_replica_of` is mistaken."""

    @abstractmethod
    def identity(self) -> str: ...

    @abstractmethod
    def version(self) -> str: ...

    @abstractmethod
    def is_read_only(self) -> bool: ...

    @abstractmethod
    def lock(self, purpose: str, seconds: int = 0) -> bool:
        """Try to take this database's lock for a purpose. It is held until the session ends."""

    @abstractmethod
    def rename(self, pairs: Sequence[tuple[str, str]]) -> None:
        """Rename tables, all at once if the database can."""

    def is_replica_of(self, other: "ServerSession") -> bool:
        """Tell whether this database replicates the other, where `identity` does not show it."""
        return False

    def may_be_replica(self) -> bool:
        """Tell whether this database shows signs of having a primary that `is_replica_of` could miss."""
        return False

    def may_be_primary(self) -> bool:
        """Tell whether this database could be such a primary."""
        return False

    def without_rollback(self) -> set[str]:
        """Return the tables whose changes cannot be undone."""
        return set()

    def check_references(self, *, wanted: bool) -> None:
        """Turn the database's checks of foreign keys on or off, where they are off only for the load's sake."""

    def finishing(self, name: str, columns: Sequence[Column]) -> list[str]:
        """Return the statements to run for a table that has got rows, once it is published."""
        return []
