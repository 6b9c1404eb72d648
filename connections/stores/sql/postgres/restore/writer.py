"""Rebuilds a PostgreSQL source in the target, with its whole schema."""

from collections.abc import Callable, Iterable

import polars as pl
import psycopg
from psycopg import sql

from connections.catalogue import Column, Table
from connections.stores.loading import Loading
from connections.stores.reading import Reader
from connections.stores.sql.postgres import copy_text
from connections.stores.sql.postgres.catalogue.extension_rows import write_configuration
from connections.stores.sql.postgres.catalogue.native_schema import PostgresSchema
from connections.stores.sql.postgres.catalogue.objects import PG_CLASS, Dependencies
from connections.stores.sql.postgres.catalogue.schema_dump import Entry, without
from connections.stores.sql.postgres.catalogue.tables import read_relations, read_tables
from connections.stores.sql.postgres.errors import explaining
from connections.stores.sql.postgres.grants import Grants
from connections.stores.sql.postgres.restore import large_objects
from connections.stores.sql.postgres.restore.preflight import assess_target, drop
from connections.stores.sql.postgres.sequences import position_sequences
from connections.stores.sql.postgres.server import Session, major_version
from connections.stores.sql.postgres.transaction import TransactionWriter, copy_rows, use_search_path
from governance.errors import Refusal, listing, refuse_if

_VALIDATED = """
SELECT (SELECT count(*) FROM pg_index
        WHERE indrelid = ANY (%(tables)s::regclass[]) AND indisunique AND indisvalid) AS keys,
    count(*) FILTER (WHERE contype = 'f') AS foreign_keys, count(*) FILTER (WHERE contype = 'c') AS checks
FROM pg_constraint WHERE conrelid = ANY (%(tables)s::regclass[]) AND convalidated AND conparentid = 0
"""


def analyze(session: Session, tables: Iterable[sql.Composable]) -> None:
    with explaining("Gathering statistics"):
        session.execute(sql.SQL("ANALYZE {}").format(sql.SQL(", ").join(tables)))


