"""Builds new tables under other names, beside those that they will replace."""

import secrets

from connections.stores.loading import Load, Loading
from connections.stores.mapping import Mapped
from connections.stores.reading import Reader
from connections.stores.sql.after_load import redirected, row_statements
from connections.stores.sql.assessment import assess_tables
from connections.stores.sql.connection import SCRATCH
from connections.stores.sql.journal import Journal, JournalSteps, Swap
from connections.stores.sql.primaries import primary_problems
from connections.stores.sql.server_session import ServerSession
from connections.stores.sql.writer import TableWriter
from connections.stores.writing import Receipt
from governance.errors import Refusal, listing, refuse_if


class JournalWriter(TableWriter):
    """This writer serves databases that commit each change to the schema at once, and so need a `Journal`."""

    def __init__(self, session: ServerSession, reader: Reader, loading: Loading) -> None:
        super().__init__(session, reader, loading)
        self._session = session
        self._catalogue = reader.catalogue
        self._journal = Journal(session)
        self._token = secrets.token_hex(16)
        self._changes_rows = bool(self._plan.existing)
        self._finishing: list[str] = []
        self._owned: list[str] = []

    def prepare(self) -> None:
        refuse_if(primary_problems(self._session, self._plan, self._loading))
        if left := [name for name in self._session.table_names() if SCRATCH.fullmatch(name)]:
            raise Refusal(
                f"An earlier run left {listing(left)} in the target, which cannot be dropped. Drop these there."
            )
        self._journal.open()
        filled = [one.name for one in self._plan.mapped if one.is_new or not self._loading.load.keeps_rows]
        self._owned = sorted({*self._journal.owned(), *filled, *map(str, self._schema.definitions)})
        super().prepare()

    def _new_name(self, one: Mapped, number: int) -> str:
        return self._dialect.beside(one.name, f"maskgov_new_{number}")

    def _finish_new(self) -> None:
        session = self._session
        for one in self._plan.mapped if self._loading.load != Load.UPDATE else ():
            self._finishing += session.finishing(one.name, list(one.pairs.values()))
        with session.explaining("Preparing the target's tables"):
            session.run(session.begin)

    def after_load(self) -> int:
        session = self._session
        statements = list(row_statements(self._loading.after_load, session))
        with session.explaining("Preparing after_load"):
            unsafe = {name.lower() for name in session.without_rollback()}
            session.check_references(wanted=True)
        unsafe |= {one.name.lower() for one in self._schema.definitions if one.kind == "view"}
        schema = self._loading.target_schema or session.default_schema or ""
        for number, (written, tree) in enumerate(statements, 1):
            statement, others = redirected(written, tree, self._built_as, session, schema)
            if refused := sorted(name for name in others if name.lower() in unsafe):
                raise Refusal(
                    f"Statement {number} of after_load names {listing(refused)}. It cannot use the copy's views, "
                    "which are made last, nor tables without transactions: use other tables."
                )
            self._changes_rows |= bool(others)
            with session.explaining(f"Statement {number} of after_load"):
                session.run(statement + session.ending).close()
        with session.explaining("Finishing after_load"):
            session.check_references(wanted=False)
        return len(statements)

    def receipt(self) -> Receipt:
        return {"token": self._token}

    def publish(self) -> None:
        session = self._session
        plan = self._plan
        swaps = [
            Swap(
                name=one.name,
                shadow=self._into[one.name],
                replaced=plan.replaced.get(one.name, ""),
                aside=session.beside(one.name, f"maskgov_old_{number}"),
            )
            for number, one in enumerate(plan.new)
        ]
        with session.explaining("Publishing"):
            if swaps:  # nothing has kept others from changing the target meanwhile
                plan = assess_tables(session, self._catalogue, self._loading)
                refuse_if(plan.findings.problems)
            steps = JournalSteps(
                swaps=swaps,
                old=plan.replaced_definitions,
                new=self._schema.definitions,
                finishing=self._finishing,
                owned=self._owned,
            )
            self._journal.publish(self._token, steps, changes_rows=self._changes_rows)
