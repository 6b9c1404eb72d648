"""Fills a PostgreSQL database. One transaction drops the earlier copy, restores the new one and marks it."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psycopg
from psycopg import errors, sql
from psycopg.conninfo import conninfo_to_dict

from governance.errors import Refusal, listing
from maskgov.client.pull.destinations.base import LOCK_WAIT_SECONDS, Contents, Destination, Mark
from maskgov.client.pull.destinations.postgres import catalogue
from maskgov.client.pull.destinations.postgres.catalogue import Session
from maskgov.client.pull.destinations.postgres.restoring import restore_archive, restore_script
from maskgov.client.pull.destinations.scripts import open_dump
from maskgov.client.pull.offers import DumpFile
from maskgov.client.terminal import say

_CONNECT_SECONDS = 10
_LOCK = int.from_bytes(b"maskpull")
_SETTINGS = f"""SET search_path = ''; SET standard_conforming_strings = on; SET statement_timeout = 0;
SET idle_in_transaction_session_timeout = 0; SET lock_timeout = '{LOCK_WAIT_SECONDS}s'"""
_BUSY_SESSIONS = """
SELECT concat_ws(' ', nullif(application_name, ''), 'with the process id', pid) FROM pg_stat_activity
WHERE datname = current_database() AND pid <> pg_backend_pid() AND pid IN (SELECT pid FROM pg_locks)"""
_WAYS_OUT = {
    "0A000": "Install what is missing on your server, or use one as new as the source.",
    "58P01": "Install what is missing on your server.",
    "42501": "Pull as a superuser, or have one create what it names first.",
    "42704": "Create what is missing on your server, or use one as new as the source.",
    "53200": "Raise max_locks_per_transaction on your server.",
}


class PostgresDatabase(Destination):
    dialect = "postgresql"
    formats = ("sql", "sql.gz", "pg_dump")

    def __init__(self, url: str) -> None:
        try:
            given = conninfo_to_dict(url)
        except (psycopg.Error, UnicodeError):
            raise Refusal(
                "PostgreSQL cannot read the database's URL. Write a % as %25, and give only options that psql knows."
            ) from None
        defaults = {one.keyword.decode(): one.val.decode() for one in psycopg.pq.Conninfo.get_defaults() if one.val}
        address = defaults | given
        if not address.get("dbname"):
            raise Refusal("The URL names no database. Write it as postgresql://HOST/NAME.")
        self._url = url
        self._name = str(address["dbname"])
        self._timeout = address.get("connect_timeout") or _CONNECT_SECONDS
        host = address.get("host") or address.get("hostaddr") or address.get("service") or "localhost"
        self.label = f"the database {self._name} on {host}:{address.get('port')}"

    def inspect(self) -> Contents:
        if self._is_missing():
            with self._session("postgres") as server:
                may = catalogue.value(
                    server, "SELECT rolcreatedb OR rolsuper FROM pg_roles WHERE rolname = current_user"
                )
            obstacle = f"You may not create {self.label}, which is missing. Have it created with you as its owner."
            return Contents(obstacle="" if may else obstacle)
        with self._transaction() as session:
            return catalogue.contents(session)

    def restore(self, path: Path, dump: DumpFile, mark: Mark) -> Mark | None:
        was_missing = self._is_missing()
        if was_missing:
            self._on_server("CREATE DATABASE {}")
        try:
            with self._transaction() as session, open_dump(path, dump) as file:
                contents = catalogue.contents(session)
                self.refuse_unless_free(contents)
                if contents.mark:
                    catalogue.drop_all(session, contents.mark.found)
                mark = mark.after(contents.mark, was_missing=was_missing, found=catalogue.containers(session))
                (restore_archive if dump.format == "pg_dump" else restore_script)(session, file)
                session.execute(_SETTINGS)
                catalogue.write_mark(session, mark)
        except BaseException:
            with suppress(Refusal):
                if was_missing and not self.inspect().objects:
                    self._on_server("DROP DATABASE {}")
            raise
        return contents.mark

    def destroy(self, mark: Mark) -> str:
        with self._transaction() as session:
            self._refuse_unless_still(mark, catalogue.contents(session))
            catalogue.drop_all(session, mark.found)
            catalogue.write_mark(session, None)
        if mark.was_missing:
            with suppress(Refusal):  # someone is connected, and the rows are gone anyway
                self._on_server("DROP DATABASE {}")
                return f"Dropped {self.label}."
        return f"Emptied {self.label}."

    def _is_missing(self) -> bool:
        """A failed log-in has no error code, so ask the server's own database whether that is the cause."""
        try:
            with self._session(self._name):
                return False
        except Refusal:
            with suppress(Refusal), self._session("postgres") as server:
                if not server.execute("SELECT FROM pg_database WHERE datname = %s", [self._name]).rowcount:
                    return True
            raise

    def _on_server(self, statement: str) -> None:
        with self._session("postgres") as server:
            server.execute(sql.SQL(statement).format(sql.Identifier(self._name)))

    @contextmanager
    def _transaction(self) -> Iterator[Session]:
        with self._session(self._name) as session, session.transaction():
            session.execute("SELECT pg_advisory_xact_lock(%s)", [_LOCK])
            yield session

    @contextmanager
    def _session(self, database: str) -> Iterator[Session]:
        try:
            session = psycopg.connect(
                self._url,
                dbname=database,
                autocommit=True,
                prepare_threshold=None,
                connect_timeout=self._timeout,
                client_encoding="UTF8",
                application_name="maskgov pull",
            )
        except psycopg.Error as error:
            cause = str(error).splitlines()[0].rpartition("failed: ")[2]
            raise Refusal(f"Cannot connect to {self.label}: {' '.join(cause.split())}.") from None
        with session:
            session.add_notice_handler(_show_warning)
            try:
                session.execute(_SETTINGS)
                yield session
            except (errors.LockNotAvailable, errors.DeadlockDetected):
                users = listing((name for (name,) in session.execute(_BUSY_SESSIONS)), 3)
                raise self._in_use(f"a session {users}" if users else "another program") from None
            except psycopg.Error as error:
                cause = error.diag.message_primary or "the connection was lost"
                way_out = _WAYS_OUT.get(error.sqlstate or "", "")
                raise Refusal(f"PostgreSQL failed in {self.label}: {cause}. {way_out}".strip()) from None


def _show_warning(notice: errors.Diagnostic) -> None:
    if notice.severity_nonlocalized == "WARNING":
        say(f"Note: {notice.message_primary}")
