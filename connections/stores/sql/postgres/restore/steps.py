"""The steps by which a PostgreSQL source's schema is rebuilt in a target. A writer chooses their order."""

from collections.abc import Callable, Iterable

import psycopg
from psycopg import sql

from connections.stores.loading import Loading
from connections.stores.sql.postgres.catalogue.native_schema import PostgresSchema
from connections.stores.sql.postgres.catalogue.objects import PG_CLASS, Dependencies
from connections.stores.sql.postgres.catalogue.schema_dump import DumpEntry, without
from connections.stores.sql.postgres.catalogue.tables import read_relations, read_tables
from connections.stores.sql.postgres.errors import explaining
from connections.stores.sql.postgres.grants import Grants
from connections.stores.sql.postgres.restore import large_objects
from connections.stores.sql.postgres.restore.preflight import assess_target, drop
from connections.stores.sql.postgres.sequences import exhaustion_note, position_sequences
from connections.stores.sql.postgres.server import PostgresSession, major_version
from connections.stores.sql.postgres.transaction import use_search_path
from governance.errors import Refusal, listing, refuse_if

_VALIDATED = """
SELECT (SELECT count(*) FROM pg_index
        WHERE indrelid = ANY (%(tables)s::regclass[]) AND indisunique AND indisvalid) AS keys,
    count(*) FILTER (WHERE contype = 'f') AS foreign_keys, count(*) FILTER (WHERE contype = 'c') AS checks
FROM pg_constraint WHERE conrelid = ANY (%(tables)s::regclass[]) AND convalidated AND conparentid = 0
"""
_NOT_TRIED_AGAIN = (psycopg.errors.QueryCanceled, psycopg.errors.LockNotAvailable)


def analyze(session: PostgresSession, tables: Iterable[sql.Composable]) -> None:
    with explaining("Gathering statistics"):
        session.execute(sql.SQL("ANALYZE {}").format(sql.SQL(", ").join(tables)))


class Restore:
    """Every step runs in the target's open transaction. Making one refuses a target that is in the way."""

    def __init__(self, session: PostgresSession, source: PostgresSchema, loading: Loading) -> None:
        self.session = session
        self.source = source
        self.loading = loading
        self._relations = source.survey.relations
        self.assess()
        skipped = {found.node for found in source.survey.objects if (found.kind, found.name) in self.preflight.skipped}
        entries = without(source.entries, {entry.id for entry in source.entries if entry.node in skipped})
        self.entries = [entry for entry in entries if not entry.needs_its_owner]

    def assess(self) -> None:
        self.preflight = assess_target(self.session, self.source.survey.catalogue, self.loading.load)
        refuse_if(self.preflight.findings.problems)

    def drop_replaced(self, before_dropping: Callable[[], None] = lambda: None) -> None:
        session = self.session
        replaced = self.preflight.replaced
        self._old_large_objects = self._large_objects_of({o.node[1] for o in replaced if o.node[0] == PG_CLASS})
        self._grants = Grants(session, Dependencies(session).with_parts(found.node for found in replaced))
        before_dropping()
        drop(session, replaced)
        # The dump names everything in full, but the functions that it defines expect the source's search path.
        use_search_path(session, self.source.session, "pg_catalog")

    def _large_objects_of(self, oids: set[int]) -> set[int]:
        if not any("oid" in relation.base_types.values() for relation in self._relations.values()):
            return set()
        relations = [relation for relation in read_relations(self.session) if relation.members[0].oid in oids]
        read_tables(self.session, relations)
        return large_objects.referenced(self.session, relations)

    def create(self, entries: Iterable[DumpEntry]) -> None:
        """Send the statements together, and only if one of them is at fault, each alone to learn which."""
        entries = list(entries)
        with explaining(f"Creating {listing(map(str, entries), 3)}"):
            try:
                with self.session.transaction():
                    self.session.execute("".join(entry.sql for entry in entries).encode())
            except psycopg.Error as error:
                if self.session.broken or isinstance(error, _NOT_TRIED_AGAIN):
                    raise
                self._create_each(entries)

    def _create_each(self, entries: list[DumpEntry]) -> None:
        for entry in entries:
            with explaining(f"Creating {entry}"):
                try:
                    self.session.execute(entry.sql.encode())
                except (psycopg.errors.SyntaxError, psycopg.errors.UndefinedFunction):
                    self._refuse_if_older(entry)
                    raise

    def _refuse_if_older(self, entry: DumpEntry) -> None:
        """The plan names the newer constructs that it knows. This is for the rest."""
        source = self.source.version
        target = major_version(self.session)
        if target < source:
            raise Refusal(
                f"Creating {entry} failed: PostgreSQL {target} does not understand its definition. "
                f"Use a target of version {source}, as the source is, or leave it out of the job."
            ) from None

    def finish(self, later: list[DumpEntry], *, analyzes: bool = False) -> str:
        """Build what follows the rows, and say which constraints held."""
        session = self.session
        source = self.source.session
        tables = [relation.identifier for relation in self._relations.values()]
        # Row security comes last: once forced, it would hide rows from the steps below.
        self.create(entry for entry in later if entry.kind != "ROW SECURITY")
        with explaining(
            f"Copying the large objects that kept oid columns refer to, which {source.info.user} must be able to "
            "SELECT,"
        ):
            wanted = large_objects.referenced(session, self._relations.values())
            large_objects.copy_large_objects(source, session, wanted, self._old_large_objects)
        with explaining("Setting sequences"):
            positions = position_sequences(
                source, session, self.source.survey.sequences, [table.as_string() for table in tables]
            )
        if analyzes:
            analyze(session, tables)
        self._refresh_views()
        self.create(entry for entry in later if entry.kind == "ROW SECURITY")
        with explaining("Granting what the replaced objects had granted"):
            self._grants.restore()
        with explaining("Counting constraints"):
            members = [
                sql.Identifier(m.schema, m.name).as_string() for r in self._relations.values() for m in r.members
            ]
            [(unique, foreign, checks)] = session.execute(_VALIDATED, {"tables": members})
        return (
            f"The target validated every row. Unique keys: {unique}; foreign keys: {foreign}; check constraints: "
            f"{checks}.{exhaustion_note(positions)}"
        )

    def _refresh_views(self) -> None:
        with explaining("Refreshing materialized views"):
            populated = self.source.populated_views
        waiting = [entry for entry in self.entries if entry.kind == "MATERIALIZED VIEW" and entry.node[1] in populated]
        while waiting:
            # pg_dump lists a view after those that it names, but not after those that it reads through a function.
            early = [entry for entry in waiting if not self._refresh(entry, populated[entry.node[1]])]
            if early == waiting:
                raise Refusal(
                    f"Refreshing {early[0]} failed: it reads a materialized view that the source has not filled."
                )
            waiting = early

    def _refresh(self, entry: DumpEntry, name: str) -> bool:
        with explaining(f"Refreshing {entry}"):
            try:
                with self.session.transaction():
                    self.session.execute(f"REFRESH MATERIALIZED VIEW {name}".encode())
            except psycopg.errors.ObjectNotInPrerequisiteState:
                return False
        return True
