"""What the stores of SQL databases share, and what those on servers do."""

import threading
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any, ClassVar, Generic, TypeVar

from connections.catalogue import Catalogue, Selection
from connections.stores.base import AddressableStore, Probe
from connections.stores.capabilities import (
    QueryableSource,
    StorageProvider,
    Target,
)
from connections.stores.errors import StorageBusy, TargetBusy
from connections.stores.findings import Findings
from connections.stores.loading import Loading
from connections.stores.mapping import counters_of
from connections.stores.reading import Reader
from connections.stores.sql.address import ServerAddress
from connections.stores.sql.after_load import row_statements
from connections.stores.sql.assessment import assess_tables
from connections.stores.sql.connection import SCRATCH
from connections.stores.sql.hosted_store import HostedStore
from connections.stores.sql.journal import Journal
from connections.stores.sql.journal_writer import JournalWriter
from connections.stores.sql.native_schema import SqlSchema
from connections.stores.sql.primaries import primary_problems
from connections.stores.sql.protection import Protection
from connections.stores.sql.queries import MOST_ROWS, MOST_SECONDS, checked_query
from connections.stores.sql.reader import SqlReader
from connections.stores.sql.server_session import ServerSession
from connections.stores.sql.session import SqlSession
from connections.stores.sql.storage import TableStorage
from connections.stores.storage import Storage
from connections.stores.writing import Receipt, Writer
from governance.errors import Refusal, collecting, refuse_if

AnySession = TypeVar("AnySession", bound=SqlSession)
SAME_PLACE = "The target is the source under another name. Point it at another database."
_PRIMARY = "The target is the primary that the source replicates. Point it at another database."
_WRITING = "write"
_STORING = "store"
_DYING_SECONDS = 10


class SqlStore(AddressableStore, QueryableSource, Target, StorageProvider, Generic[AnySession]):
    @abstractmethod
    def connect(self, *, as_target: bool) -> AnySession: ...

    @abstractmethod
    def check_after_load(self, script: str, session: AnySession) -> None: ...

    @contextmanager
    def _looking(self, doing: str, *, as_target: bool) -> Iterator[AnySession]:
        with closing(self.connect(as_target=as_target)) as session, session.explaining(doing):
            yield session

    def catalogue(self, selected: Selection) -> Catalogue:
        with self._looking("Reading the catalogue", as_target=False) as session:
            catalogue = SqlReader(session, selected).catalogue
            return catalogue.model_copy(update={"counters": session.counters(catalogue.tables)})

    @contextmanager
    def read(self, selected: Selection) -> Iterator[Reader]:
        with closing(self.connect(as_target=False)) as session:
            with session.explaining("Opening the source"):
                reader = SqlReader(session, selected)
            refuse_if(reader.catalogue.problems)
            yield reader

    def ask(self, query: str) -> list[dict[str, Any]]:
        with self._looking("Running the query", as_target=False) as session:
            checked = checked_query(query, session.grammar)
            limit = threading.Timer(MOST_SECONDS, session.interrupt)
            session.take_snapshot()
            limit.start()
            try:
                return [dict(row) for row in session.run(checked).mappings().fetchmany(MOST_ROWS + 1)]
            finally:
                limit.cancel()

    def assess(self, catalogue: Catalogue, loading: Loading) -> Findings:
        with self._looking("Inspecting the target", as_target=True) as session:
            plan = assess_tables(session, catalogue, loading)
            findings = plan.findings
            own = session.counters(plan.present[one.name] for one in plan.existing)
            findings.counters = catalogue.counters if plan.is_whole else counters_of(plan.mapped, own)
            with collecting(findings.problems):
                self.check_after_load(loading.after_load, session)
            if isinstance(session, ServerSession):
                findings.problems += primary_problems(session, plan, loading)
        return findings


class ServerStore(HostedStore, SqlStore[ServerSession]):
    all_or_nothing = (
        "New tables are built under other names and swapped in under a journal. Rows go into existing tables in one "
        "transaction."
    )
    writer: ClassVar[type[JournalWriter]] = JournalWriter

    @abstractmethod
    def log_in(self, server: ServerAddress) -> ServerSession: ...

    @abstractmethod
    def protection(self, server: ServerAddress, session: ServerSession) -> Protection: ...

    def is_experimental(self, session: ServerSession) -> bool:
        return bool(self.experimental)

    def connect(self, *, as_target: bool) -> ServerSession:
        server = self._server_of(self.url, self._password)
        if not server.user:
            raise Refusal(f"The connection names no user. Enter one, as in {self.example}.")
        return self.log_in(server)

    def check_after_load(self, script: str, session: ServerSession) -> None:
        list(row_statements(script, session))

    def probe(self, *, as_target: bool) -> Probe:
        server = self._server_of(self.url)
        with self._looking("Identifying the server", as_target=as_target) as session:
            if as_target and session.is_read_only():
                raise Refusal("The target is read-only, as a replica is. Point it at a database that can be written.")
            summary = f"Logged in to {server.database} as {server.user}, on {session.version()}."
            notes = [self.protection(server, session).value]
            if self.is_experimental(session):
                notes.append(self.experimental)
            may_be_replica = not as_target and session.may_be_replica()
            return Probe(session.identity(), summary, tuple(notes), may_be_replica=may_be_replica)

    @contextmanager
    def write(self, reader: Reader, loading: Loading) -> Iterator[Writer]:
        with closing(self.connect(as_target=True)) as session:
            with session.explaining("Preparing the target"):
                # Asked again on these very sessions, in case a name has come to mean another server.
                native = reader.native_schema(SqlSchema)
                source = native.session if native else None
                if isinstance(source, ServerSession) and source.identity() == session.identity():
                    raise Refusal(SAME_PLACE)
                if isinstance(source, ServerSession) and source.is_replica_of(session):
                    raise Refusal(f"{_PRIMARY} {session.if_not_primary}")
                if not session.lock(_WRITING):
                    raise TargetBusy
                Journal(session).settle()
                writer = self.writer(session, reader, loading)
            try:
                with session.explaining("Preparing the target"):
                    writer.prepare()
                yield writer
            finally:
                session.close()  # it may have been interrupted, so another clears up
                with suppress(Refusal):
                    self._settle(_DYING_SECONDS)

    def _settle(self, seconds: int) -> set[str] | None:
        with self._looking("Asking whether the copy was published", as_target=True) as session:
            return Journal(session).settle() if session.lock(_WRITING, seconds) else None

    def has_leftovers(self) -> bool:
        with self._looking("Looking for shadow tables", as_target=True) as session:
            return any(map(SCRATCH.fullmatch, session.table_names()))

    def settle(self, receipt: Receipt | None) -> bool | None:
        published = self._settle(1)
        if receipt is None:
            return False
        return None if published is None else receipt["token"] in published

    @contextmanager
    def storage(self) -> Iterator[Storage]:
        with closing(self.connect(as_target=True)) as session:
            with session.explaining("Opening the storage"):
                if not session.lock(_STORING, 1):
                    raise StorageBusy
            yield TableStorage(session)
