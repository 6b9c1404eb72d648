"""Loads new tables and staged rows, and moves the staged ones into the target's own once they have been checked."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import ClassVar

import polars as pl

from connections.catalogue import ForeignKey, Table
from connections.stores.errors import BrokenConstraint
from connections.stores.loading import Load, Loading
from connections.stores.mapping import Mapped, in_order
from connections.stores.reading import Reader
from connections.stores.sql.assessment import assess_tables
from connections.stores.sql.definitions import SchemaDefinitions
from connections.stores.sql.dialect import Dialect
from connections.stores.sql.keys import foreign_clauses, references_of, unique_clauses
from connections.stores.sql.loader import TableLoader
from connections.stores.sql.merging import Merge, Tally
from connections.stores.sql.native_schema import SqlSchema
from connections.stores.writing import Writer
from governance.errors import listing, refuse_if


class TableWriter(TableLoader, Writer):
    """Writes a copy table by table. A subclass says where new tables are built, and how they are published."""

    defers_unique_keys: ClassVar[bool] = False
    """Whether a new table gets its unique keys only after its rows."""
    defers_foreign_keys: ClassVar[bool] = True
    emptying_blocks_readers: ClassVar[bool] = False
    """If so, `truncate` is put off until `swap`."""

    def __init__(self, dialect: Dialect, reader: Reader, loading: Loading) -> None:
        self._dialect = dialect
        self._loading = loading
        self._plan = plan = assess_tables(dialect, reader.catalogue, loading)
        self.findings = plan.findings
        refuse_if(plan.findings.problems)
        self._is_native = plan.is_native
        self._copied_schema = reader.native_schema(SqlSchema) if plan.is_whole else None
        self._schema = self._copied_schema.statements if self._copied_schema else SchemaDefinitions()
        if loading.follow:
            self._schema = replace(
                self._schema, definitions=[d for d in self._schema.definitions if d.kind != "trigger"]
            )
        self._mapped = {one.source.name: one for one in plan.mapped}
        self._into = {
            one.name: self._new_name(one, number) if one.is_new else dialect.stage_name(one.name, number)
            for number, one in enumerate(plan.mapped)
        }
        self._built_as = {one.name: self._into[one.name] for one in plan.new}
        self._staged: dict[str, int] = {}
        self._tally = Tally(loading.load)
        # These hold a table's name, and a statement to run once the rows are in.
        self._later_indexes: list[tuple[str, str]] = []
        self._later_references: list[tuple[str, str]] = []

    # What a subclass may do in its own way

    @abstractmethod
    def _new_name(self, one: Mapped, number: int) -> str:
        """Return what a new table is called until it is published."""

    @abstractmethod
    def _finish_new(self) -> None:
        """Finish the new tables, which have their keys, and leave open the transaction that publishes."""

    def _empty(self, children_first: Sequence[Mapped]) -> None:
        for one in children_first:
            with self._dialect.explaining(f"Emptying {one.name}"):
                self._dialect.run(f"DELETE FROM {self._dialect.own_rows(one.name)}")

    def _lock_writers_out(self, tables: Sequence[Mapped]) -> None:
        """Keep others from slipping a row in between matching and inserting. Without this, the tally notices it."""

    def _finish_existing(self) -> None:
        """Do what the target's own tables need once they have their rows."""

    # Before and while the rows come

    def prepare(self) -> None:
        for one in self._plan.mapped:
            with self._dialect.explaining(f"Preparing {one.name}"):
                if one.is_new:
                    self._create(one)
                else:
                    self._dialect.create_stage(self._merge(one))

    def _create(self, one: Mapped) -> None:
        dialect = self._dialect
        table = self._table(one.name)
        unique = dialect.enforced(unique_clauses(dialect, one))
        foreign = dialect.enforced(foreign_clauses(dialect, references_of(one, self._mapped), self._table))
        at_once = []
        for clauses, later, is_deferred in (
            (unique, self._later_indexes, self.defers_unique_keys),
            (foreign, self._later_references, self.defers_foreign_keys),
        ):
            if is_deferred:
                later.extend((one.name, f"ALTER TABLE {table} ADD {clause}") for clause in clauses)
            else:
                at_once += clauses
        dialect.create_table(self._into[one.name], list(one.pairs.values()), at_once)
        for number, names in enumerate(self._plan.sparse_keys.get(one.name, ())):
            filled = " AND ".join(f"{dialect.quote(name)} IS NOT NULL" for name in names)
            index = f"maskgov_unique_{number} ON {table} ({dialect.quote_all(names)})"
            self._later_indexes.append((one.name, f"CREATE UNIQUE INDEX {index} WHERE {filled}"))

    def copied_texts(self, reader: Reader) -> dict[str, str]:
        if not self._copied_schema:
            return super().copied_texts(reader)
        left_out = {*map(str, self._copied_schema.statements.definitions)} - {*map(str, self._schema.definitions)}
        return {name: text for name, text in self._copied_schema.texts().items() if name not in left_out}

    def load(self, table: Table, batches: Iterable[pl.DataFrame]) -> int:
        one = self._mapped[table.name]
        self._staged[one.name] = self._fill(one, self._into[one.name], batches, is_new=one.is_new)
        return self._staged[one.name]

    def _table(self, name: str) -> str:
        """Return the quoted name of the table that now holds the rows with which `name` will be published."""
        return self._dialect.table(self._built_as.get(name, name))

    def _merge(self, one: Mapped) -> Merge:
        dialect = self._dialect
        return Merge(one, dialect.table(self._into[one.name]), dialect.own_rows(one.name), dialect.quote)

    # Once the rows have passed their checks

    def complete(self) -> str:
        for name, statement in (*self._later_indexes, *self._later_references):
            with self._dialect.explaining(f"Building the keys of {name}"):
                self._dialect.run(statement)
        self._finish_new()
        for one in self._plan.new:
            self._tally.add(one.name, staged=self._staged[one.name], matched=0, inserted=self._staged[one.name])
        if not self._moves_last:
            self._move_staged_rows()
        return self._summary()

    def swap(self) -> str:
        if self._moves_last:
            self._move_staged_rows()
        return self._summary()

    @property
    def _moves_last(self) -> bool:
        return self.emptying_blocks_readers and self._loading.load == Load.TRUNCATE

    def _summary(self) -> str:
        if self._plan.is_whole:
            return "The source's keys, checks and indexes were built on the copy, and held."
        return str(self._tally)

    def _move_staged_rows(self) -> None:
        plan = self._plan
        parents = {name: {key.parent for key in table.foreign_keys} for name, table in plan.present.items()}
        groups = list(in_order(plan.existing, parents))
        parents_first = [one for group in groups for one in group]
        if not self._dialect.merges_at_once:
            groups = [[one] for one in parents_first]
        if groups:
            if plan.load == Load.TRUNCATE:
                self._empty(parents_first[::-1])
            elif plan.load.matches_rows:
                self._lock_writers_out(parents_first)
            for group in groups:
                self._move(group)
            self._finish_existing()
        self._check_references({one.name for one in plan.existing})

    def _move(self, group: Sequence[Mapped]) -> None:
        columns = [name for one in group for name in one.columns]
        with self._dialect.explaining(f"Loading {listing(one.name for one in group)}", columns):
            matches = [self._match(one) for one in group]
            inserted = self._dialect.merge([merge for merge, _ in matches])
        for one, (_, matched), added in zip(group, matches, inserted, strict=True):
            self._tally.add(one.name, staged=self._staged[one.name], matched=matched, inserted=added)

    def _match(self, one: Mapped) -> tuple[Merge, int]:
        """Return what is to be done with a table's staged rows, and how many of them match a row."""
        dialect = self._dialect
        merge = self._merge(one)
        dialect.analyze([merge.stage])
        matched = merge.count_matches(dialect.value)
        changed = [
            dialect.quote(column.name)
            for column in one.pairs.values()
            if matched and column.name not in one.match_on and dialect.can_update(one.name, column)
        ]
        return replace(merge, changed=changed, inserts=self._loading.load != Load.UPDATE), matched

    def rows_in(self, name: str) -> int | None:
        with self._dialect.explaining(f"Counting the rows of {name}"):
            return self._dialect.count(self._table(name))

    def _check_references(self, changed: set[str]) -> None:
        dialect = self._dialect
        if dialect.checks_references:
            return
        for name, key in self._references(changed):
            ours = [dialect.quote(column) for column in key.columns]
            theirs = [dialect.quote(column) for column in key.parent_columns]
            joined = " AND ".join(f"p.{parent} = c.{child}" for child, parent in zip(ours, theirs, strict=True))
            filled = " AND ".join(f"c.{child} IS NOT NULL" for child in ours)
            with dialect.explaining(f"Checking the foreign keys of {name}"):
                orphans = dialect.count(
                    f"{self._table(name)} c LEFT JOIN {self._table(key.parent)} p ON {joined} "
                    f"WHERE {filled} AND p.{theirs[0]} IS NULL"
                )
            if orphans:
                raise BrokenConstraint(
                    f"Rows of {name} whose {listing(key.columns)} has no parent in {key.parent}: {orphans:,}. "
                    "Give both columns the same technique, and see that the source has the parents, spelt the same."
                )

    def _references(self, changed: set[str]) -> Iterator[tuple[str, ForeignKey]]:
        """Yield the foreign keys of the new tables, and those that lead from or to the target's `changed` tables."""
        plan = self._plan
        for one in plan.new:
            if plan.is_whole:
                keys = [key for key in one.source.foreign_keys if key.parent in self._mapped]
            else:
                keys = references_of(one, self._mapped)
            yield from ((one.name, key) for key in keys)
        for name, table in plan.present.items():
            if name in plan.replaced.values():
                continue
            for key in table.foreign_keys:
                if key.parent in plan.present and {name, key.parent} & changed:
                    yield name, key
