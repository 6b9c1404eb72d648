"""What a load table by table does in PostgreSQL's own way. All of it is one transaction."""

import secrets
from collections.abc import Sequence

from connections.stores.loading import Loading
from connections.stores.mapping import Mapped
from connections.stores.reading import Reader
from connections.stores.sql.postgres.catalogue.objects import PG_CLASS
from connections.stores.sql.postgres.dialect import PostgresDialect
from connections.stores.sql.postgres.errors import explaining
from connections.stores.sql.postgres.grants import Grants
from connections.stores.sql.postgres.renaming import rename_table
from connections.stores.sql.postgres.sequences import advance_sequences
from connections.stores.sql.postgres.server import PostgresSession
from connections.stores.sql.postgres.transaction import TransactionWriter, use_search_path
from connections.stores.sql.writer import TableWriter
from governance.errors import listing


class PostgresWriter(TransactionWriter, TableWriter):
    _dialect: PostgresDialect
    defers_unique_keys = True
    emptying_blocks_readers = True

    def __init__(self, session: PostgresSession, reader: Reader, loading: Loading) -> None:
        TransactionWriter.__init__(self, session, loading)
        TableWriter.__init__(self, PostgresDialect(session), reader, loading)
        self._sequences_behind: list[str] = []
        self.prepare()
        use_search_path(session, session)  # which the target's triggers and defaults expect

    def _new_name(self, one: Mapped, number: int) -> str:
        """A table that replaces another has a temporary name until the swap, so that the old one can be read."""
        if one.name not in self._plan.present:
            return one.name
        return self._dialect.beside(one.name, f"maskgov_{secrets.token_hex(4)}")

    def _finish_new(self) -> None:
        with explaining("Gathering statistics"):
            self._dialect.analyze([self._table(one.name) for one in self._plan.new])

    def _empty(self, children_first: Sequence[Mapped]) -> None:
        tables = [self._dialect.own_rows(one.name) for one in children_first]
        with explaining("Preparing the target's tables"):
            self._lock_readers_out(tables)
            self._dialect.run(f"TRUNCATE {', '.join(tables)}")

    def _lock_writers_out(self, tables: Sequence[Mapped]) -> None:
        listed = ", ".join(self._dialect.own_rows(one.name) for one in tables)
        with explaining("Preparing the target's tables"):
            self._dialect.run(f"LOCK {listed} IN SHARE ROW EXCLUSIVE MODE")

    def _finish_existing(self) -> None:
        names = [one.name for one in self._plan.existing]
        with explaining("Finishing the load"):
            self._dialect.run("SET CONSTRAINTS ALL IMMEDIATE")
            self._sequences_behind = advance_sequences(self._session, set(names))
            self._dialect.analyze([self._table(name) for name in names])

    def swap(self) -> str:
        if self._plan.replaced:
            with explaining("Swapping the new tables in"):
                self._replace(list(self._plan.replaced))
        summary = super().swap()
        if self._sequences_behind:
            summary += f" {self._session.info.user} may not advance {listing(self._sequences_behind)}."
        return summary

    def _replace(self, names: Sequence[str]) -> None:
        dialect = self._dialect
        old = [dialect.table(name) for name in names]
        self._lock_readers_out(old)
        grants = Grants(self._session, [(PG_CLASS, dialect.relations[name].members[0].oid) for name in names])
        dialect.run(f"DROP TABLE {', '.join(old)}")
        for name in names:
            rename_table(self._session, self._built_as[name], name)
        grants.restore()
