"""Publishes where changes to the schema cannot be rolled back: a journal lets anyone finish or undo them."""

from collections.abc import Sequence
from contextlib import suppress
from enum import StrEnum

import sqlalchemy as sa
from pydantic import BaseModel

from connections.stores.sql.connection import JOURNAL, SCRATCH
from connections.stores.sql.definitions import Definition
from connections.stores.sql.server_session import ServerSession
from governance.errors import Refusal


class Phase(StrEnum):
    SWAPPING = "swapping"
    """If no table has been renamed yet, nothing has happened."""
    DECIDED = "decided"
    """Rows of the target's own tables have been committed, so there is no way back."""
    UNDOING = "undoing"
    PUBLISHED = "published"


class Swap(BaseModel, frozen=True):
    name: str
    shadow: str
    replaced: str = ""
    aside: str
    """The name under which the replaced table waits to be dropped."""


class JournalSteps(BaseModel, frozen=True):
    swaps: Sequence[Swap] = ()
    old: Sequence[Definition] = ()
    new: Sequence[Definition] = ()
    finishing: Sequence[str] = ()
    """Statements to run after publishing, whose failure the copy survives."""
    owned: Sequence[str] | None = None
    """The tables and definitions that maskgov has put in the target so far. Older entries do not say."""


class Journal:
    """Only a session that holds the writer's lock may change it. Every step can be taken twice."""

    def __init__(self, session: ServerSession) -> None:
        self._session = session
        self._name = session.own_table(JOURNAL)
        self._table = session.clause(self._name, ["token", "phase", "steps"])

    def open(self) -> None:
        self._session.ensure_own_table(self._name, {"token": 32, "phase": 10, "steps": None}, key=["token"])

    def owned(self) -> set[str]:
        """Return the tables that runs have created or refilled here, and the definitions that they have created."""
        session = self._session
        owned = set[str]()
        if self._name not in session.table_names():
            return owned
        for _, phase, text in session.connection.execute(sa.select(self._table)).all():
            if phase == Phase.UNDOING:
                continue
            names = JournalSteps.model_validate_json(text).owned
            if names is None:  # an earlier release published here, and its jobs must go on
                names = [*session.users_tables(), *map(str, session.definitions())]
            owned.update(names)
        return owned

    def publish(self, token: str, steps: JournalSteps, *, changes_rows: bool) -> None:
        """Commit the open transaction together with the journal's entry, and then take the steps."""
        phase = Phase.DECIDED if changes_rows else Phase.SWAPPING
        entry = {"token": token, "phase": phase.value, "steps": steps.model_dump_json()}
        self._session.connection.execute(self._table.insert().values(entry))
        self._session.run("COMMIT")
        self._advance(token, phase, steps)

    def settle(self) -> set[str]:
        """Finish or undo what was left half done, and clear up. Return the tokens of the copies that are published."""
        session = self._session
        names = set(self._session.table_names())
        entries = session.connection.execute(sa.select(self._table)).all() if self._name in names else []
        published: dict[str, JournalSteps] = {}
        for token, phase, text in entries:
            steps = JournalSteps.model_validate_json(text)
            is_begun = any(swap.shadow not in names or swap.aside in names for swap in steps.swaps)
            if phase == Phase.UNDOING:
                self._undo(token, steps)
            elif phase == Phase.SWAPPING and not is_begun:
                self._write(self._table.delete().where(self._table.c.token == token))
            elif phase == Phase.PUBLISHED or self._resume(token, Phase(phase), steps):
                published[token] = steps
        with suppress(Refusal), session.explaining("Clearing up"):  # the next run tries again
            self._tidy(published)
        return set(published)

    def _resume(self, token: str, phase: Phase, steps: JournalSteps) -> bool:
        try:
            self._advance(token, phase, steps)
        except Refusal:
            if self._session.connection.execute(sa.select(self._table).where(self._table.c.token == token)).all():
                raise  # it is neither finished nor undone, so nothing may be cleared up
            return False
        return True

    def _advance(self, token: str, phase: Phase, steps: JournalSteps) -> None:
        names = set(self._session.table_names())
        renames = []
        for swap in (swap for swap in steps.swaps if swap.shadow in names):
            if swap.replaced in names:
                renames.append((swap.replaced, swap.aside))
            renames.append((swap.shadow, swap.name))
        is_renamed = False
        try:
            with self._session.explaining("Giving the new tables their names"):
                self._session.rename(renames)
            is_renamed = True
            self._exchange(steps.old, steps.new)
        except Refusal:
            if phase != Phase.DECIDED:
                self._undo(token, steps if is_renamed else JournalSteps(swaps=steps.swaps))
            raise
        self._write(self._table.delete().where(self._table.c.token != token))
        self._note(token, Phase.PUBLISHED, JournalSteps(finishing=steps.finishing, owned=steps.owned))

    def _undo(self, token: str, steps: JournalSteps) -> None:
        with self._session.explaining("Putting the target's tables back"):
            self._note(token, Phase.UNDOING, steps)
            names = set(self._session.table_names())
            renames = []
            for swap in steps.swaps:
                if swap.shadow not in names:
                    renames.append((swap.name, swap.shadow))
                if swap.aside in names:
                    renames.append((swap.aside, swap.replaced))
            self._session.rename(renames)
        with self._session.explaining("Putting the target's views and triggers back"):
            self._exchange(steps.new, steps.old, must=False)
            self._write(self._table.delete().where(self._table.c.token == token))

    def _exchange(self, old: Sequence[Definition], new: Sequence[Definition], *, must: bool = True) -> None:
        session = self._session
        for one in (*old, *new):
            with session.explaining(f"Dropping {one}"):
                session.drop(one)
        for one in (one for one in new if one.sql):
            try:
                with session.explaining(f"Creating {one}"):
                    session.create(one)
            except Refusal as refusal:
                if must or refusal.is_transient:  # a view that was broken before must not block the way back
                    raise

    def _tidy(self, published: dict[str, JournalSteps]) -> None:
        session = self._session
        names = self._session.table_names()
        scratch = [name for name in names if SCRATCH.fullmatch(name)]
        inspector = sa.inspect(session.connection)
        for name in scratch if session.checks_references else ():
            for key in inspector.get_foreign_keys(*reversed(session.split(name))):  # type: ignore[arg-type]
                session.run(f"ALTER TABLE {session.table(name)} DROP CONSTRAINT {session.quote(str(key['name']))}")
        for name in scratch + ([self._name] if self._name in names and not published else []):
            session.drop_table(name)
        for token, steps in published.items():
            for statement in steps.finishing:
                with suppress(Refusal), session.explaining("Finishing"):
                    session.run(statement)
            if steps.finishing:
                self._note(token, Phase.PUBLISHED, JournalSteps(owned=steps.owned))

    def _note(self, token: str, phase: Phase, steps: JournalSteps) -> None:
        entry = {"phase": phase.value, "steps": steps.model_dump_json()}
        self._write(self._table.update().where(self._table.c.token == token).values(entry))

    def _write(self, statement: sa.Executable) -> None:
        with self._session.transaction():
            self._session.connection.execute(statement)
