"""Loads new tables and staged rows, and moves the staged ones into the target's own once they have been checked."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import replace

import polars as pl

from connections.catalogue import Column, ForeignKey, Table
from connections.stores.errors import BrokenConstraint
from connections.stores.loading import Load, Loading
from connections.stores.mapping import Mapped, MappedLoader, in_order
from connections.stores.reading import Reader
from connections.stores.sql.assessment import assess_tables
from connections.stores.sql.definitions import Schema
from connections.stores.sql.errors import Cause, refusal
from connections.stores.sql.merging import Merge, Tally, references_of
from connections.stores.sql.reader import SqlReader
from connections.stores.sql.session import Session
from connections.stores.writing import Writer
from governance.errors import listing, refuse_if


class TableLoader(MappedLoader):
    _session: Session

    def encode(self, values: pl.Series, originals: pl.Series, table: Table, column: Column) -> pl.Series:
        one = self._mapped[table.name]
        if not (target := one.pairs.get(column.name)):
            return values
        with one.fitting(column):
            if self.passes(table, column):
                return self._session.encode(values, target, originals)
            return self._session.encode(self._session.fit(one.fit(values, column), target), target)

    def _insert(self, one: Mapped, into: str, batch: pl.DataFrame) -> None:
        columns, cells = list(one.pairs.values()), batch[:, one.positions]
        for column, series in zip(columns, cells.iter_columns(), strict=True):
            if not column.nullable and series.has_nulls():  # some databases would make a value up
                raise refusal(Cause.NULL, f"Writing {one.name}", f"column {column.name}")
        if cells.height:
            self._session.insert(into, columns, cells)

    def interrupt(self) -> None:
        self._session.interrupt()


class TableWriter(TableLoader, Writer):
    """A subclass says where new tables are built, and how they are published."""

    def __init__(self, session: Session, reader: Reader, loading: Loading) -> None:
        self._session, self._loading = session, loading
        self._plan = plan = assess_tables(session, reader.catalogue, loading)
        self.findings, self._is_native = plan.findings, reader.catalogue.store == session.label
        refuse_if(plan.findings.problems)
        self._schema = reader.schema if plan.is_whole and isinstance(reader, SqlReader) else Schema()
        if loading.follow:
            self._schema = replace(
                self._schema, definitions=[d for d in self._schema.definitions if d.kind != "trigger"]
            )
        self._mapped, self._staged = {one.source.name: one for one in plan.mapped}, dict[str, int]()
        self._into = {
            one.name: self._new_name(one, number) if one.is_new else session.beside(one.name, f"maskgov_stage_{number}")
            for number, one in enumerate(plan.mapped)
        }
        self._built_as = {one.name: self._into[one.name] for one in plan.new}

    @abstractmethod
    def _new_name(self, one: Mapped, number: int) -> str:
        """What a new table is called until it is published."""

    @abstractmethod
    def _create(self, one: Mapped) -> None: ...

    @abstractmethod
    def _build(self) -> None:
        """Finishes the new tables, and leaves open the transaction that publishes."""

    def prepare(self) -> None:
        for one in self._plan.mapped:
            with self._session.explaining(f"Preparing {one.name}"):
                self._create(one) if one.is_new else self._session.create_stage(self._merge(one))

    def copied_texts(self, reader: Reader) -> dict[str, str]:
        if not (self._plan.is_whole and isinstance(reader, SqlReader)):
            return super().copied_texts(reader)
        left_out = {*map(str, reader.schema.definitions)} - {*map(str, self._schema.definitions)}
        return {name: text for name, text in reader.schema_texts().items() if name not in left_out}

    def rows_in(self, name: str) -> int | None:
        with self._session.explaining(f"Counting the rows of {name}"):
            return self._count(self._table(name))

    def _table(self, name: str) -> str:
        """Quoted, where the rows that it will be published with are now."""
        return self._session.table(self._built_as.get(name, name))

    def _merge(self, one: Mapped) -> Merge:
        session = self._session
        return Merge(one, session.table(self._into[one.name]), session.table(one.name), session.quote)

    def _count(self, table: str) -> int:
        return int(self._session.value(f"SELECT count(*) FROM {table}"))

    def load(self, table: Table, batches: Iterable[pl.DataFrame]) -> int:
        one = self._mapped[table.name]
        into = self._into[one.name]
        with self._session.explaining(f"Writing {one.name}", one.columns):
            for batch in batches:
                self._insert(one, into, batch)
            self._staged[one.name] = self._count(self._session.table(into))
        return self._staged[one.name]

    def complete(self) -> str:
        plan, load, tally = self._plan, self._loading.load, Tally(self._loading.load)
        self._build()
        for one in plan.new:
            tally.add(one.name, staged=self._staged[one.name], matched=0, inserted=self._staged[one.name])
        parents = {name: {key.parent for key in table.foreign_keys} for name, table in plan.present.items()}
        ordered = [one for group in in_order(plan.existing, parents) for one in group]
        for one in reversed(ordered) if load == Load.TRUNCATE else ():
            with self._session.explaining(f"Emptying {one.name}"):
                self._session.run(f"DELETE FROM {self._table(one.name)}")
        for one in ordered:
            with self._session.explaining(f"Loading {one.name}", one.columns):
                self._move(one, tally)
        self._check_references({one.name for one in plan.existing})
        return (
            "The source's keys, checks and indexes were built on the copy, and held." if plan.is_whole else str(tally)
        )

    def _move(self, one: Mapped, tally: Tally) -> None:
        session, merge, inserted = self._session, self._merge(one), 0
        matched = merge.count_matches(session.value)
        changed = [c.name for c in one.pairs.values() if c.name not in one.match_on and session.can_update(c)]
        if matched and changed:
            session.change(session.update_statement(merge, [*map(session.quote, changed)]))
        if self._loading.load != Load.UPDATE:
            before = self._count(merge.target)
            session.insert_staged(merge)
            inserted = self._count(merge.target) - before
        tally.add(one.name, staged=self._staged[one.name], matched=matched, inserted=inserted)

    def _references(self, changed: set[str]) -> Iterator[tuple[str, ForeignKey]]:
        """Those of the new tables, and those that lead from or to the target's `changed` ones."""
        for one in self._plan.new:
            own = [key for key in one.source.foreign_keys if key.parent in self._mapped]
            yield from ((one.name, key) for key in (own if self._plan.is_whole else references_of(one, self._mapped)))
        for name, table in self._plan.present.items():
            for key in table.foreign_keys if name not in self._plan.replaced.values() else ():
                if key.parent in self._plan.present and {name, key.parent} & changed:
                    yield name, key

    def _check_references(self, changed: set[str]) -> None:
        session = self._session
        for name, key in () if session.checks_references else self._references(changed):
            ours, theirs = ([*map(session.quote, names)] for names in (key.columns, key.parent_columns))
            joined = " AND ".join(f"p.{parent} = c.{child}" for child, parent in zip(ours, theirs, strict=True))
            filled = " AND ".join(f"c.{child} IS NOT NULL" for child in ours)
            with session.explaining(f"Checking the foreign keys of {name}"):
                orphans = self._count(
                    f"{self._table(name)} c LEFT JOIN {self._table(key.parent)} p ON {joined} "
                    f"WHERE {filled} AND p.{theirs[0]} IS NULL"
                )
            if orphans:
                raise BrokenConstraint(
                    f"Rows of {name} whose {listing(key.columns)} has no parent in {key.parent}: {orphans:,}. "
                    "Give both columns the same technique, and see that the source has the parents, spelt the same."
                )