class SchemaWriter(TransactionWriter):
    def __init__(self, session: Session, source: PostgresSchema, loading: Loading) -> None:
        super().__init__(session, source, loading)
        self._source, self._relations = source, source.survey.relations
        self._assess()
        clearance = self._clearance
        skipped = {found.node for found in source.survey.objects if (found.kind, found.name) in clearance.skipped}
        entries = without(source.entries, {entry.id for entry in source.entries if entry.node in skipped})
        # Only their owner may comment on them, and that is often not the user who loads.
        self._entries = [
            e for e in entries if not (e.kind == "COMMENT" and e.name.startswith(("EXTENSION ", "SCHEMA public")))
        ]
        self._prepare()

    def _assess(self) -> None:
        self._clearance = assess_target(self._session, self._source.survey.catalogue, self._loading.load)
        self.findings = self._clearance.findings
        refuse_if(self.findings.problems)

    def _prepare(self) -> None:
        self._clear()
        self._create(entry for entry in self._entries if not entry.after_rows)
        write_configuration(self._session, self._source.configuration)

    def _clear(self, before_dropping: Callable[[], None] = lambda: None) -> None:
        session, replaced = self._session, self._clearance.replaced
        self._old_large_objects = self._large_objects_of({o.node[1] for o in replaced if o.node[0] == PG_CLASS})
        self._grants = Grants(session, Dependencies(session).with_parts(found.node for found in replaced))
        before_dropping()
        drop(session, replaced)
        # The dump names everything in full, but the functions that it defines expect the source's search path.
        use_search_path(session, self._source.session, "pg_catalog")

    def _large_objects_of(self, oids: set[int]) -> set[int]:
        if not any("oid" in relation.base_types.values() for relation in self._relations.values()):
            return set()
        relations = [relation for relation in read_relations(self._session) if relation.members[0].oid in oids]
        read_tables(self._session, relations)
        return large_objects.referenced(self._session, relations)

    def _create(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            with explaining(f"Creating {entry}"):
                try:
                    self._session.execute(entry.sql.encode())
                except (psycopg.errors.SyntaxError, psycopg.errors.UndefinedFunction):
                    self._refuse_if_older(entry)
                    raise

    def _refuse_if_older(self, entry: Entry) -> None:
        """The plan names the newer constructs that it knows. This is for the rest."""
        source = self._source.version
        target = major_version(self._session)
        if target < source:
            raise Refusal(
                f"Creating {entry} failed: PostgreSQL {target} does not understand its definition. "
                f"Use a target of version {source}, as the source is, or leave it out of the job."
            ) from None

    def copied_texts(self, reader: Reader) -> dict[str, str]:
        left_out = {*map(str, self._source.entries)} - {*map(str, self._entries)}
        return {name: text for name, text in reader.schema_texts().items() if name not in left_out}

    def encode(self, values: pl.Series, originals: pl.Series, table: Table, column: Column) -> pl.Series:
        return copy_text.encode(values, column)

    def load(self, table: Table, batches: Iterable[pl.DataFrame]) -> int:
        relation, names = self._relations[table.name], [column.name for column in table.stored_columns]
        return copy_rows(
            self._session, table.name, relation.identifier, names, batches, freeze=not relation.is_partitioned
        )

    def complete(self) -> str | None:
        return self._finish([entry for entry in self._entries if entry.after_rows], analyzes=True)

    def _finish(self, later: list[Entry], *, analyzes: bool = False) -> str:
        session, source = self._session, self._source.session
        tables = [relation.identifier for relation in self._relations.values()]
        # Row security comes last: once forced, it would hide rows from the steps below.
        self._create(entry for entry in later if entry.kind != "ROW SECURITY")
        with explaining(
            f"Copying the large objects that kept oid columns refer to, which {source.info.user} must be able to "
            "SELECT,"
        ):
            wanted = large_objects.referenced(session, self._relations.values())
            large_objects.copy_large_objects(source, session, wanted, self._old_large_objects)
        with explaining("Setting sequences"):
            exhausted = position_sequences(
                source, session, self._source.survey.sequences, [table.as_string() for table in tables]
            )
        if analyzes:
            analyze(session, tables)
        self._refresh_views()
        self._create(entry for entry in later if entry.kind == "ROW SECURITY")
        with explaining("Granting what the replaced objects had granted"):
            self._grants.restore()
        with explaining("Counting constraints"):
            members = [
                sql.Identifier(m.schema, m.name).as_string() for r in self._relations.values() for m in r.members
            ]
            [(unique, foreign, checks)] = session.execute(_VALIDATED, {"tables": members})
        note = f" No number is left in {listing(exhausted)}: widen before inserting." if exhausted else ""
        return (
            f"The target validated every row. Unique keys: {unique}; foreign keys: {foreign}; check constraints: "
            f"{checks}.{note}"
        )

    def _refresh_views(self) -> None:
        with explaining("Refreshing materialized views"):
            populated = self._source.populated_views
        waiting = [entry for entry in self._entries if entry.kind == "MATERIALIZED VIEW" and entry.node[1] in populated]
        while waiting:
            # pg_dump lists a view after those that it names, but not after those that it reads through a function.
            early = [entry for entry in waiting if not self._refresh(entry, populated[entry.node[1]])]
            if early == waiting:
                raise Refusal(
                    f"Refreshing {early[0]} failed: it reads a materialized view that the source has not filled."
                )
            waiting = early

    def _refresh(self, entry: Entry, name: str) -> bool:
        with explaining(f"Refreshing {entry}"):
            try:
                with self._session.transaction():
                    self._session.execute(f"REFRESH MATERIALIZED VIEW {name}".encode())
            except psycopg.errors.ObjectNotInPrerequisiteState:
                return False
        return True
