"""Fills a MySQL or MariaDB database: the tables are loaded under hidden names, and then renamed all at once."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import pymysql
from pymysql.constants import ER

from governance.errors import Refusal
from maskgov.client.pull.destinations.base import Contents, Destination, Mark
from maskgov.client.pull.destinations.mysql import marks
from maskgov.client.pull.destinations.mysql.server import Address, Session, quoted
from maskgov.client.pull.destinations.mysql.staging import Stager
from maskgov.client.pull.destinations.mysql.swap import SWAP_LOCK, swap
from maskgov.client.pull.destinations.scripts import open_dump
from maskgov.client.pull.offers import DumpFile

_TRUST = "Pull as root, or have root run: SET GLOBAL log_bin_trust_function_creators = 1"
_GRANT = "The user needs all privileges on this database."
_WAYS_OUT = {
    ER.DBACCESS_DENIED_ERROR: _GRANT,
    ER.TABLEACCESS_DENIED_ERROR: _GRANT,
    ER.NET_PACKET_TOO_LARGE: "Raise max_allowed_packet on your server.",
    ER.UNKNOWN_COLLATION: "Use a server of the source's kind and version.",
    ER.BINLOG_UNSAFE_ROUTINE: _TRUST,
    ER.BINLOG_CREATE_ROUTINE_NEED_SUPER: _TRUST,
}


class MysqlDatabase(Destination):
    dialect = "mysql"
    formats = ("sql", "sql.gz")

    def __init__(self, url: str) -> None:
        self._address = address = Address.of(url)
        self._name = quoted(address.database)
        self.label = f"the database {address.database} on {address.socket or f'{address.host}:{address.port}'}"

    def inspect(self) -> Contents:
        with self._locked() as session:
            return _contents(session) if _enter(session) else Contents()

    def restore(self, path: Path, dump: DumpFile, mark: Mark) -> Mark | None:
        with self._locked() as session:
            was_missing = not _enter(session)
            if was_missing:
                session.run(f"CREATE DATABASE {self._name} CHARACTER SET utf8mb4")
                _enter(session)
            try:
                self.refuse_unless_free(_contents(session))
                with open_dump(path, dump) as script:
                    staged = Stager(session).load(script)
                contents = _visible_contents(session)  # the lock keeps out other pulls, but not an application
                self.refuse_unless_free(contents)
                marks.write_next_mark(session, mark.after(contents.mark, was_missing=was_missing))
                swap(self._address, staged)
            except BaseException:
                with suppress(pymysql.Error):  # the next pull clears up
                    if _has_no_swap(session) and not _contents(session).objects and was_missing:
                        session.run(f"DROP DATABASE {self._name}")
                raise
        return contents.mark

    def destroy(self, mark: Mark) -> str:
        with self._locked() as session:
            self._refuse_unless_still(mark, _contents(session) if _enter(session) else Contents())
            if mark.was_missing:
                session.run(f"DROP DATABASE {self._name}")
                return f"Dropped {self.label}."
            # The tables go last, since the mark counts only while they are there.
            session.drop(session.programs() + session.tables())
            marks.remove_mark(session)
        return f"Emptied {self.label}."

    @contextmanager
    def _locked(self) -> Iterator[Session]:
        try:
            with closing(Session(self._address)) as session:
                if not (session.lock("pull") and _has_no_swap(session)):
                    raise self._in_use("another pull")
                yield session
        except pymysql.Error as error:
            code, cause = error.args if len(error.args) == 2 else (0, "")
            if code in (ER.LOCK_WAIT_TIMEOUT, ER.LOCK_DEADLOCK):
                raise self._in_use() from None
            said = f"MySQL failed in {self.label}: {cause or 'the connection was lost'}."
            raise Refusal(f"{said} {_WAYS_OUT.get(code, '')}".strip()) from None


def _has_no_swap(session: Session) -> bool:
    """Wait for a swap that has outlived its pull, and return whether it has ended."""
    has_ended = session.lock(SWAP_LOCK)
    session.unlock(SWAP_LOCK)
    return has_ended


def _enter(session: Session) -> bool:
    """Use the database, and return False if it is missing."""
    try:
        session.connection.select_db(session.database)
    except pymysql.Error as error:
        if error.args[0] != ER.BAD_DB_ERROR:
            raise
        return False
    return True


def _contents(session: Session) -> Contents:
    session.reset()
    marks.settle(session)
    return _visible_contents(session)


def _visible_contents(session: Session) -> Contents:
    objects = [found for found in session.tables() + session.programs() if not found.is_hidden]
    return Contents(marks.present_mark(session), [f"the {kind.lower()} {name}" for kind, name in objects])
