"""What a sink does in MySQL's own way."""

from collections.abc import Collection, Iterator, Sequence

from connections.catalogue import Column
from connections.stores.errors import BrokenConstraint
from connections.stores.mapping import Mapped
from connections.stores.reading import Reader
from connections.stores.sql.alter import Alteration, Link
from connections.stores.sql.errors import Cause
from connections.stores.sql.mysql.attributes import lasting_attributes
from connections.stores.sql.mysql.loose_keys import LooseKeys
from connections.stores.sql.mysql.session import ROW_KEY, MysqlSession
from connections.stores.sql.reader import SqlReader
from connections.stores.sql.sink import SqlSink
from governance.errors import Refusal
from masking.columns import ColumnKind

_COLLATIONS = """SELECT column_name, collation_name FROM information_schema.columns
WHERE table_schema = DATABASE() AND table_name = :name"""


class MysqlSink(SqlSink):
    """Its session has foreign keys off, so the target's own do not cascade."""

    _session: MysqlSession
    alters_in_transaction, join, dropping = False, "STRAIGHT_JOIN", "DROP TEMPORARY TABLE IF EXISTS "
    numbered = f"({ROW_KEY}, KEY (maskgov_n))"
    keyed = f"({ROW_KEY})"

    def _delete(self, table: str, stage: str, columns: Sequence[str]) -> int:
        return self._session.run(f"DELETE t FROM {self._joined(table, stage, columns)}").rowcount

    def _update(self, one: Mapped, stage: str, columns: Sequence[str], new: str) -> None:
        """A cascade leaves ON UPDATE CURRENT_TIMESTAMP alone, and so does an update that sets the column."""
        session = self._session
        moments = (session.quote(column.name) for column in one.pairs.values() if column.kind == ColumnKind.DATE)
        sides = dict.fromkeys(moments, "t") | dict.fromkeys(columns, "n")
        assignments = ", ".join(f"t.{name} = {side}.{name}" for name, side in sides.items())
        session.change(f"UPDATE {self._joined(session.table(one.name), stage, columns)} JOIN {new} n SET {assignments}")

    def _digest(self, columns: Sequence[Column]) -> str:
        cells = (f"IFNULL(SHA2({self._session.selected(column)}, 256), '')" for column in columns)
        return f"SHA2(CONCAT_WS(',', {', '.join(cells)}), 256)"

    def _delete_some(self, table: str, condition: str, count: int) -> int:
        return self._session.run(f"DELETE FROM {table} WHERE {condition} LIMIT {count}").rowcount

    def _alter(
        self, changes: Sequence[Alteration], reader: Reader, followed: Collection[str], given_up: Collection[Link]
    ) -> None:
        keys = LooseKeys(self._session, self._name)
        keys.take_off(changes, followed, given_up)
        for change in changes:
            self._alter_table(change, reader)
        keys.put_back()

    def _alter_table(self, change: Alteration, reader: Reader) -> None:
        """In one statement. The old rows stay, unless they do not fit what the table becomes."""
        session, table = self._session, self._session.table(change.one.name)
        statement = f"ALTER TABLE {table} {', '.join(self._clauses(change, reader))}"
        try:
            with session.explaining(f"Altering {change.one.name}"):
                session.run(statement)
        except Refusal as refusal:
            if not isinstance(refusal, BrokenConstraint) and Cause.MISFIT.value not in str(refusal):
                raise
            session.run(f"DELETE FROM {table}")
            session.run(statement)

    def _clauses(self, change: Alteration, reader: Reader) -> Iterator[str]:
        session, one = self._session, change.one
        collations = {}
        if isinstance(reader, SqlReader) and isinstance(reader.session, MysqlSession):
            theirs = dict(reader.session.rows(_COLLATIONS, name=one.source.name))
            collations = {column.name: theirs[name] for name, column in one.pairs.items() if column.type != "json"}

        def defined(column: Column) -> str:
            collation = f" COLLATE {found}" if (found := collations.get(column.name)) else ""
            return f"{session.quote(column.name)} {column.type}{collation}{'' if column.nullable else ' NOT NULL'}"

        indexes: dict[str, list[str]] = {}
        for row in session.rows(f"SHOW INDEX FROM {session.table(one.name)} WHERE NOT non_unique"):
            indexes.setdefault(row.Key_name, []).append(row.Column_name)
        yield from (f"DROP INDEX {session.quote(name)}" for name, on in indexes.items() if set(on) in change.lost_keys)
        yield from (f"DROP COLUMN {session.quote(name)}" for name in change.dropped)
        for column in (*change.retyped, *change.loosened):
            yield f"MODIFY {defined(column)}{lasting_attributes(session, one.name, column)}"
        yield from (f"ADD {defined(column)}" for column in change.added)
        yield from (f"ADD {key}" for key in change.new_keys)
