"""Keeps unique substitutions in a table."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

import polars as pl

from connections.stores.errors import StorageBusy
from connections.stores.sql.postgres import copy_text
from connections.stores.sql.postgres.errors import explaining
from connections.stores.sql.postgres.server import Server, Session, value_of
from connections.stores.storage import ASSIGNMENTS, Storage

_LOCK = int.from_bytes(b"maskgovS")
_CREATE = """
CREATE TABLE IF NOT EXISTS public.maskgov_assignments (scope text, original text, entry text NOT NULL,
    PRIMARY KEY (scope, entry))
"""


class TableStorage(Storage):
    def __init__(self, session: Session) -> None:
        self._session = session

    def load(self, scope: str) -> pl.DataFrame:
        query = "COPY (SELECT original, entry FROM public.maskgov_assignments WHERE scope = %s) TO STDOUT"
        with explaining("Reading the storage"), self._session.cursor() as cursor, cursor.copy(query, [scope]) as copy:
            return copy_text.parse([*map(bytes, copy)], 2).rename({"c0": "original", "c1": "entry"}).cast(ASSIGNMENTS)

    def add(self, scope: str, pairs: pl.DataFrame) -> None:
        statement = "COPY public.maskgov_assignments (original, entry, scope) FROM STDIN"
        with explaining("Writing to the storage"), self._session.cursor() as cursor, cursor.copy(statement) as copy:
            copy.write(copy_text.render(pairs.with_columns(scope=pl.lit(scope))))


@contextmanager
def open_storage(server: Server) -> Iterator[Storage]:
    with explaining("Opening the storage"):
        session = server.connect(read_only=False)
    with closing(session):
        with explaining("Opening the storage"):
            if not value_of(session, "SELECT pg_try_advisory_lock(%s)", [_LOCK]):
                raise StorageBusy
            session.execute(_CREATE)
        yield TableStorage(session)
