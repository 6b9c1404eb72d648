"""Applies a stream's changes to a database, each batch in one transaction with its bookmark."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import polars as pl

from connections.catalogue import Catalogue, Column, Table
from connections.stores.cdc.changes import Bookmark, ChangeChunk, Changes, Keys, SchemaChanged, Sink
from connections.stores.cdc.compaction import Compacted, check_removed, compact, key_places
from connections.stores.loading import Load, Loading
from connections.stores.mapping import Mapped
from connections.stores.reading import Reader, positional
from connections.stores.sql.alter import Reshaping, plan_reshaping
from connections.stores.sql.assessment import assess_tables, trigger_problems
from connections.stores.sql.connection import BOOKMARKS
from connections.stores.sql.dialect import Dialect
from connections.stores.sql.keys import unique_clauses
from connections.stores.sql.loader import TableLoader
from governance.errors import Refusal, listing, refuse_if
from masking.columns import ColumnKind

OLD_ROWS = "maskgov_old"
NEW_ROWS = "maskgov_new"
"""The two temporary tables through which cells are carried from deleted rows to the rows that replace them."""
KEY_NUMBER = Column(name="maskgov_n", type="int", kind=ColumnKind.INTEGER)
"""In both, the number of the key by which the old row was found."""
_GROUP = Column(name="maskgov_group", type="int", kind=ColumnKind.INTEGER)


@dataclass(frozen=True)
class Match:
    """Selects the rows of a table that have one of `keys` in `columns`. The keys are numbered from 0."""

    one: Mapped
    columns: Sequence[Column]
    keys: pl.DataFrame


class SqlSink(TableLoader, Sink):
    """A subclass has the statements that differ between databases."""

    alters_in_transaction: ClassVar[bool]
    temporary_prefix: ClassVar[str] = ""
    """What must come before a temporary table's name, so that no table of the target's is taken for it."""

    def __init__(self, dialect: Dialect, loading: Loading, name: str) -> None:
        self._dialect = dialect
        self._loading = loading
        self._name = name
        self._mapped = {}
        self._own_columns: dict[str, list[str]] = {}
        self._bookmarks = dialect.own_table(BOOKMARKS, loading.target_schema)
        dialect.ensure_own_table(self._bookmarks, {"stream": 100, "bookmark": None}, key=["stream"])

    # What a subclass provides

    def _match(self, one: Mapped, columns: Sequence[Column], keys: pl.DataFrame) -> Match:
        """Return a match that serves until the next one is made."""
        return Match(one, columns, keys)

    @abstractmethod
    def _delete(self, match: Match) -> int: ...

    @abstractmethod
    def _delete_alike(self, match: Match) -> int:
        """Delete one row for each key, which is a whole row and may hold NULLs."""

    @abstractmethod
    def _delete_keeping(self, match: Match, kept: Sequence[str]) -> int:
        """Delete the rows, and put their `kept` columns and their `KEY_NUMBER` into `OLD_ROWS`."""

    @abstractmethod
    def _select(self, match: Match, wanted: Sequence[Column]) -> pl.DataFrame:
        """Return the distinct cells of these columns."""

    @abstractmethod
    def _update(self, match: Match, new: pl.DataFrame) -> None:
        """Give the matched columns the one row of `new`."""

    @abstractmethod
    def _stage(self, name: str, one: Mapped, counters: Sequence[Column], cells: pl.DataFrame) -> None:
        """Put cells into a temporary table that has the loaded columns, and then these whole-number columns."""

    @abstractmethod
    def _insert_staged(self, statements: Sequence[str]) -> None:
        """Run statements that read `OLD_ROWS` and `NEW_ROWS`, which are not needed afterwards."""

    @abstractmethod
    def _stored_columns(self, one: Mapped) -> list[str]:
        """Read the names of the columns of a matched table, which must then stay as they are until the commit."""

    @abstractmethod
    def _alter(self, reshaping: Reshaping, reader: Reader) -> None:
        """Make the alterations. Tables keep their defaults, and the foreign keys that the source has not dropped."""

    @abstractmethod
    def _commit_with(self, bookmark: str) -> None:
        """Store the stream's bookmark, and commit."""

    # Transactions

    def _begin(self) -> None:
        if not self._dialect.is_in_transaction:
            self._dialect.run(self._dialect.begin)
            self._dialect.is_in_transaction = True

    def _note_end(self) -> None:
        self._dialect.is_in_transaction = False
        self._own_columns = {}

    def bookmark(self) -> Bookmark | None:
        with self._dialect.explaining("Reading the stream's position"):
            found = self._dialect.look_up(self._bookmarks, ["bookmark"], "stream", self._name)
        return Bookmark.model_validate_json(found.item()) if found.height else None

    def commit(self, bookmark: Bookmark) -> None:
        with self._dialect.explaining("Committing changes"):
            self._begin()
            # This is asked last, since no trigger can be added to a table that the transaction has written.
            refuse_if(trigger_problems(self._dialect, [one.name for one in self._mapped.values()]))
            self._commit_with(bookmark.model_dump_json())
        self._note_end()

    def discard(self) -> None:
        if self._dialect.is_in_transaction:
            with self._dialect.explaining("Rolling changes back"):
                self._dialect.run("ROLLBACK")
        self._note_end()

    # Tables

    def prepare(self, catalogue: Catalogue) -> None:
        with self._dialect.explaining("Inspecting the target"):
            plan = assess_tables(self._dialect, catalogue, self._loading.model_copy(update={"load": Load.APPEND}))
        if missing := [one.name for one in plan.new]:
            raise Refusal(f"The target no longer has {listing(missing)}. Cancel the run, and request it again.")
        refuse_if(plan.findings.problems)
        self._mapped = {one.source.name: one for one in plan.mapped}
        self._is_native = plan.is_native
        self._own_columns = {}

    def reshape(self, reader: Reader, emptied: Sequence[Table], before: Mapping[str, Table]) -> None:
        dialect = self._dialect
        with dialect.explaining("Altering the target"):
            if self.alters_in_transaction:
                self._begin()
            reshaping = plan_reshaping(dialect, reader.catalogue, self._loading, emptied, before)
            if self.alters_in_transaction:  # an empty table takes any change, and takes it quickly
                self._empty(reshaping.emptied)
            for one in reshaping.created:
                dialect.create_table(one.name, list(one.pairs.values()), unique_clauses(dialect, one))
            self._alter(reshaping, reader)
        self.prepare(reader.catalogue)
        if not self.alters_in_transaction:  # altering has committed, and readers must not see empty tables
            with dialect.explaining("Emptying the tables that are copied again"):
                self._begin()
                self._empty(reshaping.emptied)

    def _empty(self, tables: Iterable[Mapped]) -> None:
        for one in tables:
            self._dialect.run(f"DELETE FROM {self._dialect.own_rows(one.name)}")  # TRUNCATE would lock readers out

    def load(self, table: Table, batches: Iterable[pl.DataFrame]) -> int:
        one = self._mapped[table.name]
        return self._fill(one, one.name, batches, is_new=False)

    # Changes

    def apply(self, chunk: ChangeChunk, keys: Keys) -> None:
        for changes in chunk.changes:
            one = self._mapped[changes.table.name]
            key = keys[changes.table.name]
            with self._dialect.explaining(f"Applying changes to {one.name}", one.columns):
                self._begin()
                self._apply(changes, one, key, compact(changes, key))

    def _apply(self, changes: Changes, one: Mapped, key: Sequence[str], compacted: Compacted) -> None:
        """Delete, and then insert. An updated row is deleted and inserted, so that unique values can swap."""
        if compacted.is_emptied:
            self._empty([one])
        if compacted.deletes.height:
            match = self._match_deleted(changes, one, key, compacted)
            carried = self._carried_columns(changes, one, compacted) if key and compacted.inserts.height else []
            if any(carried):
                kept = list(dict.fromkeys(name for names in dict.fromkeys(carried) for name in names))
                check_removed(changes, compacted, self._delete_keeping(match, kept), one.name)
                self._insert_carrying(one, compacted, carried, may_lack_old_rows=changes.may_repeat)
                return
            removed = self._delete(match) if key else self._delete_alike(match)
            check_removed(changes, compacted, removed, one.name)
        if compacted.inserts.height:
            self._dialect.insert(one.name, list(one.pairs.values()), self._cells(one, compacted.inserts))

    def _match_deleted(self, changes: Changes, one: Mapped, key: Sequence[str], compacted: Compacted) -> Match:
        stored = changes.table.stored_columns
        names = [stored[place].name for place in key_places(changes, key)]
        loaded = [at for at, name in enumerate(names) if name in one.pairs]
        return self._match(one, [one.pairs[names[at]] for at in loaded], compacted.deletes[:, loaded])

    def _carried_columns(self, changes: Changes, one: Mapped, compacted: Compacted) -> list[tuple[str, ...]]:
        """For each inserted row, return the columns that it takes from the row that it updates.

        These are the target's own columns, and those whose cell the source did not send.
        """
        if one.name not in self._own_columns:  # asked in each transaction, since the owners may add some at any moment
            self._own_columns[one.name] = [name for name in self._stored_columns(one) if name not in one.columns]
        own = tuple(self._own_columns[one.name])
        if not own and not compacted.carried_cells:
            return []
        carried = [() if origin is None else own for origin in compacted.origins]
        stored = changes.table.stored_columns
        for place, is_unsent in compacted.carried_cells.items():
            if column := one.pairs.get(stored[place].name):
                for row, origin in enumerate(compacted.origins):
                    if is_unsent[row] and origin is not None:
                        carried[row] += (column.name,)
        return carried

    def _insert_carrying(
        self, one: Mapped, compacted: Compacted, carried: Sequence[tuple[str, ...]], *, may_lack_old_rows: bool
    ) -> None:
        """Insert the rows with one statement for each set of carried columns."""
        rows_by_columns = defaultdict[tuple[str, ...], list[int]](list)
        for row, names in enumerate(carried):
            rows_by_columns[names].append(row)
        plain = rows_by_columns.pop((), [])
        self._cells(one, compacted.inserts[plain])  # which refuses NULLs that do not stand for carried cells
        groups = {names: number for number, names in enumerate(rows_by_columns)}
        origins = [origin if names else None for origin, names in zip(compacted.origins, carried, strict=True)]
        counters = [self._numbers(origins), self._numbers([groups.get(names) for names in carried])]
        cells = positional([*compacted.inserts[:, one.positions].iter_columns(), *counters], compacted.inserts.height)
        self._stage(NEW_ROWS, one, [KEY_NUMBER, _GROUP], cells)
        joined = f"JOIN {self.temporary_prefix}{OLD_ROWS} o ON o.maskgov_n = n.maskgov_n"
        statements = [
            self._inserting(one, names, f"{joined} WHERE n.maskgov_group = {number}")
            for names, number in groups.items()
        ]
        if plain or may_lack_old_rows:  # these go last, or a counter of the target's might give them a carried number
            statements.append(self._inserting(one, (), f"LEFT {joined} WHERE o.maskgov_n IS NULL"))
        self._insert_staged(statements)

    def _inserting(self, one: Mapped, carried: Sequence[str], rest: str) -> str:
        dialect = self._dialect
        sides = dict.fromkeys(one.columns, "n") | dict.fromkeys(carried, "o")
        cells = ", ".join(f"{side}.{dialect.quote(name)}" for name, side in sides.items())
        query = f"SELECT {cells} FROM {self.temporary_prefix}{NEW_ROWS} n {rest}"
        return dialect.insert_statement(one.name, list(sides), query)

    def _numbers(self, numbers: Sequence[int | None]) -> pl.Series:
        return self._dialect.encode(pl.Series(numbers, dtype=pl.Int64).cast(pl.String), KEY_NUMBER)

    # Cascades

    def _loaded_columns(self, table: Table, names: Sequence[str]) -> list[Column]:
        """A cascade cannot be traced through a column that the target lacks, so the table is then copied again."""
        one = self._mapped[table.name]
        if not one.renamed(names):
            raise SchemaChanged(table.name)
        return [one.pairs[name] for name in names]

    def find(self, table: Table, columns: Sequence[str], keys: pl.DataFrame, wanted: Sequence[str]) -> pl.DataFrame:
        with self._dialect.explaining(f"Following a cascade into {table.name}"):
            self._begin()
            match = self._match(self._mapped[table.name], self._loaded_columns(table, columns), keys)
            return self._select(match, self._loaded_columns(table, wanted))

    def overwrite(self, table: Table, columns: Sequence[str], keys: pl.DataFrame, new: pl.DataFrame | None) -> None:
        with self._dialect.explaining(f"Following a cascade into {table.name}"):
            self._begin()
            match = self._match(self._mapped[table.name], self._loaded_columns(table, columns), keys)
            if new is None:
                self._delete(match)
            else:
                self._update(match, new)
