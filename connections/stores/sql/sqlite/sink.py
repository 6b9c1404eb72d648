"""What a sink does in SQLite's own way."""

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import groupby

import polars as pl

from connections.catalogue import Column
from connections.stores.reading import Reader
from connections.stores.sql.alter import Alteration, ForeignKeyId, Reshaping
from connections.stores.sql.definitions import words_of
from connections.stores.sql.keys import unique_clauses
from connections.stores.sql.sink import NEW_ROWS, Match
from connections.stores.sql.staging_sink import KEYS, StagingSink
from governance.errors import Refusal

_STATEMENT = "SELECT sql FROM sqlite_master WHERE type = 'table' AND name = :name COLLATE NOCASE"
_DEFAULTS = "SELECT name, dflt_value FROM pragma_table_info(:name) WHERE dflt_value IS NOT NULL"
_REFERENCES = """SELECT id, "table" AS parent, "from" AS ours, "to" AS theirs, on_update, on_delete
FROM pragma_foreign_key_list(:name) ORDER BY id DESC, seq"""
_QUOTED_NAME = r'"[^"]*"|`[^`]*`'
_ONLY_IN_THE_STATEMENT = {"check", "collate", "as"}


class SqliteSink(StagingSink):
    """Its session has foreign keys off, so the target's own do not cascade."""

    alters_in_transaction = True
    join = "JOIN"
    drop_temporary = "DROP TABLE IF EXISTS temp."

    def _listed(self, match: Match) -> str:
        return self._dialect.quote_all([column.name for column in match.columns])

    def _is_matched(self, match: Match) -> str:
        return f"({self._listed(match)}) IN (SELECT {self._listed(match)} FROM {KEYS})"

    def _delete(self, match: Match) -> int:
        table = self._dialect.table(match.one.name)
        return self._dialect.run(f"DELETE FROM {table} WHERE {self._is_matched(match)}").rowcount

    def _update(self, match: Match, new: pl.DataFrame) -> None:
        self._stage_columns(NEW_ROWS, match.one, match.columns, [], new)
        table = self._dialect.table(match.one.name)
        assignment = f"({self._listed(match)}) = (SELECT {self._listed(match)} FROM {NEW_ROWS})"
        self._dialect.run(f"UPDATE OR ABORT {table} SET {assignment} WHERE {self._is_matched(match)}")

    def _digest(self, columns: Sequence[Column]) -> str:
        """quote() stops at a zero byte, and hex() rounds a float."""
        names = (self._dialect.quote(column.name) for column in columns)
        return " || ',' || ".join(f"hex(iif(typeof({name}) = 'text', 't' || {name}, quote({name})))" for name in names)

    def _delete_some(self, quoted_table: str, condition: str, count: int) -> int:
        some = f"SELECT _rowid_ FROM {quoted_table} WHERE {condition} LIMIT {count}"
        return self._dialect.run(f"DELETE FROM {quoted_table} WHERE _rowid_ IN ({some})").rowcount

    def _alter(self, reshaping: Reshaping, reader: Reader) -> None:
        for change in reshaping.alterations:
            self._alter_table(change, reshaping.dropped_references)

    def _alter_table(self, change: Alteration, dropped_references: Collection[ForeignKeyId]) -> None:
        """SQLite can add a column. For anything else the table is made anew, with the indexes that still fit."""
        session = self._dialect
        one = change.one
        if not (change.dropped or change.retyped or change.loosened or change.lost_keys or change.new_keys):
            for column in change.added:
                session.run(f"ALTER TABLE {session.table(one.name)} ADD {session.quote(column.name)} {column.type}")
            return
        statement = re.sub(_QUOTED_NAME, "", session.value(_STATEMENT, name=one.name))
        if words_of(statement) & _ONLY_IN_THE_STATEMENT:
            raise Refusal(
                f"SQLite can only alter {one.name} by making it anew, which would lose its checks, collations or "
                "computed columns. Give it the source's new columns and keys yourself, and resume."
            )
        columns = {c.name: c.model_copy(update={"nullable": True}) for c in change.present.stored_columns}
        columns |= {c.name: c for c in change.present.stored_columns if c.name in one.columns}
        columns |= {c.name: c for c in (*change.loosened, *change.retyped, *change.added)}
        gone = {name.lower() for name in change.dropped}
        indexes = [d for d in session.definitions() if d.kind == "index" and d.table == one.name and not d.uses & gone]
        for name, default in session.rows(_DEFAULTS, name=one.name):
            columns[name] = columns[name].model_copy(update={"type": f"{columns[name].type} DEFAULT ({default})"})
        kept = [column for name, column in columns.items() if name not in change.dropped]
        keys = [*unique_clauses(session, one), *self._references(change, dropped_references)]
        session.drop_table(one.name)
        session.create_table(one.name, kept, keys)
        for index in indexes:
            session.create(index)

    def _references(self, change: Alteration, dropped_references: Collection[ForeignKeyId]) -> Iterator[str]:
        """Yield the table's foreign keys that outlast the change."""
        quote = self._dialect.quote
        name = change.one.name
        for _, group in groupby(self._dialect.rows(_REFERENCES, name=name), key=lambda row: row.id):
            rows = list(group)
            key = rows[0]
            ours = tuple(row.ours for row in rows)
            if ForeignKeyId(name, ours, key.parent) in dropped_references or set(ours) & set(change.dropped):
                continue
            theirs = f" ({', '.join(quote(row.theirs) for row in rows)})" if key.theirs else ""
            yield (
                f"FOREIGN KEY ({', '.join(map(quote, ours))}) REFERENCES {quote(key.parent)}{theirs} "
                f"ON UPDATE {key.on_update} ON DELETE {key.on_delete}"
            )
