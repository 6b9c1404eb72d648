"""A stream's place in a binary log. maskgov creates nothing in the source."""

import hashlib
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress

import sqlalchemy as sa

from connections.catalogue import Catalogue, Selection
from connections.stores.cdc.changes import Feed, Keys, Listener, Shapes, Snapshot
from connections.stores.findings import Findings
from connections.stores.sql.mysql.binlog import Position, position_lost
from connections.stores.sql.mysql.listener import MysqlListener
from connections.stores.sql.mysql.readiness import NO_LOG, assess_source, log_status, read_followed, unreadable_tables
from connections.stores.sql.mysql.session import MysqlSession
from connections.stores.sql.reader import SqlReader
from governance.errors import Refusal, TransientRefusal, refuse_if

_BESIDE_THE_ROWS = re.compile(r",\n  (?:FULLTEXT |SPATIAL )?KEY .*[^,\n]| AUTO_INCREMENT=\d+")


class MysqlFeed(Feed):
    def __init__(self, connect: Callable[[], MysqlSession]) -> None:
        self._connect = connect
        self._waiting: MysqlSession | None = None

    @contextmanager
    def _session(self, doing: str) -> Iterator[MysqlSession]:
        with closing(self._connect()) as session, session.explaining(doing):
            yield session

    def assess(self, catalogue: Catalogue, whole_rows: Mapping[str, str]) -> Findings:
        with self._session("Inspecting the binary log's settings") as session:
            return assess_source(session, catalogue)

    def unsent(self, catalogue: Catalogue) -> set[str]:
        with self._session("Reading the catalogue") as session:
            return unreadable_tables(session, catalogue)

    @contextmanager
    def snapshot(self, selected: Selection, *, is_first: bool) -> Iterator[Snapshot]:
        with closing(self._connect()) as session:
            with session.explaining("Opening the source"):
                if not session.is_mariadb:
                    self._snapshot_under_lock(session, selected)
                reader = SqlReader(session, selected)
                shapes = _shapes(session, selected)
            refuse_if(reader.catalogue.problems)
            if not session.binlog_position:
                raise Refusal(NO_LOG)
            yield Snapshot(reader, str(Position.at(*session.binlog_position)), shapes)

    def _snapshot_under_lock(self, session: MysqlSession, selected: Selection) -> None:
        """MySQL does not say where in its log a snapshot is, so writers wait for the moment that it takes."""
        with self._session("Holding the source's writers back") as other:
            self._waiting = other
            try:
                other.run(
                    f"LOCK TABLES {', '.join(f'{other.table(n)} READ' for n in other.users_tables() if n in selected)}"
                )
            finally:
                self._waiting = None
            session.take_snapshot()
            file, offset, *_ = log_status(other)
            session.binlog_position = file, int(offset)

    def head(self) -> str:
        with self._session("Finding the log's end") as session:
            return str(Position.at(*log_status(session)[:2]))

    def shapes(self, selected: Selection) -> Shapes:
        with self._session("Reading the catalogue") as session:
            return _shapes(session, selected)

    @contextmanager
    def listen(self, catalogue: Catalogue, keys: Keys, since: str, until: str | None = None) -> Iterator[Listener]:
        with closing(self._connect()) as session:
            with session.explaining("Reading the catalogue"):
                followed = read_followed(session, catalogue, keys, [])
                start = Position.of(since)
                stop = Position.of(until) if until else None
                if start > Position.at(*log_status(session)[:2]):
                    raise position_lost(start)
            if stop and start > stop:  # a transaction is in the log a moment before snapshots see it
                raise TransientRefusal("The source's snapshot is behind the stream.")
            yield MysqlListener(session, catalogue, followed, start, stop)

    def retained(self) -> int:
        """The source keeps its log by its own expiry, and none of it for a stream."""
        return 0

    def behind(self, position: str) -> int:
        if not position:  # its first copy has no snapshot yet
            return 0
        since = Position.of(position)
        with self._session("Measuring the binary log") as session:
            ends = [Position.at(file, size) for file, size, *_ in session.rows("SHOW BINARY LOGS")]
        return sum(end.offset - (since.offset if end.file == since.file else 0) for end in ends if end > since)

    def release(self) -> None:
        """There is nothing to let go of."""

    def interrupt(self) -> None:
        if waiting := self._waiting:
            waiting.interrupt()


def _shapes(session: MysqlSession, selected: Selection) -> Shapes:
    shapes = {}
    for name in [name for name in session.users_tables() if name in selected]:
        with suppress(sa.exc.ProgrammingError):  # it has just been dropped
            statement = _BESIDE_THE_ROWS.sub("", session.create_statement(name))
            shapes[name] = [hashlib.sha256(statement.encode()).hexdigest()[:16]]
    return shapes
