"""The one transaction of the target in which a copy is built and published."""

import threading
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress

import polars as pl
import psycopg
from psycopg import sql

from connections.stores.errors import TargetBusy
from connections.stores.loading import Loading, statements_of
from connections.stores.sql.postgres import copy_text
from connections.stores.sql.postgres.catalogue.native_schema import PostgresSchema
from connections.stores.sql.postgres.errors import describe, explaining
from connections.stores.sql.postgres.server import IDENTITY, PostgresSession, value_of
from connections.stores.writing import Receipt, Writer
from governance.errors import Refusal

_WRITER_LOCK = int.from_bytes(b"maskgov")
SWAP_WAIT = 1
"""The seconds for which readers may queue behind one try at the swap."""
SWAP_PATIENCE = 900
"""The seconds for which the swap is tried."""

_COUNTING = """
SELECT format('SELECT count(*) FROM %%s %%I.%%I', CASE relkind WHEN 'r' THEN 'ONLY' END, nspname, relname)
FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
WHERE nspname = %s AND relname = %s AND relkind IN ('r', 'p')
  AND has_table_privilege(c.oid, 'SELECT') AND NOT row_security_active(c.oid)
"""


def try_writer_lock(session: PostgresSession) -> bool:
    return bool(value_of(session, "SELECT pg_try_advisory_xact_lock(%s)", [_WRITER_LOCK]))


def search_path_of(session: PostgresSession, first: str = "") -> str:
    path = value_of(session, "SELECT reset_val FROM pg_settings WHERE name = 'search_path'")
    return ", ".join(filter(None, [first, path]))


def use_search_path(session: PostgresSession, of: PostgresSession, first: str = "", *, is_local: bool = True) -> None:
    session.execute("SELECT set_config('search_path', %s, %s)", [search_path_of(of, first), is_local])


def copy_in(
    session: PostgresSession,
    into: sql.Composable,
    columns: Sequence[str],
    batches: Iterable[pl.DataFrame],
    *,
    freeze: bool,
) -> int:
    """Load rows by COPY, and return how many the server took."""
    statement = copy_text.copy_statement(into, columns) + sql.SQL(" (FREEZE)" if freeze else "")
    with session.cursor() as cursor:
        with cursor.copy(statement) as copy:
            for batch in batches:
                copy.write(memoryview(copy_text.render(batch)))
        return cursor.rowcount


def copy_rows(
    session: PostgresSession,
    name: str,
    into: sql.Composable,
    columns: Sequence[str],
    batches: Iterable[pl.DataFrame],
    *,
    freeze: bool,
) -> int:
    with explaining(f"Writing {name}", columns):
        return copy_in(session, into, columns, batches, freeze=freeze)


def cancel(session: PostgresSession) -> None:
    with suppress(psycopg.Error):
        session.cancel_safe(timeout=5)


def begin_writing(session: PostgresSession, source: PostgresSchema | None) -> None:
    """Begin the transaction that publishes a copy, and take the lock that keeps other runs out."""
    session.execute("BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL work_mem = '64MB'")  # for foreign keys
    # Asked again on these very sessions, in case a name has come to mean another server.
    if source and source.identity == value_of(session, IDENTITY):
        raise Refusal("The target is the source under another name. Point it at another database.")
    if not try_writer_lock(session):
        raise TargetBusy


class TransactionWriter(Writer):
    """Its session is in the transaction of `begin_writing`."""

    def __init__(self, session: PostgresSession, loading: Loading) -> None:
        self._session = session
        self._loading = loading
        self._is_interrupted = threading.Event()

    def _lock_readers_out(self, tables: Sequence[str]) -> None:
        """New readers queue behind a waiting lock, so this waits briefly, gives way, and tries again."""
        deadline = time.monotonic() + SWAP_PATIENCE
        session = self._session
        while tables:
            try:
                with session.transaction():
                    session.execute(f"SET LOCAL statement_timeout = '{SWAP_WAIT + len(tables) // 500}s'")
                    session.execute(f"LOCK {', '.join(tables)}".encode())
                    session.execute("SET LOCAL statement_timeout = 0")
                return
            except (psycopg.errors.QueryCanceled, psycopg.errors.DeadlockDetected):
                if self._is_interrupted.wait(2 * SWAP_WAIT) or time.monotonic() > deadline:
                    raise describe("55P03", "Swapping the new tables in") from None

    def after_load(self) -> int:
        statements = list(statements_of(self._loading.after_load, "postgres"))
        schema = self._loading.target_schema
        with explaining("Preparing after_load"):
            use_search_path(self._session, self._session, sql.Identifier(schema).as_string() if schema else "")
            self._session.execute("SET LOCAL row_security = on")
        for number, (_, statement) in enumerate(statements, 1):
            with explaining(f"Statement {number} of after_load"):
                # Inside EXECUTE, the server refuses to end the transaction, however that is spelt or wrapped.
                block = sql.SQL("BEGIN EXECUTE {}; END").format(statement).as_string(self._session)
                self._session.execute(sql.SQL("DO {}").format(block))
        with explaining("Checking constraints after after_load"):
            self._session.execute("SET CONSTRAINTS ALL IMMEDIATE")
        return len(statements)

    def rows_in(self, name: str) -> int | None:
        with explaining(f"Counting the rows of {name}"):
            found = self._session.execute(_COUNTING, name.split(".", 1)).fetchone()
            return int(value_of(self._session, found[0].encode())) if found else None

    def receipt(self) -> Receipt:
        with explaining("Preparing to publish"):
            return {"transaction": value_of(self._session, "SELECT pg_current_xact_id()::text")}

    def publish(self) -> None:
        with explaining("Publishing"):
            if self._session.execute("COMMIT").statusmessage != "COMMIT":
                raise Refusal("The target rolled the copy back. Run again.")

    def interrupt(self) -> None:
        self._is_interrupted.set()
        cancel(self._session)
