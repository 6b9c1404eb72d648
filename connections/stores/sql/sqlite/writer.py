"""Builds a copy in one transaction."""

import secrets
import sqlite3
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from connections.stores.loading import Loading, statements_of
from connections.stores.mapping import Mapped
from connections.stores.reading import Reader
from connections.stores.sql.session import SqlSession
from connections.stores.sql.sqlite import whole_file
from connections.stores.sql.sqlite.schema import APPLICATIONS_PRAGMAS, in_creation_order
from connections.stores.sql.sqlite.session import SqliteSession
from connections.stores.sql.writer import TableWriter
from connections.stores.writing import Dump, Receipt
from governance.errors import Refusal

PRAGMAS = ("foreign_keys = OFF", "secure_delete = ON", "cache_size = -64000")
_REFUSED = (sqlite3.SQLITE_TRANSACTION, sqlite3.SQLITE_SAVEPOINT, sqlite3.SQLITE_ATTACH, sqlite3.SQLITE_DETACH)
_LATER_CHANGES = 1000


def has_published(session: SqlSession, receipt: Receipt) -> bool:
    """Publishing sets the file's schema counter to a random number, and so leaves no table of maskgov's in it."""
    return bool(0 <= session.value("PRAGMA schema_version") - receipt["schema_version"] < _LATER_CHANGES)


def _authorize(action: int, name: str | None, value: str | None, *_: str | None) -> int:
    sets_pragma = action == sqlite3.SQLITE_PRAGMA and value is not None and name not in APPLICATIONS_PRAGMAS
    return sqlite3.SQLITE_DENY if sets_pragma or action in _REFUSED else sqlite3.SQLITE_OK


class SqliteWriter(TableWriter):
    defers_foreign_keys = False

    def __init__(
        self, session: SqliteSession, reader: Reader, loading: Loading, path: Path, reveal: Callable[[], None]
    ) -> None:
        """The session is of the file at `path`, or of the draft that `reveal` moves there."""
        for pragma in PRAGMAS:
            session.run(f"PRAGMA {pragma}")
        session.run(session.begin)
        super().__init__(session, reader, loading)
        self._session = session
        self._path = path
        self._reveal = reveal
        self._dump: Dump | None = None
        self._version = 2**20 + secrets.randbelow(2**30)
        if self._copied_schema:
            is_all_new = len(self._plan.present) == len(self._plan.replaced)
            for pragma in APPLICATIONS_PRAGMAS if is_all_new else ():
                session.run(f"PRAGMA {pragma} = {self._copied_schema.session.value(f'PRAGMA {pragma}')}")
        for definition in reversed(self._plan.replaced_definitions):
            session.drop(definition)
        for name in self._plan.replaced.values():
            session.drop_table(name)
        self._is_only_the_copy = whole_file.is_empty(session) and not loading.follow

    def _new_name(self, one: Mapped, number: int) -> str:
        return one.name

    def _create(self, one: Mapped) -> None:
        if self._plan.is_whole:
            self._session.run(self._schema.tables[one.name])
        else:
            super()._create(one)

    def _finish_new(self) -> None:
        for definition in in_creation_order(self._schema.definitions):
            with self._session.explaining(f"Creating {definition}"):
                self._session.create(definition)

    def after_load(self) -> int:
        session = self._session
        statements = list(statements_of(self._loading.after_load, "sqlite"))
        session.driver.set_authorizer(_authorize)
        for number, (_, statement) in enumerate(statements, 1):
            with session.explaining(f"Statement {number} of after_load"):
                session.driver.execute(statement).fetchall()
        session.driver.set_authorizer(None)
        self._check_references(set(self._plan.present))
        return len(statements)

    def rows_in(self, name: str) -> int | None:
        return super().rows_in(name) if name in self._session.table_names() else None

    def receipt(self) -> Receipt:
        return {"schema_version": self._version}

    def publish(self) -> None:
        with self._session.explaining("Publishing"):
            self._session.run(f"PRAGMA schema_version = {self._version}")
            version = whole_file.data_version(self._session)
            self._session.run("COMMIT")
        if self._is_only_the_copy and (written := self._session.path):
            with suppress(Refusal):  # the copy is good, even if it cannot be handed out as a file
                self._dump = whole_file.close_as_dump(
                    self._session, written, self._path.name, version=version, is_new=written != self._path
                )
        self._reveal()

    def published(self) -> Receipt:
        return {"dump": self._dump.model_dump()} if self._dump else {}
