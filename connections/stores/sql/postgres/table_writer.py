"""Stages rows in temporary tables, and moves them into the target's own only once they have been checked."""

import secrets
from collections.abc import Iterable

import polars as pl

from connections.catalogue import Table
from connections.stores.loading import Load, Loading
from connections.stores.mapping import Mapped, in_order
from connections.stores.reading import Reader
from connections.stores.sql.merging import Merge, Tally
from connections.stores.sql.postgres.catalogue.objects import PG_CLASS
from connections.stores.sql.postgres.errors import explaining
from connections.stores.sql.postgres.grants import Grants
from connections.stores.sql.postgres.mapped_loader import CopyTextLoader
from connections.stores.sql.postgres.quoting import identifier_of, quote, quoted_table
from connections.stores.sql.postgres.renaming import rename_table
from connections.stores.sql.postgres.sequences import advance_sequences
from connections.stores.sql.postgres.server import LABEL, Session, value_of
from connections.stores.sql.postgres.table_assessment import assess_tables, create_table, key_clauses
from connections.stores.sql.postgres.transaction import TransactionWriter, copy_rows, use_search_path
from governance.errors import listing, refuse_if


class TableWriter(CopyTextLoader, TransactionWriter):
    def __init__(self, session: Session, reader: Reader, loading: Loading) -> None:
        super().__init__(session, reader, loading)
        self._plan = plan = assess_tables(session, reader.catalogue, loading)
        self.findings, self._is_native = plan.findings, reader.catalogue.store == LABEL
        refuse_if(plan.findings.problems)
        self._mapped, self._staged = {one.source.name: one for one in plan.mapped}, dict[str, int]()
        self._stages = {one.name: f"pg_temp.maskgov_{number}" for number, one in enumerate(plan.mapped)}
        self._tally = Tally(loading.load)
        self._behind: list[str] = []
        self._replaced = list(plan.relations.values()) if loading.load == Load.REPLACE else []
        self._new = [one for one in plan.mapped if one.is_new]
        self._existing = [one for one in plan.mapped if not one.is_new]
        # Until the swap, a table that replaces another has a name of its own, so that the old one can be read.
        self._built_as = {one.name: one.name for one in self._new}
        for one in self._new:
            if one.name in plan.relations:
                self._built_as[one.name] = f"{one.name.partition('.')[0]}.maskgov_{secrets.token_hex(4)}"
        for one in plan.mapped:
            with explaining(f"Preparing {one.name}"):
                create_table(session, one, self._built_as[one.name]) if one.is_new else self._stage(one)
        use_search_path(session, session)  # which the target's triggers and defaults expect

    def _run(self, statement: str) -> None:
        self._session.execute(statement.encode())

    def _stage(self, one: Mapped) -> None:
        merge = self._merge(one)
        self._run(
            f"CREATE TEMP TABLE {merge.stage} ON COMMIT DROP AS SELECT {merge.columns} FROM {merge.target} WITH NO DATA"
        )

    def _merge(self, one: Mapped) -> Merge:
        return Merge(one, self._stages[one.name], self._plan.relations[one.name].own_rows.as_string(), quote)

    def load(self, table: Table, batches: Iterable[pl.DataFrame]) -> int:
        one = self._mapped[table.name]
        into = identifier_of(self._built_as[one.name] if one.is_new else self._stages[one.name])
        self._staged[one.name] = copy_rows(
            self._session, one.name, into, one.columns, (b[:, one.positions] for b in batches), freeze=one.is_new
        )
        return self._staged[one.name]

    def _built(self, name: str) -> str:
        return quoted_table(self._built_as[name])

    def complete(self) -> None:
        keys = [(one, key_clauses(one, self._mapped, self._built)) for one in self._new]
        for side in (0, 1):
            for one, clauses in keys:
                with explaining(f"Building the keys of {one.name}"):
                    for clause in clauses[side]:
                        self._run(f"ALTER TABLE {self._built(one.name)} ADD {clause}")
        for one in self._new:
            self._tally.add(one.name, staged=self._staged[one.name], matched=0, inserted=self._staged[one.name])
            with explaining("Gathering statistics"):
                self._run(f"ANALYZE {self._built(one.name)}")
        if self._loading.load != Load.TRUNCATE:
            self._fill_existing()

    def swap(self) -> str:
        if self._replaced:
            with explaining("Swapping the new tables in"):
                self._replace()
        if self._loading.load == Load.TRUNCATE:
            self._fill_existing()
        behind = f" {self._session.info.user} may not advance {listing(self._behind)}." if self._behind else ""
        return f"{self._tally}{behind}"

    def _replace(self) -> None:
        old = [relation.identifier.as_string() for relation in self._replaced]
        self._lock_readers_out(old)
        grants = Grants(self._session, [(PG_CLASS, relation.members[0].oid) for relation in self._replaced])
        self._run(f"DROP TABLE {', '.join(old)}")
        for relation in self._replaced:
            rename_table(self._session, self._built_as[relation.name], relation.name)
        grants.restore()

    def _fill_existing(self) -> None:
        if not self._existing:
            return
        with explaining("Preparing the target's tables"):
            own_rows = [self._merge(one).target for one in self._existing]
            if self._loading.load == Load.TRUNCATE:
                self._lock_readers_out(own_rows)
                self._run(f"TRUNCATE {', '.join(own_rows)}")
            elif self._loading.load != Load.APPEND:
                # Readers go on, but no writer slips a row in between matching and inserting.
                self._run(f"LOCK {', '.join(own_rows)} IN SHARE ROW EXCLUSIVE MODE")
        for group in in_order(self._existing, self._plan.parents):
            with explaining(f"Loading {listing(one.name for one in group)}"):
                self._move(group)
        with explaining("Finishing the load"):
            self._run("SET CONSTRAINTS ALL IMMEDIATE")
            self._behind = advance_sequences(self._session, {one.name for one in self._existing})
            self._run(f"ANALYZE {', '.join(quoted_table(one.name) for one in self._existing)}")

    def _move(self, group: list[Mapped]) -> None:
        """In one statement, at whose end foreign keys are checked: so rows may refer to each other in any order."""
        steps, matched = [], []
        for number, one in enumerate(group):
            merge = self._merge(one)
            self._run(f"ANALYZE {merge.stage}")
            matched.append(merge.count_matches(lambda query: value_of(self._session, query.encode())))
            fixed = {*one.match_on, *self._plan.always_generated[one.name]}
            if one.match_on and (changed := [quote(name) for name in one.columns if name not in fixed]):
                assignments = ", ".join(f"{name} = s.{name}" for name in changed)
                steps.append(
                    f"u{number} AS (UPDATE {merge.target} t SET {assignments} FROM {merge.stage} s WHERE "
                    f"{merge.matching})"
                )
            rows = merge.new_rows + (" LIMIT 0" if self._loading.load == Load.UPDATE else "")
            insert = (
                f"INSERT INTO {merge.target.removeprefix('ONLY ')} ({merge.columns}) OVERRIDING SYSTEM VALUE {rows} "
                "RETURNING 1"
            )
            steps.append(f"i{number} AS ({rows if self._loading.load == Load.UPDATE else insert})")
        counts = ", ".join(f"(SELECT count(*) FROM i{number}) AS n{number}" for number in range(len(group)))
        [inserted] = self._session.execute(f"WITH {', '.join(steps)} SELECT {counts}".encode())
        for one, found, added in zip(group, matched, inserted, strict=True):
            self._tally.add(one.name, staged=self._staged[one.name], matched=found, inserted=added)
