"""Drops foreign keys while a stream alters their columns, and adds them again afterwards."""

import re
from collections.abc import Collection, Iterator, Sequence

import sqlalchemy as sa
from pydantic import BaseModel, TypeAdapter

from connections.stores.sql.alter import ForeignKeyId, Reshaping
from connections.stores.sql.connection import BOOKMARKS
from connections.stores.sql.mysql.session import MysqlSession
from governance.errors import Refusal, listing

_ILL_FORMED = {"1005", "1072", "1215", "1822", "1830", "3734", "3780", "6125"}


class SuspendedKey(BaseModel, frozen=True):
    table: str
    name: str
    columns: tuple[str, ...]
    parent: str
    parent_columns: tuple[str, ...]
    clause: str

    def uses(self, table: str, columns: Collection[str]) -> bool:
        ours = self.columns if table == self.table else ()
        theirs = self.parent_columns if table == self.parent else ()
        return any(name in columns for name in (*ours, *theirs))


_STORED = TypeAdapter(list[SuspendedKey])


class SuspendedKeys:
    """ALTER TABLE commits, so the keys are noted beside the stream's bookmark, where the next worker finds them."""

    def __init__(self, session: MysqlSession, stream: str) -> None:
        self._session = session
        self._row = f"{stream} foreign keys"
        self._notes = session.clause(BOOKMARKS, ["stream", "bookmark"])

    def suspend(self, reshaping: Reshaping) -> None:
        """Drop each key that has a column which is dropped or retyped, or which loses its index."""
        changes = reshaping.alterations
        followed = {one.name for one in reshaping.followed}
        changed = {change.one.name: change.disturbed for change in changes if change.disturbed}
        if not changed:
            return
        keys = [key for key in self._present() if any(key.uses(*one) for one in changed.items())]
        if outside := [self._dropping(key) + ";" for key in keys if key.table not in followed]:
            raise Refusal(
                "Tables that the stream does not follow refer to columns that must be altered. "
                f"Run in the target, and resume: {' '.join(outside)}"
            )
        wanted = [
            key
            for key in keys
            if ForeignKeyId(key.table, key.columns, key.parent) not in reshaping.dropped_references
            if not any(key.uses(change.one.name, change.dropped) for change in changes)
        ]
        self._note([*self._noted(), *wanted])
        for key in keys:
            self._session.run(self._dropping(key))

    def restore(self) -> None:
        if not (noted := self._noted()):
            return
        present = {(key.table, key.name) for key in self._present()}
        lost = []
        for key in noted:
            if (key.table, key.name) in present:
                continue
            try:
                self._session.run(f"ALTER TABLE {self._session.table(key.table)} ADD {key.clause}")
            except sa.exc.DBAPIError as error:
                if self._session.code_of(error.orig) not in _ILL_FORMED:
                    raise
                lost.append(f"{key.name} of {key.table}")
        self._note([])
        if lost:
            raise Refusal(
                f"These foreign keys of the target no longer fit their columns, and were dropped: {listing(lost)}. "
                "Give both ends one type and add them again, or leave them out. Then resume."
            )

    def _dropping(self, key: SuspendedKey) -> str:
        return f"ALTER TABLE {self._session.table(key.table)} DROP FOREIGN KEY {self._session.quote(key.name)}"

    def _present(self) -> Iterator[SuspendedKey]:
        session = self._session
        inspector = sa.inspect(session.connection)
        for table in session.table_names():
            for key in inspector.get_foreign_keys(table):
                name = str(key["name"])
                line = rf"(?m)^  (CONSTRAINT {re.escape(session.quote(name))} FOREIGN KEY .*?),?$"
                home = key["referred_schema"]
                yield SuspendedKey(
                    table=table,
                    name=name,
                    columns=tuple(key["constrained_columns"]),
                    parent=f"{home}.{key['referred_table']}" if home else key["referred_table"],
                    parent_columns=tuple(key["referred_columns"]),
                    clause=re.findall(line, session.create_statement(table))[0],
                )

    def _noted(self) -> list[SuspendedKey]:
        query = sa.select(self._notes.c.bookmark).where(self._notes.c.stream == self._row)
        found = self._session.connection.execute(query).scalar()
        return _STORED.validate_json(found) if found else []

    def _note(self, keys: Sequence[SuspendedKey]) -> None:
        connection = self._session.connection
        with self._session.transaction():
            connection.execute(self._notes.delete().where(self._notes.c.stream == self._row))
            if keys:
                text = _STORED.dump_json(list(dict.fromkeys(keys))).decode()
                connection.execute(self._notes.insert().values(stream=self._row, bookmark=text))
