"""Finds the accounts that an application needs, and those that would pull most of the source into a subset."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import polars as pl
from sqlglot import exp

from masking.columns import ColumnKind
from rules.discovery.classifying import words_of
from rules.references import Reference
from runs.subset.settings import Subset
from runs.subset_drafts.names import names_a_kind
from runs.subset_drafts.source import DraftedSource

_FLAG = re.compile(r"(?:is )?(?:(?:site |super ?|sys)?admin(?:istrator)?|super ?user|staff|system|root|built ?in)")
_SPECIAL_KIND = r"(?i)admin|super|system|anonym|built.?in|group|root"
_TRUE = ("t", "true", "1", "y", "yes")
_MOST_ACCOUNTS = 50
_FEW_ROWS = 20
# A person is a hub with this share of a table's rows, if that is also many times the share of an average person.
_SHARE_OF_A_HUB = 0.05
_TIMES_THE_AVERAGE = 10


@dataclass(frozen=True)
class Accounts:
    """These are some rows of a table of people, by the integer key that the application gave them."""

    key: str
    ids: list[int]

    def condition(self, column: str | None = None, *, negated: bool = False) -> str:
        name = exp.to_identifier(column or self.key, quoted=True).sql()
        return f"{name} {'NOT IN' if negated else 'IN'} ({', '.join(map(str, self.ids))})"


def may_compare(source: DraftedSource, table: str, column: str) -> bool:
    """Tell whether a plan would let a condition name values of this column."""
    condition = Accounts(column, [1]).condition()
    return set(source.problems_with(Subset(filter={table: condition}))) <= set(source.problems_with(Subset()))


def id_column(source: DraftedSource, table: str) -> str | None:
    """Return the table's integer key, if a condition may name its values."""
    referred_to = [reference.parent_columns for reference in source.references if reference.parent == table]
    for columns in (source.tables[table].table.primary_key, *referred_to):
        if len(columns) == 1 and source.column(table, columns[0]).kind == ColumnKind.INTEGER:
            return columns[0] if may_compare(source, table, columns[0]) else None
    return None


def flag_condition(source: DraftedSource, table: str) -> str | None:
    """Return what marks the administrators of a table whose keys no condition may name."""
    tests = []
    for name in _flags(source, table):
        column = source.column(table, name)
        is_few = source.sample(table, [name]).select(_is_set(name).sum()).item() <= _most_special(source, table)
        if is_few and column.kind in (ColumnKind.BOOLEAN, ColumnKind.INTEGER):
            quoted = exp.to_identifier(name, quoted=True).sql()
            tests.append(f"{quoted} = {'TRUE' if column.kind == ColumnKind.BOOLEAN else 1}")
    return " OR ".join(tests) or None


def special_accounts(source: DraftedSource, table: str, key: str) -> Accounts:
    """Return the first account, which an installer makes, and those that a flag or a kind marks as special."""
    stored = source.tables[table].table.stored_columns
    kinds = [column.name for column in stored if names_a_kind(column.name) and source.is_kept(table, column.name)]
    marks = {name: _is_set(name) for name in _flags(source, table)}
    marks |= {name: pl.col(name).str.contains(_SPECIAL_KIND) for name in kinds}
    marks.pop(key, None)
    number = pl.col(key).cast(pl.Int64, strict=False)
    most = _most_special(source, table)
    marked: dict[str, list[int]] = {name: [] for name in marks}
    first: list[int] = []
    below_first: list[int] = []
    for batch in source.read(table, [key, *marks]):
        ids = batch.select(number).to_series().drop_nulls()
        first = sorted([*first, *ids.filter(ids > 0).bottom_k(1)])[:1]
        below_first.extend(ids.filter(ids <= 0).head(_MOST_ACCOUNTS))
        for name, mark in marks.items():
            found = batch.filter(mark).select(number).to_series().drop_nulls()
            marked[name].extend(found.head(most + 1 - len(marked[name])))
    # A mark that many people have, as is_staff in a payroll, says nothing special.
    special = {one for some in marked.values() if len(some) <= most for one in some}
    return Accounts(key, sorted({*below_first, *first, *special})[:_MOST_ACCOUNTS])


def hubs(source: DraftedSource, table: str, key: str, references: Iterable[Reference]) -> dict[int, Reference]:
    """Return the people to whom much of some table refers, each with one such reference."""
    least_share = max(_SHARE_OF_A_HUB, _TIMES_THE_AVERAGE / max(source.row_count(table), 1))
    found: dict[int, Reference] = {}
    for reference in references:
        if reference.parent_columns == (key,) and not reference.when and reference.table in source.tables:
            ids = source.sample(reference.table, reference.columns).to_series().cast(pl.Int64, strict=False)
            counts = ids.drop_nulls().alias("id").value_counts()
            for hub in counts.filter(pl.col("count") >= max(least_share * len(ids), _FEW_ROWS))["id"].sort():
                found.setdefault(hub, reference)
    return found


def _flags(source: DraftedSource, table: str) -> Iterator[str]:
    for column in source.tables[table].table.stored_columns:
        if _FLAG.fullmatch(words_of(column.name)) and source.is_kept(table, column.name):
            yield column.name


def _is_set(flag: str) -> pl.Expr:
    return pl.col(flag).str.to_lowercase().is_in(_TRUE)


def _most_special(source: DraftedSource, table: str) -> int:
    return max(source.row_count(table) // 5, 3)
