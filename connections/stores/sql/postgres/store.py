from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from typing import Any

from connections.catalogue import Catalogue, Selection
from connections.stores.address import AddressField
from connections.stores.base import Probe
from connections.stores.capabilities import (
    ChangeSource,
    ChangeTarget,
    JoinableSource,
    JoinableTarget,
    QueryableSource,
    StorageProvider,
)
from connections.stores.cdc.changes import Feed, Sink
from connections.stores.errors import StorageBusy
from connections.stores.findings import Findings
from connections.stores.loading import Follow, Loading, statements_of
from connections.stores.mapping import counters_of
from connections.stores.reading import JoinToken, Reader
from connections.stores.sql.address import server_settings
from connections.stores.sql.assessment import assess_tables
from connections.stores.sql.hosted_store import HostedStore
from connections.stores.sql.postgres.catalogue.extension_rows import configuration_warnings, left_behind
from connections.stores.sql.postgres.catalogue.native_schema import PostgresSchema
from connections.stores.sql.postgres.catalogue.survey import Survey, survey
from connections.stores.sql.postgres.dialect import PostgresDialect
from connections.stores.sql.postgres.errors import explaining
from connections.stores.sql.postgres.quoting import quote
from connections.stores.sql.postgres.reader import open_reader
from connections.stores.sql.postgres.replication.feed import PostgresFeed
from connections.stores.sql.postgres.restore.large_objects import unreadable_columns
from connections.stores.sql.postgres.restore.preflight import assess_target
from connections.stores.sql.postgres.restore.requirements import read_requirements, unmet_requirements
from connections.stores.sql.postgres.restore.shadow_loader import ShadowLoader
from connections.stores.sql.postgres.restore.shadow_writer import PostgresShadowWriter
from connections.stores.sql.postgres.restore.shadows import create_shadow, drop_shadows, planned_method, shadows_in
from connections.stores.sql.postgres.restore.steps import Restore
from connections.stores.sql.postgres.restore.writer import InPlaceWriter
from connections.stores.sql.postgres.sequences import read_counters
from connections.stores.sql.postgres.server import (
    CLONE_MARKER,
    DIALECT_NAME,
    EXAMPLE,
    IDENTITY,
    LABEL,
    TLS_MODES,
    PostgresServer,
    PostgresSession,
    major_version,
    programs_for,
    value_of,
)
from connections.stores.sql.postgres.sink import PostgresSink, assess_following
from connections.stores.sql.postgres.transaction import begin_writing
from connections.stores.sql.postgres.writer import PostgresWriter
from connections.stores.sql.protection import Protection
from connections.stores.sql.queries import MOST_ROWS, MOST_SECONDS, checked_query
from connections.stores.sql.storage import TableStorage
from connections.stores.storage import Storage
from connections.stores.writing import Loader, Receipt, Writer
from governance.errors import Refusal, collecting

_STORAGE_LOCK = int.from_bytes(b"maskgovS")


