"""Finds rows by their keys and by conditions: with the source's own SQL where it can, and otherwise in a scan."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

import polars as pl
from sqlglot import exp

from connections.catalogue import Column, Table
from connections.stores.reading import Reader, RowFilter, TablePiece, TableScan
from masking.columns import ColumnKind
from masking.keys import KeyMaterial
from rules.references import Reference
from runs.engine.subset.key_set import KeySet
from runs.engine.subset.rows import Rows, joined, split
from runs.subset.conditions import bind, column_names, names_read, operands_of
from runs.subset.graph import SubsetGraph

# Past this share of a table's rows, one scan takes less time than looking each row up.
_SHARE_FOR_A_SCAN = 0.2
_FEW_KEYS = 1000
_SPELT_ONE_WAY = (ColumnKind.INTEGER, ColumnKind.UUID)


@dataclass(frozen=True)
class KeyMatch:
    """The rows whose values in `columns` are among the `keys`."""

    columns: Sequence[str]
    keys: KeySet


class RowFinder:
    def __init__(
        self,
        graph: SubsetGraph,
        reader: Reader,
        key: KeyMaterial,
        parameters: Mapping[str, Any],
        today: date,
        tick: Callable[[], None],
    ) -> None:
        self._graph = graph
        self._reader = reader
        self._key = key
        self._parameters = parameters
        self._today = today
        self._tick = tick
        self._linking = _linking_columns(graph)
        self._identifying = {name: self._identifying_columns(name) for name in graph.tables}

    def _table(self, name: str) -> Table:
        return self._graph.tables[name].table

    def _identifying_columns(self, name: str) -> list[str]:
        """In a table without a key, rows that agree in all that the subset reads are taken or left together."""
        table = self._table(name)
        if key := row_key_of(table):
            return list(key)
        subset = self._graph.subset
        if name in subset.start and subset.start[name].is_sample:
            return [column.name for column in table.stored_columns]
        read = [
            found for _, of, condition in subset.conditions() if of == name for found in _columns_in(condition, table)
        ]
        return list(dict.fromkeys([*self._linking[name], *read]))

    def ids(self, rows: Rows) -> pl.Series:
        """Return a text for each row that tells it from the others of its table."""
        columns = [rows.original(name) for name in self._identifying[rows.table.name]]
        if row_key_of(rows.table):
            return joined(columns)
        padding = pl.repeat("", len(rows), eager=True)  # so that a NULL, or no column at all, still gives a text
        return joined([*columns, padding, padding])

    def condition(self, table: str, sql: str) -> exp.Expr:
        return bind(sql, self._table(table), self._parameters, self._today)

    def meet(self, rows: Rows, sql: str) -> pl.Series:
        return rows.meet(self.condition(rows.table.name, sql))

    def referring_keys(self, rows: Rows, reference: Reference) -> pl.Series:
        """Return the key to which each row refers, or NULL if it refers to nothing by this reference.

        A reference's `when` is never left to the source, so that it means here what it means to the masking.
        """
        keys = rows.keys(reference.columns)
        return keys.set(~self.meet(rows, reference.when), None) if reference.when else keys

    def children(self, reference: Reference, parent_keys: KeySet, where: str | None = None) -> Iterator[Rows]:
        for rows in self.find(reference.table, where=where, match=KeyMatch(reference.columns, parent_keys)):
            yield rows.where(self.meet(rows, reference.when)) if reference.when else rows

    def parents(self, reference: Reference, keys: KeySet, where: str | None = None) -> Iterator[Rows]:
        return self.find(reference.parent, where=where, match=KeyMatch(reference.parent_columns, keys))

    def find(
        self,
        name: str,
        *,
        where: str | None = None,
        match: KeyMatch | None = None,
        scan: TableScan | None = None,
    ) -> Iterator[Rows]:
        """The rows have the columns of `scan` first, and then those of their ids and their references."""
        table = self._table(name)
        tests = operands_of(self.condition(name, where), exp.And) if where else []
        for_source = [test for test in tests if self._reader.can_test(table, test)]
        for_here = [test for test in tests if not self._reader.can_test(table, test)]
        names = [*(column.name for column in scan.columns)] if scan else []
        names += [*self._identifying[name], *self._linking[name]]
        names += [column.name for test in for_here for column in test.find_all(exp.Column)]
        columns = _named(table, names)
        is_looked_up = bool(match and self._is_worth_looking_up(table, match))
        if match and is_looked_up:
            filters = self._lookups(table, match, for_source)
        else:
            filters = iter([RowFilter(for_source) if for_source else None])
        for row_filter in filters:
            for rows in self._read(table, columns, row_filter, scan):
                if match and not is_looked_up:
                    rows = rows.where(match.keys.contains(rows.keys(match.columns)))
                for test in for_here:
                    rows = rows.where(rows.meet(test))
                if len(rows):
                    yield rows

    def with_ids(self, name: str, ids: KeySet, scan: TableScan | None = None) -> Iterator[Rows]:
        if not ids:
            return
        match = KeyMatch(self._identifying[name], ids) if self.looks_ids_up(name, ids) else None
        for rows in self.find(name, match=match, scan=scan):
            if len(wanted := rows.where(ids.contains(self.ids(rows)))):
                yield wanted

    def looks_ids_up(self, name: str, ids: KeySet) -> bool:
        table = self._table(name)
        key = row_key_of(table)
        return bool(key) and self._can_look_up(table, key) and not self._is_much_of(table, ids)

    def _can_look_up(self, table: Table, names: Sequence[str]) -> bool:
        return all(map(self._reader.can_look_up, _named(table, names)))

    def _is_much_of(self, table: Table, keys: KeySet) -> bool:
        rows = self._reader.catalogue.row_estimates.get(table.name, 0)
        return rows > 0 and len(keys) > max(_FEW_KEYS, _SHARE_FOR_A_SCAN * rows)

    def _is_worth_looking_up(self, table: Table, match: KeyMatch) -> bool:
        """Only the source knows which texts it holds equal, so those are looked up however many they are."""
        if not self._can_look_up(table, match.columns):
            return False
        is_exact = all(column.kind in _SPELT_ONE_WAY for column in _named(table, match.columns))
        return not (is_exact and self._is_much_of(table, match.keys))

    def _lookups(self, table: Table, match: KeyMatch, tests: Sequence[exp.Expr]) -> Iterator[RowFilter | None]:
        columns = _named(table, match.columns)
        for keys in match.keys.in_batches(self._reader.most_keys):
            yield RowFilter(tests, columns, split(keys, len(columns)))

    def _read(
        self, table: Table, columns: Sequence[Column], row_filter: RowFilter | None, scan: TableScan | None
    ) -> Iterator[Rows]:
        piece: TablePiece | None = scan.piece if scan and not row_filter else None
        exact: Collection[str] = scan.exact if scan else ()
        for cells in self._reader.read(TableScan(table, columns, row_filter, piece, exact)):
            self._tick()
            yield Rows(table, columns, cells, self._reader, self._key)


def row_key_of(table: Table) -> tuple[str, ...]:
    """Return the columns of a key that every row has, the primary one if it can be. There may be none."""
    filled = {column.name for column in table.columns if not column.nullable}
    keys = sorted(table.unique_keys, key=lambda key: not key.primary)
    return next((key.columns for key in keys if key.columns and not key.partial and set(key.columns) <= filled), ())


def _linking_columns(graph: SubsetGraph) -> dict[str, list[str]]:
    """Return, by table, the columns that its references and those to it read."""
    names: dict[str, list[str]] = {name: [] for name in graph.tables}
    for reference in graph.references:
        names[reference.table] += reference.columns
        names[reference.parent] += reference.parent_columns
        if reference.when:
            names[reference.table] += _columns_in(reference.when, graph.tables[reference.table].table)
    return names


def _columns_in(condition: str, table: Table) -> list[str]:
    names = column_names(table)
    return [names.find(written) or written for written in names_read(condition)]


def _named(table: Table, names: Iterable[str]) -> list[Column]:
    columns = {column.name: column for column in table.columns}
    return [columns[name] for name in dict.fromkeys(names)]
