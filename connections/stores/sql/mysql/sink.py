"""What a sink does in MySQL's own way."""

from collections.abc import Iterator, Sequence

import polars as pl

from connections.catalogue import Column
from connections.stores.errors import BrokenConstraint
from connections.stores.reading import Reader
from connections.stores.sql.alter import Alteration, Reshaping
from connections.stores.sql.errors import Cause
from connections.stores.sql.mysql.attributes import lasting_attributes
from connections.stores.sql.mysql.session import ROW_KEY, MysqlSession
from connections.stores.sql.mysql.suspended_keys import SuspendedKeys
from connections.stores.sql.native_schema import SqlSchema
from connections.stores.sql.sink import NEW_ROWS, Match
from connections.stores.sql.staging_sink import StagingSink
from governance.errors import Refusal
from masking.columns import ColumnKind

_COLLATIONS = """SELECT column_name, collation_name FROM information_schema.columns
WHERE table_schema = DATABASE() AND table_name = :name"""


class MysqlSink(StagingSink):
    """Its session has foreign keys off, so the target's own do not cascade."""

    _dialect: MysqlSession
    alters_in_transaction = False
    join = "STRAIGHT_JOIN"
    drop_temporary = "DROP TEMPORARY TABLE IF EXISTS "
    row_key = f"({ROW_KEY})"
    number_index = f"({ROW_KEY}, KEY (maskgov_n))"

    def _delete(self, match: Match) -> int:
        return self._dialect.run(f"DELETE t FROM {self._joined(match)}").rowcount

    def _update(self, match: Match, new: pl.DataFrame) -> None:
        """A cascade leaves ON UPDATE CURRENT_TIMESTAMP alone, and so does an update that sets the column."""
        session = self._dialect
        self._stage_columns(NEW_ROWS, match.one, match.columns, [], new)
        moments = [column.name for column in match.one.pairs.values() if column.kind == ColumnKind.DATE]
        sides = dict.fromkeys(moments, "t") | {column.name: "n" for column in match.columns}
        assignments = ", ".join(
            f"t.{session.quote(name)} = {side}.{session.quote(name)}" for name, side in sides.items()
        )
        session.change(f"UPDATE {self._joined(match)} JOIN {NEW_ROWS} n SET {assignments}")

    def _digest(self, columns: Sequence[Column]) -> str:
        cells = (f"IFNULL(SHA2({self._dialect.selected(column)}, 256), '')" for column in columns)
        return f"SHA2(CONCAT_WS(',', {', '.join(cells)}), 256)"

    def _delete_some(self, quoted_table: str, condition: str, count: int) -> int:
        return self._dialect.run(f"DELETE FROM {quoted_table} WHERE {condition} LIMIT {count}").rowcount

    def _alter(self, reshaping: Reshaping, reader: Reader) -> None:
        keys = SuspendedKeys(self._dialect, self._name)
        keys.suspend(reshaping)
        for change in reshaping.alterations:
            self._alter_table(change, reader)
        keys.restore()

    def _alter_table(self, change: Alteration, reader: Reader) -> None:
        """Alter the table in one statement. Its old rows stay, unless they do not fit what it becomes."""
        session = self._dialect
        table = session.table(change.one.name)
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
        session = self._dialect
        one = change.one
        collations = {}
        source = reader.native_schema(SqlSchema)
        if source and source.session.dialect_name == MysqlSession.dialect_name:
            theirs = dict(source.session.rows(_COLLATIONS, name=one.source.name))
            collations = {column.name: theirs[name] for name, column in one.pairs.items() if column.type != "json"}

        def defined(column: Column) -> str:
            collation = f" COLLATE {found}" if (found := collations.get(column.name)) else ""
            return f"{session.quote(column.name)} {column.type}{collation}{'' if column.nullable else ' NOT NULL'}"

        indexes: dict[str, list[str]] = {}
        for row in session.rows(f"SHOW INDEX FROM {session.table(one.name)} WHERE NOT non_unique"):
            indexes.setdefault(row.Key_name, []).append(row.Column_name)
        yield from (f"DROP INDEX {session.quote(name)}" for name, on in indexes.items() if set(on) in change.lost_keys)
        yield from (f"DROP COLUMN {session.quote(name)}" for name in change.dropped)
        modified = {column.name.lower(): column for column in (*change.loosened, *change.retyped)}
        for column in modified.values():
            yield f"MODIFY {defined(column)}{lasting_attributes(session, one.name, column)}"
        yield from (f"ADD {defined(column)}" for column in change.added)
        yield from (f"ADD {key}" for key in change.new_keys)
