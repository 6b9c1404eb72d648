"""Applies a stream's changes through temporary tables, each batch in one transaction with its bookmark."""

from abc import abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import ClassVar

import polars as pl
import sqlalchemy as sa

from connections.catalogue import Catalogue, Column, Table
from connections.stores.cdc.changes import Bookmark, Changes, Chunk, Keys, SchemaChanged, Sink
from connections.stores.cdc.compaction import Net, check_removed, key_places, net_effect
from connections.stores.loading import Load, Loading
from connections.stores.mapping import Mapped
from connections.stores.portable import Family
from connections.stores.reading import Reader, positional
from connections.stores.sql.alter import Alteration, Link, alteration, links_given_up
from connections.stores.sql.assessment import assess_tables, trigger_problems
from connections.stores.sql.connection import BOOKMARKS
from connections.stores.sql.keys import unique_clauses
from connections.stores.sql.loader import TableLoader
from connections.stores.sql.session import Session
from governance.errors import Refusal, listing, refuse_if
from masking.columns import ColumnKind

_NUMBER = Column(name="maskgov_n", type="int", kind=ColumnKind.INTEGER)
_GONE, _OLD, _NEW = "maskgov_gone", "maskgov_old", "maskgov_new"
_MOST_DIGESTS = 10_000


