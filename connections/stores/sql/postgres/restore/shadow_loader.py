"""Loads chunks into shadow tables, from any thread of any worker. However often one is tried, it is there once."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from queue import Empty, SimpleQueue

import polars as pl
from psycopg import sql

from connections.catalogue import Column, Table
from connections.stores.reading import JoinToken
from connections.stores.sql.postgres import copy_text
from connections.stores.sql.postgres.catalogue.native_schema import PostgresSchema
from connections.stores.sql.postgres.errors import explaining
from connections.stores.sql.postgres.server import PostgresServer, PostgresSession, value_of
from connections.stores.sql.postgres.transaction import cancel, copy_rows, search_path_of
from connections.stores.writing import Loader


class Sessions:
    """A pool of sessions that bear the shadow's name, by which those of a dead worker are found."""

    def __init__(self, server: PostgresServer, name: str, search_path: str, stack: ExitStack) -> None:
        self._server = server
        self._name = name
        self._search_path = search_path
        self._idle = SimpleQueue[PostgresSession]()
        self._all = list[PostgresSession]()
        stack.callback(self.close)

    @contextmanager
    def one(self) -> Iterator[PostgresSession]:
        try:
            session = self._idle.get_nowait()
        except Empty:
            session = self._server.connect(read_only=False)
            self._all.append(session)
            # Only the commit that publishes them waits for a standby.
            session.execute("SET synchronous_commit = local; SET work_mem = '64MB'")
            session.execute(
                "SELECT set_config('application_name', %s, false), set_config('search_path', %s, false) AS path",
                [self._name, self._search_path],
            )
        yield session
        self._idle.put(session)

    def interrupt(self) -> None:
        for session in list(self._all):
            cancel(session)

    def close(self) -> None:
        for session in self._all:
            session.close()


class _Chunk(Loader):
    def __init__(self, shadow: "ShadowLoader", session: PostgresSession | None) -> None:
        self._shadow = shadow
        self._session = session

    def encode(self, values: pl.Series, originals: pl.Series, table: Table, column: Column) -> pl.Series:
        return copy_text.encode(values, column)

    def load(self, table: Table, batches: Iterable[pl.DataFrame]) -> int:
        if not self._session:  # an earlier try committed it, and only what its checks saw was lost
            return sum(batch.height for batch in batches)
        names = [column.name for column in table.stored_columns]
        return copy_rows(self._session, table.name, self._shadow.table(table.name), names, batches, freeze=False)

    def interrupt(self) -> None:
        self._shadow.sessions.interrupt()


class ShadowLoader(_Chunk):
    def __init__(self, server: PostgresServer, source: PostgresSchema, join_token: JoinToken, stack: ExitStack) -> None:
        super().__init__(self, None)
        self._relations = source.survey.relations
        self.join_token = join_token
        with explaining("Preparing the target"):
            self.sessions = Sessions(server, join_token["name"], search_path_of(source.session, "pg_catalog"), stack)

    def table(self, name: str) -> sql.Identifier:
        root = self._relations[name].members[0]
        return sql.Identifier(self.join_token["schemas"][root.schema], root.name)

    def load(self, table: Table, batches: Iterable[pl.DataFrame]) -> int:
        with self.chunk(None) as chunk:
            return chunk.load(table, batches)

    @contextmanager
    def chunk(self, number: int | None) -> Iterator[Loader]:
        ledger = sql.Identifier(self.join_token["name"], "chunks")
        claim = sql.SQL(
            "WITH new AS (INSERT INTO {} VALUES ({}) ON CONFLICT DO NOTHING RETURNING 1) SELECT count(*) FROM new"
        )
        with explaining("Writing to the target"), self.sessions.one() as session, session.transaction():
            yield _Chunk(self, session if value_of(session, claim.format(ledger, number)) else None)
