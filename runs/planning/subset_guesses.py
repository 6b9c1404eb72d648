"""Guesses which share of a table meets a condition, from its form alone.

No guess depends on a literal's or a parameter's value, so trying conditions out tells nobody what the source holds.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from sqlglot import exp

from runs.subset.conditions import column_names, is_parameter, operands_of, tree_of
from runs.subset.graph import SubsetGraph

_EQUALITY = 0.1
_RANGE = 1 / 3
_ANY_OTHER = 0.5


@dataclass(frozen=True)
class Guess:
    share: float = 1.0
    most_rows: int | None = None
    """No more rows can meet the condition, because it names them by a unique key."""

    @property
    def is_certain(self) -> bool:
        return self.most_rows is not None or self.share == 1

    def rows_of(self, source_rows: int) -> float:
        """A source's count of 0 may mean that nobody has counted yet."""
        if self.most_rows is None:
            return self.share * source_rows
        return min(self.most_rows, source_rows) if source_rows else self.most_rows


class ConditionGuesser:
    def __init__(self, graph: SubsetGraph, table: str, source_rows: Mapping[str, int]) -> None:
        self._table = graph.tables[table].table
        self._names = column_names(self._table)
        self._rows = source_rows.get(table, 0)
        self._parent_rows = {
            reference.columns[0]: source_rows.get(reference.parent, 0)
            for reference in graph.references
            if reference.table == table and len(reference.columns) == 1
        }

    def guess(self, condition: str | None) -> Guess:
        return self._all_of(tree_of(condition)) if condition else Guess()

    def _all_of(self, condition: exp.Expr) -> Guess:
        tests = operands_of(condition, exp.And)
        guesses = [self._test(test) for test in tests]
        limits = [guess.most_rows for guess in guesses if guess.most_rows is not None]
        listed = dict(filter(None, map(self._listed_values, tests)))
        limits += [
            math.prod(listed[name] for name in key.columns)
            for key in self._table.unique_keys
            if key.columns and not key.partial and set(key.columns) <= listed.keys()
        ]
        return self._at_most(min(limits)) if limits else Guess(math.prod(guess.share for guess in guesses))

    def _at_most(self, rows: int) -> Guess:
        return Guess(min(rows / max(self._rows, 1), 1), rows)

    def _any_of(self, condition: exp.Expr) -> Guess:
        guesses = [self._all_of(part) for part in operands_of(condition, exp.Or)]
        limits = [guess.most_rows for guess in guesses if guess.most_rows is not None]
        if len(limits) == len(guesses):
            return self._at_most(sum(limits))
        return Guess(1 - math.prod(1 - guess.share for guess in guesses))

    def _test(self, test: exp.Expr) -> Guess:
        if isinstance(test, exp.Or):
            return self._any_of(test)
        if isinstance(test, exp.Not):
            return Guess(1 - self._all_of(test.this).share)
        if isinstance(test, exp.Boolean):
            return Guess() if test.this else self._at_most(0)
        if listed := self._listed_values(test):
            name, count = listed
            parents = self._parent_rows.get(name)
            # Short of all rows, so that it stays a guess.
            return Guess(min(count / parents if parents else count * _EQUALITY, 1 - _EQUALITY))
        if isinstance(test, exp.NEQ):
            return Guess(1 - _EQUALITY)
        if isinstance(test, exp.GT | exp.GTE | exp.LT | exp.LTE | exp.Between):
            return Guess(_RANGE)
        return Guess(_ANY_OTHER)

    def _listed_values(self, test: exp.Expr) -> tuple[str, int] | None:
        """Return the column that a test holds equal to one of some values, and how many those are."""
        if not isinstance(test, exp.EQ | exp.In):
            return None
        sides = list(test.iter_expressions())
        columns = [side for side in sides if isinstance(side, exp.Column) and not is_parameter(side)]
        values = [side for side in sides if isinstance(side, exp.Literal) or is_parameter(side)]
        if len(columns) != 1 or len(values) != len(sides) - 1:
            return None
        return self._names.find(columns[0].name) or columns[0].name, len(values)