class SqlSink(TableLoader, Sink):
    """A subclass has the statements that differ. Those take quoted names."""

    alters_in_transaction: ClassVar[bool]
    join: ClassVar[str]
    dropping: ClassVar[str]
    """Before a temporary table's name."""
    numbered: ClassVar[str] = ""
    """Gives one an index of maskgov_n, if the database would not make one for a join."""
    keyed: ClassVar[str] = ""
    """Gives any other a primary key, if the database may demand one."""

    def __init__(self, session: Session, loading: Loading, name: str) -> None:
        self._dialect = session
        self._session, self._loading, self._name, self._mapped = session, loading, name, {}
        self._bookmarks, self._own = session.clause(BOOKMARKS, ["stream", "bookmark"]), dict[str, list[str]]()
        if BOOKMARKS not in session.table_names():
            types = {"stream": session.types.text.format(100), "bookmark": session.types.others[Family.TEXT]}
            columns = [Column(name=name, type=one, kind=ColumnKind.TEXT, nullable=False) for name, one in types.items()]
            session.create_table(BOOKMARKS, columns, ["PRIMARY KEY (stream)"])

    @abstractmethod
    def _delete(self, table: str, stage: str, columns: Sequence[str]) -> int: ...

    @abstractmethod
    def _update(self, one: Mapped, stage: str, columns: Sequence[str], new: str) -> None: ...

    @abstractmethod
    def _digest(self, columns: Sequence[Column]) -> str:
        """An expression of letters, digits and commas, which is the same only for rows that are exactly alike."""

    @abstractmethod
    def _delete_some(self, table: str, condition: str, count: int) -> int: ...

    @abstractmethod
    def _alter(
        self, changes: Sequence[Alteration], reader: Reader, followed: Collection[str], given_up: Collection[Link]
    ) -> None:
        """Alter the tables. They keep their defaults, and their foreign keys but for those given up."""

    def _insert(self, one: Mapped, into: str, batch: pl.DataFrame) -> None:
        if batch.height:
            self._session.insert(into, list(one.pairs.values()), self._cells(one, batch))

    def _begin(self) -> None:
        if not self._session.is_in_transaction:
            self._session.run(self._session.begin)
            self._session.is_in_transaction = True

    def _end(self, statement: str) -> None:
        if self._session.is_in_transaction:
            self._session.run(statement)
        self._session.is_in_transaction, self._own = False, {}

    def bookmark(self) -> Bookmark | None:
        query = sa.select(self._bookmarks.c.bookmark).where(self._bookmarks.c.stream == self._name)
        with self._session.explaining("Reading the stream's position"):
            found = self._session.connection.execute(query).all()
        return Bookmark.model_validate_json(found[0][0]) if found else None

    def prepare(self, catalogue: Catalogue) -> None:
        with self._session.explaining("Inspecting the target"):
            plan = assess_tables(self._session, catalogue, self._loading.model_copy(update={"load": Load.APPEND}))
        if missing := [one.name for one in plan.new]:
            raise Refusal(f"The target no longer has {listing(missing)}. Cancel the run, and request it again.")
        refuse_if(plan.findings.problems)
        self._mapped = {one.source.name: one for one in plan.mapped}
        self._is_native = catalogue.store == self._session.label

    def reshape(self, reader: Reader, emptied: Sequence[Table], before: Mapping[str, Table]) -> None:
        session, loading = self._session, self._loading
        with session.explaining("Altering the target"):
            if self.alters_in_transaction:
                self._begin()
            plan = assess_tables(session, reader.catalogue, loading.model_copy(update={"load": Load.CREATE}))
            changes = []
            for one in (one for one in plan.mapped if one.source in emptied):
                if not (name := plan.replaced.get(one.name)):
                    keys = unique_clauses(session, one)
                    session.create_table(one.name, list(one.pairs.values()), keys)
                    continue
                old, renamed = before.get(one.source.name, one.source), loading.column_map.get(one.source.name, {})
                if change := alteration(session, one, old, plan.present[name], renamed):
                    changes.append(change)
            followed = {one.name for one in plan.mapped} | set(plan.replaced.values())
            self._alter(changes, reader, followed, links_given_up(plan.mapped, before))
        self.prepare(reader.catalogue)
        with session.explaining("Emptying the tables that are copied again"):
            self._begin()
            for table in emptied:
                session.run(f"DELETE FROM {session.table(self._mapped[table.name].name)}")

    def load(self, table: Table, batches: Iterable[pl.DataFrame]) -> int:
        one = self._mapped[table.name]
        with self._session.explaining(f"Writing {one.name}", one.columns):
            for batch in batches:
                self._insert(one, one.name, batch)
            return int(self._session.value(f"SELECT count(*) FROM {self._session.table(one.name)}"))

    def apply(self, chunk: Chunk, keys: Keys) -> None:
        for changes in chunk.changes:
            one, key = self._mapped[changes.table.name], keys[changes.table.name]
            with self._session.explaining(f"Applying changes to {one.name}", one.columns):
                self._begin()
                self._apply(changes, one, key, net_effect(changes, key))

    def _apply(self, changes: Changes, one: Mapped, key: Sequence[str], net: Net) -> None:
        session, table = self._session, self._session.table(one.name)
        if net.is_emptied:
            session.run(f"DELETE FROM {table}")
        if not net.gone.height:
            return self._insert(one, one.name, net.come)
        names = [changes.table.stored_columns[place].name for place in key_places(changes, key)]
        columns = [one.pairs[name] for name in names if name in one.pairs]
        gone = net.gone[:, [at for at, name in enumerate(names) if name in one.pairs]]
        self._stage(_GONE, one, [*columns, _NUMBER], gone, self._numbers(range(gone.height)))
        quoted = [session.quote(column.name) for column in columns]
        own = self._own_columns(one) if key and net.come.height else []
        if is_carried := bool(key and (own or net.inherited)):
            cells = ", ".join(f"t.{session.quote(name)}" for name in (*own, *self._unsent(changes, one, net)))
            self._temporary(
                _OLD,
                f"SELECT s.maskgov_n{', ' * bool(cells)}{cells} FROM {self._joined(table, _GONE, quoted)}",
                self.numbered,
            )
        removed = self._delete(table, _GONE, quoted) if key else self._delete_alike(table, columns)
        check_removed(changes, net, removed, one.name)
        return self._carry_over(changes, one, net, own) if is_carried else self._insert(one, one.name, net.come)

    def _temporary(self, name: str, query: str, key: str = "") -> None:
        self._session.run(f"{self.dropping}{name}")
        self._session.run(f"CREATE TEMPORARY TABLE {name} {key or self.keyed} AS {query}")

    def _stage(self, name: str, one: Mapped, columns: Sequence[Column], *frames: pl.DataFrame) -> None:
        """With the target's own types, so that its cells compare as they were stored. The join lets each be NULL."""
        session = self._session
        listed = ", ".join(f"{'n' if c is _NUMBER else 't'}.{session.quote(c.name)}" for c in columns)
        joined = f"(SELECT 1000000000 AS maskgov_n) n LEFT JOIN {session.table(one.name)} t ON 1 = 0"
        self._temporary(name, f"SELECT {listed} FROM {joined} LIMIT 0")
        if frames[0].height:
            session.insert(name, columns, positional((cells for frame in frames for cells in frame), frames[0].height))

    def _numbers(self, numbers: Iterable[int]) -> pl.DataFrame:
        return self._session.encode(pl.Series(numbers, dtype=pl.Int64).cast(pl.String), _NUMBER).to_frame()

    def _joined(self, table: str, stage: str, columns: Sequence[str]) -> str:
        return f"{stage} s {self.join} {table} t ON {' AND '.join(f't.{name} = s.{name}' for name in columns)}"

    def _delete_alike(self, table: str, columns: Sequence[Column]) -> int:
        """Of rows that are alike, only so many go."""
        session, digest, removed = self._session, self._digest(columns), 0
        wanted = session.rows(f"SELECT {digest}, count(*) FROM {_GONE} GROUP BY 1")
        for start in range(0, len(wanted), _MOST_DIGESTS):
            counts = dict(wanted[start : start + _MOST_DIGESTS])
            held = session.rows(f"SELECT {digest}, count(*) FROM {table} WHERE {_among(digest, counts)} GROUP BY 1")
            if whole := [one for one, count in held if count <= counts[one]]:
                removed += session.run(f"DELETE FROM {table} WHERE {_among(digest, whole)}").rowcount
            for one in (one for one, count in held if count > counts[one]):
                removed += self._delete_some(table, _among(digest, [one]), counts[one])
        return removed

    def _own_columns(self, one: Mapped) -> list[str]:
        """Asked in each transaction, once it holds the table: the target's owners may add some at any moment."""
        if one.name not in self._own:
            found = self._session.columns(sa.inspect(self._session.connection), one.name)
            self._own[one.name] = [c.name for c in found if c.generation is None and c.name not in one.columns]
        return self._own[one.name]

    def _unsent(self, changes: Changes, one: Mapped, net: Net) -> dict[str, list[bool]]:
        stored = changes.table.stored_columns
        return {found.name: flags for at, flags in net.inherited.items() if (found := one.pairs.get(stored[at].name))}

    def _carry_over(self, changes: Changes, one: Mapped, net: Net, own: Sequence[str]) -> None:
        """Cells that were not sent, and the target's own columns, go from each old row to its heir."""
        unsent, groups = self._unsent(changes, one, net), dict[tuple[str, ...], list[int]]()
        for row, origin in enumerate(net.heirs_of):
            carried = (*own, *(name for name, flags in unsent.items() if flags[row])) if origin is not None else ()
            groups.setdefault(carried, []).append(row)
        self._insert(one, one.name, net.come[groups.pop((), [])])
        for carried, rows in groups.items():
            heirs = self._numbers([net.heirs_of[row] or 0 for row in rows])
            self._stage(_NEW, one, [*one.pairs.values(), _NUMBER], net.come[rows][:, one.positions], heirs)
            cells = dict.fromkeys(one.columns, "n")
            self._insert_selected(one, cells | dict.fromkeys(carried, "o"), f"JOIN {_OLD} o USING (maskgov_n)")
            if changes.may_repeat:  # an update may have found no row
                self._insert_selected(one, cells, f"WHERE maskgov_n NOT IN (SELECT maskgov_n FROM {_OLD})")

    def _insert_selected(self, one: Mapped, sides: Mapping[str, str], rest: str) -> None:
        session = self._session
        names = ", ".join(map(session.quote, sides))
        cells = ", ".join(f"{side}.{session.quote(name)}" for name, side in sides.items())
        session.change(f"{session.insert_into} {session.table(one.name)} ({names}) SELECT {cells} FROM {_NEW} n {rest}")

    def _matching(self, table: Table, columns: Sequence[str], keys: pl.DataFrame) -> tuple[Mapped, list[str]]:
        one = self._mapped[table.name]
        if not (names := one.renamed(columns)):
            raise SchemaChanged(table.name)
        self._begin()
        self._stage(_GONE, one, [one.pairs[name] for name in columns], keys)
        return one, [*map(self._session.quote, names)]

    def find(self, table: Table, columns: Sequence[str], keys: pl.DataFrame, wanted: Sequence[str]) -> pl.DataFrame:
        session = self._session
        with session.explaining(f"Following a cascade into {table.name}"):
            one, quoted = self._matching(table, columns, keys)
            if not one.renamed(wanted):
                raise SchemaChanged(table.name)
            inner = ", ".join(f"t.{session.quote(one.pairs[name].name)}" for name in wanted)
            outer = ", ".join(session.selected(one.pairs[name]) for name in wanted)
            joined = self._joined(session.table(one.name), _GONE, quoted)
            rows = session.rows(f"SELECT {outer} FROM (SELECT DISTINCT {inner} FROM {joined}) found")
        return positional((session.cells_of([row[at] for row in rows]) for at in range(len(wanted))), len(rows))

    def overwrite(self, table: Table, columns: Sequence[str], keys: pl.DataFrame, new: pl.DataFrame | None) -> None:
        with self._session.explaining(f"Following a cascade into {table.name}"):
            one, quoted = self._matching(table, columns, keys)
            if new is None:
                self._delete(self._session.table(one.name), _GONE, quoted)
            else:
                self._stage(_NEW, one, [one.pairs[name] for name in columns], new)
                self._update(one, _GONE, quoted, _NEW)

    def commit(self, bookmark: Bookmark) -> None:
        session, table = self._session, self._bookmarks
        with session.explaining("Committing changes"):
            self._begin()
            # Asked last: none can be added to a table that the transaction has written.
            refuse_if(trigger_problems(session, [one.name for one in self._mapped.values()]))
            session.connection.execute(table.delete().where(table.c.stream == self._name))
            session.connection.execute(table.insert().values(stream=self._name, bookmark=bookmark.model_dump_json()))
            self._end("COMMIT")

    def discard(self) -> None:
        with self._session.explaining("Rolling changes back"):
            self._end("ROLLBACK")


def _among(digest: str, values: Iterable[str]) -> str:
    return f"{digest} IN ('" + "', '".join(values) + "')"