class PostgresStore(
    HostedStore, ChangeSource, QueryableSource, JoinableSource, ChangeTarget, JoinableTarget, StorageProvider
):
    schemes = ("postgresql", "postgres")
    label = LABEL
    example = EXAMPLE
    all_or_nothing = "One transaction of the target publishes the whole copy."
    port = 5432
    settings = (
        *server_settings(port),
        AddressField(
            "sslmode",
            "TLS",
            "verify-full, which checks the certificate and its name, unless the host is this machine.",
            choices=TLS_MODES,
        ),
        AddressField("sslrootcert", "Certificate authority", "A file where maskgov runs, or system."),
    )

    @classmethod
    def _server_of(cls, url: str, password: str = "") -> PostgresServer:
        return PostgresServer.from_url(url, password)

    @property
    def _server(self) -> PostgresServer:
        return self._server_of(self.url, self._password)

    @contextmanager
    def _looking(self, doing: str) -> Iterator[PostgresSession]:
        with explaining(doing), closing(self._server.connect(read_only=True)) as session:
            session.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
            yield session

    def probe(self, *, as_target: bool) -> Probe:
        with self._looking("Identifying the server with pg_control_system()") as session:
            version = major_version(session)
            if not as_target:
                programs_for(version)
                if value_of(session, f"SELECT {CLONE_MARKER}"):  # or its origin would pass for another database
                    raise Refusal(
                        "This database's comment marks it as a maskgov clone, which may be overwritten. "
                        "Remove that comment to use it as a source."
                    )
            elif value_of(session, "SELECT pg_is_in_recovery()"):
                raise Refusal("The target is a read-only replica. Point it at a database that can be written.")
            summary = f"Logged in to {session.info.dbname} as {session.info.user}, on PostgreSQL {version}."
            sslmode = session.info.get_parameters().get("sslmode", "")
            protection = Protection.of(sslmode, is_encrypted=session.pgconn.ssl_in_use)
            return Probe(value_of(session, IDENTITY), summary, (protection.value,), _if_cloned(session.info.dbname))

    def catalogue(self, selected: Selection) -> Catalogue:
        with self._looking("Reading the catalogue") as session:
            return _for_planning(session, survey(session, selected))

    def read(self, selected: Selection) -> AbstractContextManager[Reader]:
        return open_reader(self._server, selected)

    def ask(self, query: str) -> list[dict[str, Any]]:
        limited = f"SELECT to_json(asked) FROM ({checked_query(query, 'postgres')}) asked LIMIT {MOST_ROWS + 1}"
        with self._looking("Running the query") as session:
            session.execute(f"SET LOCAL statement_timeout = '{MOST_SECONDS}s'".encode())
            return [row[0] for row in session.execute(limited.encode())]

    def assess(self, catalogue: Catalogue, loading: Loading) -> Findings:
        with self._looking("Inspecting the target") as session:
            if _rebuilds_schema(catalogue, loading):
                session.execute("ROLLBACK; BEGIN READ WRITE")  # to try what the user may do; it is never committed
                preflight = assess_target(session, catalogue, loading.load)
                findings = preflight.findings
                findings.write_method = planned_method(session, preflight)
                findings.problems += unmet_requirements(session, catalogue)
                findings.counters = catalogue.counters
            else:
                plan = assess_tables(PostgresDialect(session), catalogue, loading)
                findings = plan.findings
                findings.counters = counters_of(
                    plan.mapped, read_counters(session, [one.name for one in plan.existing])
                )
            findings.warnings += configuration_warnings(catalogue, are_copied=_rebuilds_schema(catalogue, loading))
        with collecting(findings.problems):
            list(statements_of(loading.after_load, "postgres"))
        return findings

    @contextmanager
    def write(self, reader: Reader, loading: Loading) -> Iterator[Writer]:
        with ExitStack() as stack:
            with explaining("Preparing the target"):
                session = stack.enter_context(closing(self._server.connect(read_only=False)))
                drop_shadows(session)
                writer = self._writer(session, reader, loading, stack)
            yield writer

    def _writer(self, session: PostgresSession, reader: Reader, loading: Loading, stack: ExitStack) -> Writer:
        source = reader.native_schema(PostgresSchema)
        begin_writing(session, source)
        if not (source and _rebuilds_schema(reader.catalogue, loading)):
            return PostgresWriter(session, reader, loading)
        restore = Restore(session, source, loading)
        if shadow := create_shadow(self._server, restore, stack):
            return PostgresShadowWriter(restore, shadow, stack)
        return InPlaceWriter(restore)

    def join_reading(self, selected: Selection, join_token: JoinToken) -> AbstractContextManager[Reader]:
        return open_reader(self._server, selected, join_token["snapshot"])

    @contextmanager
    def join_writing(self, reader: Reader, join_token: JoinToken) -> Iterator[Loader]:
        source = reader.native_schema(PostgresSchema)
        if not source:
            raise Refusal("Only a copy from PostgreSQL can be written by several workers.")
        with ExitStack() as stack:
            yield ShadowLoader(self._server, source, join_token, stack)

    def feed(self, follow: Follow, name: str) -> Feed:
        return PostgresFeed(self._server, follow.publication, name)

    def assess_following(self, loading: Loading) -> Findings:
        with self._looking("Inspecting the target") as session:
            return assess_following(session, loading)

    @contextmanager
    def sink(self, loading: Loading, name: str) -> Iterator[Sink]:
        with ExitStack() as stack:
            with explaining("Preparing the target"):
                sink = PostgresSink(stack.enter_context(closing(self._server.connect(read_only=False))), loading, name)
            yield sink

    @contextmanager
    def storage(self) -> Iterator[Storage]:
        with ExitStack() as stack:
            with explaining("Opening the storage"):
                session = stack.enter_context(closing(self._server.connect(read_only=False)))
                if not value_of(session, "SELECT pg_try_advisory_lock(%s)", [_STORAGE_LOCK]):
                    raise StorageBusy
            yield TableStorage(PostgresDialect(session))

    def has_leftovers(self) -> bool:
        with self._looking("Looking for shadow tables") as session:
            return bool(shadows_in(session))

    def settle(self, receipt: Receipt | None) -> bool | None:
        with explaining("Opening the target"), closing(self._server.connect(read_only=False)) as session:
            drop_shadows(session)
        if receipt is None:
            return False
        with self._looking("Asking whether the copy was published") as session:
            status = value_of(session, "SELECT pg_xact_status(%s::xid8)", [receipt["transaction"]])
        return None if status == "in progress" else status == "committed"


def _for_planning(session: PostgresSession, found: Survey) -> Catalogue:
    """Add what only a plan asks, which a run is spared."""
    catalogue = found.catalogue
    if catalogue.problems:
        return catalogue
    readable = [relation for name, relation in found.relations.items() if name not in catalogue.unreadable]
    more = {
        "counters": read_counters(session, found.relations),
        "cannot_keep": unreadable_columns(session, readable),
        "requirements": read_requirements(session, catalogue, found.excluded),
        "warnings": (*catalogue.warnings, *left_behind(session, catalogue)),
    }
    return catalogue.model_copy(update=more)


def _if_cloned(database: str) -> str:
    return (
        "A restored snapshot or a branch looks the same, and so does a standby that has taken over from production. "
        "Only if this one may be overwritten, have its administrator run there, with a name that no other clone has: "
        f"COMMENT ON DATABASE {quote(database)} IS 'maskgov clone: staging';"
    )


def _rebuilds_schema(catalogue: Catalogue, loading: Loading) -> bool:
    return catalogue.dialect == DIALECT_NAME and loading.load.rebuilds and not loading.renames
