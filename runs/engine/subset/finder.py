"""Finds rows by their keys and by conditions: with the source's own SQL where it can, and otherwise in a scan."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

import polars as pl
from sqlglot import exp

from connections.catalogue import Column, Table
from connections.stores.reading import Reader, RowFilter, TablePiece, TableScan
from masking.keys import KeyMaterial
from rules.references import Reference
from runs.engine.subset.key_set import KeySet
from runs.engine.subset.links import KeyColumns, Link, columns_named, own_key
from runs.engine.subset.row_index import RowIndex
from runs.engine.subset.rows import Rows, joined, split
from runs.subset.conditions import bind, column_names, names_read, operands_of
from runs.subset.graph import SubsetGraph

# Past this share of a table's rows, one scan takes less time than looking each row up.
_SHARE_FOR_A_SCAN = 0.2
_FEW_KEYS = 1000
# A reference that was followed so often leads along a deep chain, so its table is then held in memory.
_SCANS_BEFORE_AN_INDEX = 3
_LOOKUPS_BEFORE_AN_INDEX = 50
_ROWS_SCANNED_IN_A_LOOKUP = 5000
_MOST_ROWS_INDEXED = 4_000_000


@dataclass(frozen=True)
class KeyMatch:
    """The rows whose values in `columns` are among the `keys`."""

    columns: KeyColumns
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
        self._id_key = key.derive("subset ids")
        self._parameters = parameters
        self._today = today
        self._tick = tick
        self._linking = _linking_columns(graph)
        self._conditions: dict[str, list[str]] = {name: [] for name in graph.tables}
        for _, name, condition in graph.subset.conditions():
            self._conditions[name].append(condition)
        self.row_keys = {name: one.table.row_key_among(one.table.columns) for name, one in graph.tables.items()}
        self._identifying = {name: self._identifying_columns(name) for name in graph.tables}
        self._bound: dict[tuple[str, str], exp.Expr] = {}
        self.links = {
            one: Link.of(one, self._table(one.table), self._table(one.parent), reader.catalogue)
            for one in graph.references
        }
        self._odd_spellings: dict[KeyColumns, pl.DataFrame] = {}
        self._visits: Counter[tuple[KeyColumns, str | None]] = Counter()
        self._indexes: dict[tuple[KeyColumns, str | None], RowIndex] = {}
        self._rows_indexed = 0

    def _table(self, name: str) -> Table:
        return self._graph.tables[name].table

    def _identifying_columns(self, name: str) -> list[str]:
        """In a table without a key, rows that agree in all that the subset reads are taken or left together."""
        table = self._table(name)
        if key := self.row_keys[name]:
            return list(key)
        subset = self._graph.subset
        if name in subset.start and subset.start[name].is_sample:
            return [column.name for column in table.stored_columns]
        read = [found for condition in self._conditions[name] for found in _columns_in(condition, table)]
        return list(dict.fromkeys([*self._linking[name], *read]))

    def ids(self, rows: Rows) -> pl.Series:
        """Return what tells each row from the others of its table: its key, or else a keyed hash of 128 bits."""
        texts = self.identifying_texts(rows)
        if self.row_keys[rows.table.name]:
            return texts
        words = self._id_key.digest(texts)
        high, low = (pl.Series(words[:, half]).cast(pl.UInt128) for half in (0, 1))
        return high * pl.Series([2**64], dtype=pl.UInt128) + low

    def identifying_texts(self, rows: Rows) -> pl.Series:
        columns = [rows.values(name) for name in self._identifying[rows.table.name]]
        if self.row_keys[rows.table.name]:
            return joined(columns)
        padding = pl.repeat("", len(rows), eager=True)  # so that a NULL, or no column at all, still gives a text
        return joined([*columns, padding, padding])

    def condition(self, table: str, sql: str) -> exp.Expr:
        if (table, sql) not in self._bound:
            self._bound[table, sql] = bind(sql, self._table(table), self._parameters, self._today)
        return self._bound[table, sql]

    def meet(self, rows: Rows, sql: str) -> pl.Series:
        return rows.meet(self.condition(rows.table.name, sql))

    def referring_keys(self, rows: Rows, reference: Reference) -> pl.Series:
        """Return the key to which each row refers, or NULL if it refers to nothing by this reference.

        A reference's `when` is never left to the source, so that it means here what it means to the masking.
        """
        keys = self.links[reference].child.keys(rows)
        return keys.set(~self.meet(rows, reference.when), None) if reference.when else keys

    def referred_keys(self, rows: Rows, reference: Reference) -> pl.Series:
        """Return the key by which each of the parent's rows is referred to."""
        return self.links[reference].parent.keys(rows)

    def refers_by_id(self, reference: Reference) -> bool:
        """Tell whether the reference's keys are the ids of its parent's rows."""
        parent = self.links[reference].parent
        return parent.names == self.row_keys[reference.parent] and not parent.is_respelt

    def children(self, reference: Reference, parent_keys: KeySet, where: str | None = None) -> Iterator[Rows]:
        for rows in self._follow(KeyMatch(self.links[reference].child, parent_keys), where):
            yield rows.where(self.meet(rows, reference.when)) if reference.when else rows

    def parents(self, reference: Reference, keys: KeySet, where: str | None = None) -> Iterator[Rows]:
        return self._follow(KeyMatch(self.links[reference].parent, keys), where)

    def _follow(self, match: KeyMatch, where: str | None) -> Iterator[Rows]:
        name = match.columns.table
        route = (match.columns, where)
        self._visits[route] += 1
        if route not in self._indexes and self._is_worth_indexing(match, self._visits[route]):
            self._rows_indexed += self._estimate(name)
            self._indexes[route] = RowIndex(list(self.find(name, where=where)), match.columns)
        if route in self._indexes:
            self._tick()
            return self._indexes[route].find(match.keys)
        return self.find(name, where=where, match=match)

    def _is_worth_indexing(self, match: KeyMatch, visits: int) -> bool:
        rows = self._estimate(match.columns.table)
        if not 0 < rows <= _MOST_ROWS_INDEXED - self._rows_indexed:
            return False
        if not self._can_look_up(match.columns):
            return visits > _SCANS_BEFORE_AN_INDEX
        return match.columns.is_exact and visits > _LOOKUPS_BEFORE_AN_INDEX + rows / _ROWS_SCANNED_IN_A_LOOKUP

    def drop_indexes(self) -> None:
        self._indexes.clear()
        self._visits.clear()
        self._rows_indexed = 0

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
        is_looked_up = bool(match and self._is_worth_looking_up(match))
        if match and is_looked_up:
            filters = self._lookups(table, match, for_source)
        else:
            filters = iter([RowFilter(for_source) if for_source else None])
        for row_filter in filters:
            for rows in self._read(table, columns, row_filter, scan):
                if match and not is_looked_up:
                    rows = rows.where(match.keys.contains(match.columns.keys(rows)))
                for test in for_here:
                    rows = rows.where(rows.meet(rows.with_blanks_as_null(test)))
                if len(rows):
                    yield rows

    def with_ids(self, name: str, ids: KeySet, scan: TableScan | None = None) -> Iterator[Rows]:
        if not ids:
            return
        match = self._match_of_ids(name, ids) if self.looks_ids_up(name, ids) else None
        for rows in self.find(name, match=match, scan=scan):
            if len(wanted := rows.where(ids.contains(self.ids(rows)))):
                yield wanted

    def _match_of_ids(self, name: str, ids: KeySet) -> KeyMatch:
        return KeyMatch(own_key(self._table(name), self.row_keys[name]), ids)

    def looks_ids_up(self, name: str, ids: KeySet) -> bool:
        return bool(self.row_keys[name]) and self._is_worth_looking_up(self._match_of_ids(name, ids))

    def _can_look_up(self, key: KeyColumns) -> bool:
        return key.takes_any_key and all(map(self._reader.can_look_up, _named(self._table(key.table), key.names)))

    def _estimate(self, name: str) -> int:
        return self._reader.catalogue.row_estimates.get(name, 0)

    def _is_worth_looking_up(self, match: KeyMatch) -> bool:
        """Only the source knows which texts it holds equal, so those are looked up however many they are."""
        rows = self._estimate(match.columns.table)
        is_much_of_table = rows > 0 and len(match.keys) > max(_FEW_KEYS, _SHARE_FOR_A_SCAN * rows)
        return self._can_look_up(match.columns) and not (match.columns.is_exact and is_much_of_table)

    def _lookups(self, table: Table, match: KeyMatch, tests: Sequence[exp.Expr]) -> Iterator[RowFilter | None]:
        columns = columns_named(table, match.columns.names)
        most = self._reader.most_keys
        for keys in match.keys.in_batches(most):
            yield RowFilter(tests, columns, split(keys, len(columns)))
        if match.columns.is_respelt:
            odd = self._odd_spellings_in(match.columns)
            for some in odd.filter(match.keys.contains(odd["key"])).iter_slices(most):
                yield RowFilter(tests, columns, split(some["spelt"], len(columns)))

    def _odd_spellings_in(self, key: KeyColumns) -> pl.DataFrame:
        """No index finds 007 under 7, so the column is read once for such spellings."""
        if key not in self._odd_spellings:
            table = self._table(key.table)
            found = [pl.DataFrame(schema={"spelt": pl.String, "key": pl.String})]
            for rows in self._read(table, _named(table, key.names), None, None):
                spelt = rows.keys(key.names)
                both = pl.DataFrame({"spelt": spelt, "key": key.respelt(spelt)})
                found.append(both.filter(pl.col("spelt") != pl.col("key")).unique())
            self._odd_spellings[key] = pl.concat(found).unique()
        return self._odd_spellings[key]

    def _read(
        self, table: Table, columns: Sequence[Column], row_filter: RowFilter | None, scan: TableScan | None
    ) -> Iterator[Rows]:
        piece: TablePiece | None = scan.piece if scan and not row_filter else None
        exact: Collection[str] = scan.exact if scan else ()
        for cells in self._reader.read(TableScan(table, columns, row_filter, piece, exact)):
            self._tick()
            yield Rows(table, columns, cells, self._reader, self._key)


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
    return columns_named(table, list(dict.fromkeys(names)))
