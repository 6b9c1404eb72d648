"""What a sink does in SQLite's own way."""

from collections.abc import Sequence

from connections.catalogue import Column
from connections.stores.base import Reader
from connections.stores.mapping import Mapped
from connections.stores.merging import keys_of
from connections.stores.sql.reshaping import Alteration
from connections.stores.sql.sink import SqlSink


class SqliteSink(SqlSink):
    """Its session has foreign keys off, so the target's own do not cascade."""

    alters_in_transaction, join, dropping = True, "JOIN", "DROP TABLE IF EXISTS temp."

    def _triggers(self) -> Sequence[tuple[str, str]]:
        return self._session.rows("SELECT name, tbl_name FROM sqlite_master WHERE type = 'trigger'")

    def _among(self, stage: str, columns: Sequence[str]) -> str:
        return f"({', '.join(columns)}) IN (SELECT {', '.join(columns)} FROM {stage})"

    def _delete(self, table: str, stage: str, columns: Sequence[str]) -> int:
        return self._session.run(f"DELETE FROM {table} WHERE {self._among(stage, columns)}").rowcount

    def _update(self, one: Mapped, stage: str, columns: Sequence[str], new: str) -> None:
        table = self._session.table(one.name)
        assignment = f"({', '.join(columns)}) = (SELECT {', '.join(columns)} FROM {new})"
        self._session.run(f"UPDATE OR ABORT {table} SET {assignment} WHERE {self._among(stage, columns)}")

    def _digest(self, columns: Sequence[Column]) -> str:
        """quote() stops at a zero byte, and hex() rounds a float."""
        names = (self._session.quote(column.name) for column in columns)
        return " || ',' || ".join(f"hex(iif(typeof({name}) = 'text', 't' || {name}, quote({name})))" for name in names)

    def _delete_some(self, table: str, condition: str, count: int) -> int:
        some = f"SELECT _rowid_ FROM {table} WHERE {condition} LIMIT {count}"
        return self._session.run(f"DELETE FROM {table} WHERE _rowid_ IN ({some})").rowcount

    def _alter(self, change: Alteration, reader: Reader) -> None:
        """SQLite can add a column. For anything else the table is made anew, with the indexes that still fit."""
        session, one = self._session, change.one
        if not (change.dropped or change.retyped or change.loosened or change.lost_keys or change.new_keys):
            for column in change.added:
                session.run(f"ALTER TABLE {session.table(one.name)} ADD {session.quote(column.name)} {column.type}")
            return
        columns = {c.name: c.model_copy(update={"nullable": True}) for c in change.present.stored_columns}
        columns |= {c.name: c for c in change.present.stored_columns if c.name in one.columns}
        columns |= {c.name: c for c in (*change.retyped, *change.loosened, *change.added)}
        gone = {name.lower() for name in change.dropped}
        indexes = [d for d in session.definitions() if d.kind == "index" and d.table == one.name and not d.uses & gone]
        session.drop_table(one.name)
        kept = [column for name, column in columns.items() if name not in change.dropped]
        session.create_table(one.name, kept, keys_of(one, {}, session.quote, session.table)[0])
        for index in indexes:
            session.create(index)
