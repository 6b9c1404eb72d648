"""A sink for databases that take no arrays, and so get a batch's keys in a temporary table."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from typing import ClassVar

import polars as pl
import sqlalchemy as sa

from connections.catalogue import Column
from connections.stores.mapping import Mapped
from connections.stores.reading import positional
from connections.stores.sql.session import SqlSession
from connections.stores.sql.sink import KEY_NUMBER, OLD_ROWS, Match, SqlSink

KEYS = "maskgov_keys"
"""The temporary table that holds the keys of the last match."""
_MOST_DIGESTS = 10_000


class StagingSink(SqlSink):
    _dialect: SqlSession
    join: ClassVar[str]
    """The kind of join that starts from the keys."""
    drop_temporary: ClassVar[str]
    """The words before a temporary table's name that drop it, if it is there."""
    row_key: ClassVar[str] = ""
    """The clause that gives a temporary table a primary key, if the database may demand one."""
    number_index: ClassVar[str] = ""
    """The clause that also gives it an index of `KEY_NUMBER`, if the database would not make one for a join."""

    @abstractmethod
    def _digest(self, columns: Sequence[Column]) -> str:
        """Return an expression of letters, digits and commas, which is equal only for rows that are exactly alike."""

    @abstractmethod
    def _delete_some(self, quoted_table: str, condition: str, count: int) -> int: ...

    def _match(self, one: Mapped, columns: Sequence[Column], keys: pl.DataFrame) -> Match:
        cells = positional([*keys.iter_columns(), self._numbers(range(keys.height))], keys.height)
        self._stage_columns(KEYS, one, columns, [KEY_NUMBER], cells)
        return Match(one, columns, keys)

    def _joined(self, match: Match) -> str:
        """Return the join of the keys `s` with the matched rows `t`."""
        names = (self._dialect.quote(column.name) for column in match.columns)
        equal = " AND ".join(f"t.{name} = s.{name}" for name in names)
        return f"{KEYS} s {self.join} {self._dialect.table(match.one.name)} t ON {equal}"

    def _stage(self, name: str, one: Mapped, counters: Sequence[Column], cells: pl.DataFrame) -> None:
        self._stage_columns(name, one, list(one.pairs.values()), counters, cells)

    def _stage_columns(
        self, name: str, one: Mapped, columns: Sequence[Column], counters: Sequence[Column], cells: pl.DataFrame
    ) -> None:
        """The columns get the target's own types, so that cells compare as stored. Outer joins let each be NULL."""
        session = self._dialect
        listed = [f"t.{session.quote(column.name)}" for column in columns]
        listed += [f"n.number AS {counter.name}" for counter in counters]
        joined = (
            f"(SELECT 1 AS one) o LEFT JOIN (SELECT 1000000000 AS number) n ON 1 = 0 "
            f"LEFT JOIN {session.table(one.name)} t ON 1 = 0"
        )
        self._create_temporary(name, f"SELECT {', '.join(listed)} FROM {joined} LIMIT 0", self.row_key)
        if cells.height:
            session.insert(name, [*columns, *counters], cells)

    def _create_temporary(self, name: str, query: str, keys: str) -> None:
        self._dialect.run(f"{self.drop_temporary}{name}")
        self._dialect.run(f"CREATE TEMPORARY TABLE {name} {keys} AS {query}")

    def _insert_staged(self, statements: Sequence[str]) -> None:
        for statement in statements:
            self._dialect.change(statement)

    def _stored_columns(self, one: Mapped) -> list[str]:
        """Staging the keys has read the table, which keeps it from being altered."""
        found = self._dialect.columns(sa.inspect(self._dialect.connection), one.name)
        return [column.name for column in found if column.generation is None]

    def _delete_keeping(self, match: Match, kept: Sequence[str]) -> int:
        cells = ", ".join(f"t.{self._dialect.quote(name)}" for name in kept)
        self._create_temporary(OLD_ROWS, f"SELECT s.maskgov_n, {cells} FROM {self._joined(match)}", self.number_index)
        return self._delete(match)

    def _delete_alike(self, match: Match) -> int:
        session = self._dialect
        table = session.table(match.one.name)
        digest = self._digest(match.columns)
        wanted = session.rows(f"SELECT {digest}, count(*) FROM {KEYS} GROUP BY 1")
        removed = 0
        for start in range(0, len(wanted), _MOST_DIGESTS):
            counts = dict(wanted[start : start + _MOST_DIGESTS])
            held = session.rows(f"SELECT {digest}, count(*) FROM {table} WHERE {_among(digest, counts)} GROUP BY 1")
            if all_going := [value for value, count in held if count <= counts[value]]:
                removed += session.run(f"DELETE FROM {table} WHERE {_among(digest, all_going)}").rowcount
            for value, count in held:
                if count > counts[value]:
                    removed += self._delete_some(table, _among(digest, [value]), counts[value])
        return removed

    def _select(self, match: Match, wanted: Sequence[Column]) -> pl.DataFrame:
        session = self._dialect
        inner = ", ".join(f"t.{session.quote(column.name)}" for column in wanted)
        outer = ", ".join(map(session.selected, wanted))
        rows = session.rows(f"SELECT {outer} FROM (SELECT DISTINCT {inner} FROM {self._joined(match)}) found")
        return positional((session.cells_of([row[at] for row in rows]) for at in range(len(wanted))), len(rows))

    def _commit_with(self, bookmark: str) -> None:
        session = self._dialect
        table = session.clause(self._bookmarks, ["stream", "bookmark"])
        session.connection.execute(table.delete().where(table.c.stream == self._name))
        session.connection.execute(table.insert().values(stream=self._name, bookmark=bookmark))
        session.run("COMMIT")


def _among(digest: str, values: Iterable[str]) -> str:
    listed = "', '".join(values)
    return f"{digest} IN ('{listed}')"
